/** Where a part of the environment was read. */
export interface Origin {
  /** From the repository's root. */
  file: string;
  line?: number | undefined;
}

export const serviceKinds = ["postgres", "mysql", "mariadb", "redis", "valkey", "mongodb"] as const;
export type ServiceKind = (typeof serviceKinds)[number];

/** A database that listens on loopback inside the sandbox. */
export interface Service {
  kind: ServiceKind;
  /** Such as `16` or `8.0`. `*` takes any. */
  version: string;
  /** It answers on all of these. Never empty: the kind's usual port, unless others are named. */
  ports: number[];
  /** Names besides `localhost` that lead to it, such as `db`. */
  hosts: string[];
  /** The variables of its container image, such as `POSTGRES_PASSWORD`. */
  env: Record<string, string>;
}

/** What must be in a sandbox before any of the repository's commands can run. */
export interface Needs {
  /**
   * A version or range for each tool, as `semver` reads them: `22`, `3.12.4`, `>=3.9 <3.13`, or `*` for any.
   * Only Rust has words too: `beta`, `nightly` and `nightly-2024-05-01`.
   *
   * The names are `node`, `python`, `go`, `rust`, `java`, `ruby`, `php`, `dotnet` and `cc` (C and C++ compilers), and
   * those of programs that come apart from them, such as `pnpm`, `uv`, `maven`, `composer`, `cmake` or `just`.
   */
  tools: Record<string, string>;
  /** Debian's names. */
  packages: string[];
  services: Service[];
}

export interface Command {
  /** A script for bash. */
  command: string;
  /** The folder that it starts in, from the repository's root. Absent: the root. */
  dir?: string | undefined;
  /** On top of the environment's own. */
  env?: Record<string, string> | undefined;
  /** A step of a workflow runs as on a runner: with these options of bash, and with `$GITHUB_ENV` and its like. */
  shell?: "-e" | "-eo pipefail" | undefined;
  /** Removes what must not be kept, whether it passes or fails. */
  cleanUp?: string | undefined;
  origin?: Origin | undefined;
}

export interface Install extends Command {
  /** Whether the rest goes on if it fails. One project that cannot be installed must not stop work on the others. */
  optional?: boolean | undefined;
  /** Variables to try it with first. If that fails, it runs without them. */
  firstTry?: Record<string, string> | undefined;
}

/** After a `prepare` or a `build` that fails, the rest of its job does not run. A `prepare` checks nothing. */
export type GateKind = "prepare" | "build" | "typecheck" | "test" | "lint" | "format" | "check";

/** Such a check reads the code, and does not run it. */
export const isStaticCheck = (kind = "") => ["typecheck", "lint", "format"].includes(kind);

export interface Gate extends Command {
  /** No two gates share one. */
  name: string;
  kind?: GateKind | undefined;
  /** The gates of one job run in order in one view, and each sees the untracked files that those before it left. */
  job?: string | undefined;
  /** Globs, where the last that matches decides and `!` excludes. It runs if a changed file matches. Absent: always. */
  paths?: string[] | undefined;
  timeoutMinutes?: number | undefined;
  /** How many characters of its output to keep, for a caller that reads more than people do. */
  maxOutput?: number;
}

/** Something that the repository checks or asks for, and Kody does not reproduce. */
export interface Omission {
  what: string;
  /** The end of a sentence that starts with `what`. */
  reason: string;
  origin?: Origin | undefined;
  /** The changes that it concerns, as a gate's `paths`. */
  paths?: string[] | undefined;
}

/** How a repository is installed and checked. The agent's shell and the gates get the same one. */
export interface Environment extends Needs {
  env: Record<string, string>;
  /** Folders that come first on PATH. */
  path: string[];
  /** Run in order, once for each state of the manifests. */
  install: Install[];
  /** Run after the install that all clones share, to fill the tools' caches. Any may fail. */
  warmUp: Command[];
  gates: Gate[];
  /** Whether the config asks for no gates, so that having none is no gap. */
  gatesAreOff: boolean;
  unchecked: Omission[];
  /** By `tools.node`, `packages.libpq-dev`, `services.postgres` or `env.DATABASE_URL`. */
  origins: Record<string, Origin>;
}

/** An environment as a run uses it. */
export interface Project extends Environment {
  /** All of `install` as one script. */
  setup: string | undefined;
  /** Runs after the install, before the gates of every job. */
  build: string | undefined;
  /** Whether `setup` is more than a package manager's install, and so may put what it makes of the sources anywhere. */
  setupMayCopySources: boolean;
  /** Whether a change to this path can alter what the gates do: their scripts, manifests and tool configs. */
  steersGates(path: string): boolean;
}
