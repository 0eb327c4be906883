import { isIP } from "node:net";
import type { Logger } from "pino";
import type { Environment } from "../../config/environment.ts";
import { toFailure } from "../../errors.ts";
import { authorityOf, parseWebUrl, type Target, targetOf } from "../network/hosts.ts";
import { publish } from "../system-view.ts";
import { cargo } from "./cargo.ts";
import { findDownloads } from "./downloads.ts";
import { go } from "./go.ts";
import { gradle, maven } from "./jvm.ts";
import { createMachine } from "./machine.ts";
import type { ManagerSettings, Registry } from "./manager.ts";
import { npm } from "./npm.ts";
import { pip, uv } from "./python.ts";

const MANAGERS = { npm, pip, uv, go, cargo, maven, gradle };
const RETRY_AFTER_MS = 30_000;
/** Names that cannot be on the Internet. */
const LOCAL_NAME = /^[^.]*$|\.(localhost|local|internal|test|example|invalid)$/;

interface Options {
  environment: Environment;
  /** The PATH of sandboxes, whose package managers these are. */
  path: string;
  /** The host folder that is their /etc. */
  etc: string;
  upstreamFor(target: Target): URL | undefined;
  log: Logger;
}

/**
 * The package registries that this machine uses. Each step waits until something needs it: the managers' settings
 * are read at once in the background, their defaults at the proxy's first use, and a registry is asked for its
 * download hosts only when a sandbox wants a host that is not yet known.
 */
export class Registries {
  /** What sandboxes need to be told, and the hosts that it names. Never rejects. */
  readonly settings: Promise<{ env: Record<string, string>; hosts: string[] }>;
  readonly #options: Options;
  readonly #stop = new AbortController();
  readonly #managers: Promise<ManagerSettings[]>;
  readonly #known = new Set<string>();
  readonly #used = new Set<string>();
  readonly #asked = new Map<Registry, { done: Promise<void>; retryAt: number }>();
  #all: Promise<Registry[]> | undefined;

  constructor(options: Options) {
    this.#options = options;
    const machine = createMachine(options.environment, options.path, this.#stop.signal);
    this.#managers = Promise.all(
      Object.entries(MANAGERS).map(([name, manager]) =>
        manager(machine)
          .then((settings) => this.#publish(settings))
          .catch((error) => this.#warn(`Could not read the registry settings of ${name}`, error, { registries: [] })),
      ),
    );
    this.settings = this.#managers.then((managers) => ({
      env: Object.assign({}, ...managers.map(({ env }) => env)),
      hosts: managers.flatMap(({ registries }) => registries).flatMap(({ url }) => this.#open(url) ?? []),
    }));
  }

  async includes(target: Target): Promise<boolean> {
    const host = authorityOf(target);
    await this.settings;
    if (!this.#known.has(host)) {
      this.#all ??= this.#withDefaults();
      const registries = await this.#all;
      // With a lockfile, a manager may go straight to a download host. A local name is one only for a registry in use.
      const isLocal = isIP(target.name) !== 0 || LOCAL_NAME.test(target.name);
      const candidates = registries.filter(({ url }) => !isLocal || this.#used.has(hostOf(url) ?? ""));
      if (!this.#known.has(host)) await this.#askUntilKnown(candidates, host);
    }
    if (this.#known.has(host)) this.#used.add(host);
    return this.#known.has(host);
  }

  async close(): Promise<void> {
    this.#stop.abort();
    await this.settings;
  }

  async #publish(settings: ManagerSettings): Promise<ManagerSettings> {
    for (const [name, content] of Object.entries(settings.files ?? {})) await publish(this.#options.etc, name, content);
    return settings;
  }

  async #withDefaults(): Promise<Registry[]> {
    const lists = (await this.#managers).map(async ({ registries, defaults }) => [
      ...registries,
      ...((await defaults?.().catch((error) =>
        this.#warn("Could not read a package manager's default registry", error, []),
      )) ?? []),
    ]);
    const all = (await Promise.all(lists)).flat();
    for (const { url } of all) this.#open(url);
    return all;
  }

  /** Stops waiting at the first answer that names the host, so that one slow registry does not hold up the others. */
  #askUntilKnown(registries: Registry[], host: string): Promise<unknown> {
    return new Promise((resolve) => {
      const answers = registries.map((registry) =>
        this.#ask(registry).then(() => this.#known.has(host) && resolve(true)),
      );
      void Promise.all(answers).then(resolve);
    });
  }

  #ask(registry: Registry): Promise<void> {
    const earlier = this.#asked.get(registry);
    if (earlier && Date.now() < earlier.retryAt) return earlier.done;
    const attempt = {
      retryAt: Number.POSITIVE_INFINITY,
      done: findDownloads(registry, this.#options.upstreamFor).then(
        (urls) => {
          for (const url of urls) this.#open(url);
        },
        (error) => {
          attempt.retryAt = Date.now() + RETRY_AFTER_MS;
          this.#warn(`Could not ask ${registry.url} for its download hosts`, error, undefined);
        },
      ),
    };
    this.#asked.set(registry, attempt);
    return attempt.done;
  }

  #open(url: string): string | undefined {
    const host = hostOf(url);
    if (host) this.#known.add(host);
    return host;
  }

  #warn<Fallback>(what: string, error: unknown, fallback: Fallback): Fallback {
    if (!this.#stop.signal.aborted) this.#options.log.warn(`${what}: ${toFailure(error).message.split("\n")[0]}`);
    return fallback;
  }
}

function hostOf(url: string): string | undefined {
  const parsed = parseWebUrl(url);
  return parsed && authorityOf(targetOf(parsed));
}
