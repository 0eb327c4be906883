import type { Environment } from "../../config/environment.ts";
import { parseWebUrl } from "../network/hosts.ts";
import type { Answer, Question } from "../network/registry-client.ts";

/** What a package manager's look-up may use. All of it is the host's own: nothing comes from a workspace. */
export interface Machine {
  environment: Environment;
  home: string;
  /** A program's real path, or undefined if it is not installed. */
  find(program: string): Promise<string | undefined>;
  /** A program's output, or undefined if it is not installed. */
  run(program: string, args: string[]): Promise<string | undefined>;
  /** A file's text, or "" if there is none. */
  read(path: string): Promise<string>;
}

/** Asks a registry for an index with GET, or for a file with HEAD, and follows its redirects. */
export type Visit = (url: string, method: "GET" | "HEAD") => Promise<{ url: string; text: string }>;

export interface Registry {
  url: string;
  /** Addresses on the hosts that the registry serves downloads from. */
  downloads?(visit: Visit): Promise<string[]>;
}

export type Ask = (url: URL, question: Question) => Promise<Answer>;

/**
 * The host's mirror, standing in for a public registry. Package managers write the addresses that they see into
 * lockfiles, so a sandbox sees only the public ones, and the proxy takes each request to the mirror.
 */
export interface Mirror {
  /** The public addresses that it answers for. */
  standsFor: string[];
  answer(url: URL, question: Question, ask: Ask): Promise<Answer>;
}

export interface SandboxSettings {
  env?: Record<string, string>;
  /** By their path below /etc. */
  files?: Record<string, string | Buffer>;
}

export interface ManagerSettings extends SandboxSettings {
  /** Stands in for the public registry, which is then all that `env` and `files` know of. */
  mirror?: Mirror | undefined;
  /** What differs for a sandbox that may publish, and so must know the mirror's address. */
  publishing?: SandboxSettings;
  /** A file of certificate authorities that the manager is set to trust. */
  caFile?: string | undefined;
  /** Hosts whose certificates it is set not to check. */
  unchecked?: string[];
  /** The registries that the operator has set. */
  registries: Registry[];
  /** Built-in ones. Only the proxy needs to be told of them, so they are looked up when it is first used. */
  defaults?(): Promise<Registry[]>;
}

export type Manager = (machine: Machine) => Promise<ManagerSettings>;

/** Every http(s) address in the text, without user name, password or query, any of which may be a credential. */
export function urlsIn(text: string | undefined): string[] {
  const urls = (text?.match(/https?:\/\/(?:[^\s/]*@)?[^\s"'<>,|()\\]+/g) ?? []).map(parseWebUrl);
  return urls.filter((url) => url !== undefined).map((url) => url.origin + url.pathname);
}

export function below(base: string, path: string): string {
  return `${base.replace(/\/$/, "")}/${path}`;
}

/** For a registry that shows its download host by redirecting a request for a file that it is sure to have. */
export function redirecting(url: string, path: string): Registry {
  return { url, downloads: async (visit) => [(await visit(below(url, path), "HEAD")).url] };
}

export function withoutEmpty(values: Record<string, string | undefined>): Record<string, string> {
  return Object.fromEntries(Object.entries(values).flatMap(([name, value]) => (value ? [[name, value]] : [])));
}
