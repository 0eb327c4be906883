import { isIP } from "node:net";
import { join } from "node:path";
import { type ConnectionOptions, createSecureContext, type SecureContext } from "node:tls";
import type { Logger } from "pino";
import type { Environment } from "../../config/environment.ts";
import { toFailure } from "../../errors.ts";
import { authorityOf, parseWebUrl, type Target, targetOf } from "../network/hosts.ts";
import type { KnownRegistries } from "../network/policy.ts";
import { publish } from "../system-view.ts";
import type { Mount } from "../types.ts";
import { cargo } from "./cargo.ts";
import { findDownloads } from "./downloads.ts";
import { go } from "./go.ts";
import { gradle, maven } from "./jvm.ts";
import { createMachine } from "./machine.ts";
import type { ManagerSettings, Mirror, Registry, SandboxSettings } from "./manager.ts";
import { npm } from "./npm.ts";
import { pip, uv } from "./python.ts";
import { readTrust } from "./trust.ts";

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

interface Published {
  env: Record<string, string>;
  mounts: Mount[];
}

/** What sandboxes need to be told, what a publishing one needs on top of that, and the hosts that it names. */
interface Settings {
  env: Record<string, string>;
  publishing: Published;
  hosts: string[];
}

/**
 * The package registries that this machine uses. Each step waits until something needs it: the managers' settings
 * are read at once in the background, their defaults at the proxy's first use, and a registry is asked for its
 * download hosts only when a sandbox wants a host that is not yet known.
 */
export class Registries implements KnownRegistries {
  /** Never rejects. */
  readonly settings: Promise<Settings>;
  readonly #options: Options;
  readonly #stop = new AbortController();
  /** Its library is slow to load, and a start need not wait for that. */
  readonly #authority = import("../network/authority.ts").then(({ createAuthority }) => createAuthority());
  readonly #managers: Promise<ManagerSettings[]>;
  readonly #trust: ReturnType<typeof readTrust>;
  readonly #known = new Set<string>();
  readonly #used = new Set<string>();
  readonly #asked = new Map<Registry, { done: Promise<void>; retryAt: number }>();
  #all: Promise<Registry[]> | undefined;
  #trusted: Promise<SecureContext> | undefined;

  constructor(options: Options) {
    this.#options = options;
    const machine = createMachine(options.environment, options.path, this.#stop.signal);
    this.#managers = Promise.all(
      Object.entries(MANAGERS).map(([name, manager]) =>
        manager(machine).catch((error) =>
          this.#warn(`Could not read the registry settings of ${name}`, error, { registries: [] }),
        ),
      ),
    );
    this.#trust = Promise.all([this.#managers, this.#authority]).then(([managers, { certificate }]) =>
      readTrust(
        machine,
        managers.flatMap(({ caFile }) => caFile ?? []),
        certificate,
      ),
    );
    this.settings = Promise.all([this.#managers, this.#trust]).then(async ([managers, trust]) => ({
      env: (await this.#publish([...managers, trust], "")).env,
      publishing: await this.#publish(
        managers.flatMap(({ publishing }) => publishing ?? []),
        "kody/publishing",
      ),
      hosts: managers.flatMap(({ registries }) => registries).flatMap(({ url }) => this.#open(url) ?? []),
    }));
  }

  async hosts(): Promise<string[]> {
    await this.settings;
    this.#all ??= this.#withDefaults();
    await this.#all;
    return [...this.#known];
  }

  async mirrorFor({ name }: Target): Promise<Mirror | undefined> {
    const mirrors = (await this.#managers).flatMap(({ mirror }) => mirror ?? []);
    return mirrors.find(({ standsFor }) => standsFor.some((url) => new URL(url).hostname === name));
  }

  async certificateFor(name: string): Promise<SecureContext> {
    return (await this.#authority).contextFor(name);
  }

  async tlsFor(target: Target): Promise<ConnectionOptions> {
    this.#trusted ??= this.#trust.then(({ trusted }) => createSecureContext({ ca: trusted }));
    const unchecked = (await this.#managers).flatMap((manager) => manager.unchecked ?? []);
    const isUnchecked = unchecked.includes(target.name) || unchecked.includes(authorityOf(target));
    return { secureContext: await this.#trusted, rejectUnauthorized: !isUnchecked };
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

  /** Writes the files into a folder below /etc. Gives the variables, and mounts that put each file in its place. */
  async #publish(all: SandboxSettings[], folder: string): Promise<Published> {
    const { etc } = this.#options;
    const files = all.flatMap(({ files = {} }) => Object.entries(files));
    await Promise.all(
      files.map(([name, content]) =>
        publish(etc, join(folder, name), content).catch((error) => this.#warn(`Could not write ${name}`, error, null)),
      ),
    );
    return {
      env: Object.assign({}, ...all.map(({ env }) => env)),
      mounts: files.map(([name]) => ({ mode: "read", source: join(etc, folder, name), target: join("/etc", name) })),
    };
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
      done: findDownloads(registry, this.#options.upstreamFor, (target) => this.tlsFor(target)).then(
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
