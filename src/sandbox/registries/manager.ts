import type { Environment } from "../../config/environment.ts";
import { parseWebUrl } from "../network/hosts.ts";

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

export interface ManagerSettings {
  /** Variables for sandboxes. */
  env?: Record<string, string>;
  /** Files for their /etc. */
  files?: Record<string, string | { copyOf: string }>;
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
