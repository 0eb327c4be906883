import type { Mount, Sandbox, SandboxOptions } from "../../sandbox/types.ts";
import type { Needs, Service } from "../types.ts";

/** Something that was asked for and could not be had as asked. */
export interface Missing {
  /** A key of the environment's `origins`, such as `tools.node`. */
  part: string;
  what: string;
  /** The end of a sentence that starts with `what`. It names the stand-in, if there is one. */
  reason: string;
}

/** What a toolchain, a layer of packages or a service adds to a sandbox. */
export interface Addition {
  /** Read-only folders of the store, each at its own path under /kody/tools. */
  entries?: Entry[];
  mounts?: Mount[];
  /** Folders that go first on PATH. */
  path?: string[];
  env?: Record<string, string>;
  /** Entries that hold Debian packages. */
  layers?: Entry[];
}

/** A folder in the store. It never changes once it is there. */
export interface Entry {
  id: string;
  /** On the host. */
  files: string;
  /** In every sandbox. */
  prefix: string;
  /** What its build reported. */
  notes: string[];
}

export interface ProvidedTool {
  name: string;
  /** Unknown for a program of the host that any version of would do. */
  version: string | undefined;
  source: "host" | "conda-forge" | "npm" | "PyPI" | "Debian";
}

export interface ProvidedService extends Service {
  /** The user, password and database that it was set up with, where it has them. */
  login: { user?: string | undefined; password?: string | undefined; database?: string | undefined };
}

/** The means to open sandboxes that meet a repository's needs, as far as they can be met. */
export interface Provision {
  /** Changes when the toolchains or packages do. Empty if all are the host's own. */
  key: string;
  tools: ProvidedTool[];
  services: ProvidedService[];
  missing: Missing[];
  /** As the sandbox host's `open`. The services start at once, on fresh data, and commands wait for them. */
  open(options: SandboxOptions): Promise<Sandbox>;
}

export interface Provisioner {
  /** Installs what is not there yet. An install belongs to no run, so it goes on when the caller has gone. */
  provide(needs: Needs, onActivity?: (activity: string) => void): Promise<Provision>;
  /** Stops the installs in progress. */
  close(): Promise<void>;
}
