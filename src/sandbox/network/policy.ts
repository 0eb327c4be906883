import { isIP } from "node:net";
import type { ConnectionOptions, SecureContext } from "node:tls";
import type { Mirror } from "../registries/manager.ts";
import type { NetworkOptions } from "../types.ts";
import { type Route, systemResolve } from "./dial.ts";
import {
  authorityOf,
  describeTarget,
  isPublicAddress,
  matchesAny,
  portsFor,
  type Target,
  targetOf,
  WEB_PORTS,
} from "./hosts.ts";

/** A program that tries thousands of hosts must not fill the run's report. */
const MAX_REPORTED_HOSTS = 100;

/** What the proxy needs to know of this machine's package registries. */
export interface KnownRegistries {
  /** It may ask the registries for their download hosts. */
  includes(target: Target): Promise<boolean>;
  /** Those known without asking, as `name:port`. */
  hosts(): Promise<string[]>;
  /** The mirror that answers for a public registry. */
  mirrorFor(target: Target): Promise<Mirror | undefined>;
  /** What the proxy shows to a sandbox. */
  certificateFor(name: string): Promise<SecureContext>;
  /** How it checks the registry's own certificate. */
  tlsFor(target: Target): Promise<ConnectionOptions>;
}

export interface Outside {
  registries: KnownRegistries;
  upstreamFor(target: Target): URL | undefined;
}

export class Refusal extends Error {}

/** What one network may reach, and how. */
export class Policy {
  readonly #options: NetworkOptions;
  readonly #outside: Outside;
  /** The hosts of the registries that the operator names for this repository. */
  readonly #named: string[];
  readonly #refused: (target: Target) => void;
  readonly reached: (target: Target) => void;
  readonly refusedWrite: (target: Target) => void;

  constructor(options: NetworkOptions, outside: Outside) {
    this.#options = options;
    this.#outside = outside;
    this.#named = namedHosts(options);
    this.#refused = oncePerHost(options.onRefused);
    this.reached = oncePerHost(options.onReached);
    this.refusedWrite = oncePerHost(options.registries?.onRefusedWrite);
  }

  /** Rejects with a `Refusal` if the target is not open. */
  async routeTo(target: Target): Promise<Route> {
    const { allowPublic, hosts, publicHosts = [], downloadHosts = [] } = this.#options;
    const resolve = async () =>
      isIP(target.name) ? [target.name] : (this.#options.resolve ?? systemResolve)(target.name);
    const upstream = this.#outside.upstreamFor(target);
    const isOpenIfPublic = allowPublic || matchesAny([...publicHosts, ...downloadHosts], target);
    // A name that is not allowed is never looked up, since a look-up can carry data out by itself.
    if (isOpenIfPublic) {
      const addresses = await resolve().catch(() => []);
      // Behind a company's proxy, public names often do not resolve at all, while its own do.
      if (addresses.length === 0 && upstream && target.name.includes(".")) return { upstream };
      if (addresses.length > 0 && addresses.every(isPublicAddress)) return upstream ? { upstream } : { addresses };
    }
    if (matchesAny([...hosts, ...this.#named], target) || (await this.#outside.registries.includes(target))) {
      if (upstream) return { upstream };
      const addresses = await resolve();
      if (addresses.length === 0) throw new Error("it has no address");
      return { addresses };
    }
    this.#refused(target);
    const why = isOpenIfPublic ? "it has no public address" : "it is not a package registry or an allowed host";
    throw new Refusal(`Kody's sandbox may not reach ${describeTarget(target)}: ${why}.`);
  }

  /** Whether only downloads may go to a target that is open. To list a registry among the hosts does not lift that. */
  async isReadOnly(target: Target): Promise<boolean> {
    const { allowPublic, publishes, hosts, publicHosts = [] } = this.#options;
    if (matchesAny(this.#named, target)) return !publishes;
    if (allowPublic) return false;
    if (!matchesAny([...hosts, ...publicHosts], target)) return true;
    return matchesAny(await this.#outside.registries.hosts(), target);
  }

  isNamedRegistry(target: Target): boolean {
    return matchesAny(this.#named, target);
  }

  /** A publish must go where it is addressed, and so must a login. */
  async mirrorFor(target: Target): Promise<Mirror | undefined> {
    if (this.#options.publishes || this.isNamedRegistry(target)) return undefined;
    return this.#outside.registries.mirrorFor(target);
  }

  /** The ports on which a name is open, as far as can be told without looking it up. */
  async portsOf(name: string): Promise<number[]> {
    const { allowPublic, hosts, publicHosts = [], downloadHosts = [] } = this.#options;
    const { registries } = this.#outside;
    const secure = { name, port: 443 };
    const ports = async () => [
      ...(allowPublic || (await this.mirrorFor(secure)) ? WEB_PORTS : []),
      ...portsFor([...hosts, ...publicHosts, ...downloadHosts, ...this.#named, ...(await registries.hosts())], name),
    ];
    if ((await ports()).length === 0) await registries.includes(secure);
    const open = [...new Set(await ports())];
    if (open.length === 0) this.#refused(secure);
    return open;
  }
}

export function namedHosts({ registries }: NetworkOptions): string[] {
  return (registries?.urls ?? []).map((url) => authorityOf(targetOf(new URL(url))));
}

function oncePerHost(tell: ((host: string) => void) | undefined): (target: Target) => void {
  const told = new Set<string>();
  return (target) => {
    const host = describeTarget(target);
    if (told.has(host) || told.size >= MAX_REPORTED_HOSTS) return;
    told.add(host);
    tell?.(host);
  };
}
