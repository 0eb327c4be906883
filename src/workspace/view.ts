import { join } from "node:path";
import { REMOTE_VARIABLE } from "../environment/submodules.ts";
import { KodyError, toFailure } from "../errors.ts";
import type { GitReader, Mirror } from "../git/types.ts";
import {
  HOME_PATH,
  type Mount,
  type Network,
  type Sandbox,
  type SandboxHost,
  WORKSPACE_PATH,
} from "../sandbox/types.ts";
import { byproductRules, ruleFor } from "./outputs.ts";
import { joinPaths, splitPaths } from "./shell.ts";
import * as viewGit from "./view-git.ts";

const SCRIPT_TIMEOUT_MS = 10 * 60_000;
const MAX_SCRIPT_OUTPUT = 64 * 2 ** 20;

export interface ViewOptions {
  host: SandboxHost;
  /** The view's own folder on the host. */
  folder: string;
  mirror: Mirror;
  store?: GitReader;
  /** Folders that the operator shows to sandboxes. */
  mounts: readonly string[];
  /** What the checkout and the home folder start from. Without one, each is a plain folder. */
  layers?: { files?: string | undefined; home?: string | undefined; extra?: Mount[] };
}

/** What the code in a view may reach. */
export interface Access {
  network: Network;
  secrets?: Record<string, string>;
}

/** A checkout on the host's disk, which only sandboxes open, one at a time. */
export class View {
  /** What set-up left in the checkout. Folders end with a slash. */
  outputs: string[] = [];
  private readonly options: ViewOptions;
  private current: { access: Access; sandbox: Promise<Sandbox> } | undefined;
  private stopping: Promise<unknown> = Promise.resolve();
  private closed = false;

  constructor(options: ViewOptions) {
    this.options = options;
  }

  get folder(): string {
    return this.options.folder;
  }

  /** A change of access ends the sandbox before it, so that no process keeps the wider one. */
  enter(access: Access): Promise<Sandbox> {
    if (this.closed) return Promise.reject(new KodyError("sandbox", "The workspace is closed."));
    if (this.current?.access !== access) this.current = { access, sandbox: this.stop().then(() => this.start(access)) };
    return this.current.sandbox;
  }

  /** Ends the sandbox and keeps the files. */
  async stop(): Promise<void> {
    const sandbox = this.current?.sandbox.catch(() => undefined);
    this.current = undefined;
    this.stopping = Promise.all([this.stopping, sandbox?.then((open) => open?.close())]);
    await this.stopping;
  }

  close(): Promise<void> {
    this.closed = true;
    return this.stop();
  }

  /** Runs Kody's own shell in the current sandbox. It stops at the first command that fails. */
  async script(
    lines: string[],
    given: { stdin?: string; onOutput?: (() => void) | undefined } = {},
  ): Promise<{ stdout: Buffer; stderr: string }> {
    if (!this.current) throw new KodyError("sandbox", "The workspace is closed.");
    const sandbox = await this.current.sandbox;
    const options = { ...given, env: viewGit.ownEnv, timeoutMs: SCRIPT_TIMEOUT_MS, maxBytes: MAX_SCRIPT_OUTPUT };
    return checked(await sandbox.capture(["set -e", ...lines].join("\n"), options));
  }

  /** Makes the files those of the position's tree, and gives them a new `.git`. */
  async checkOut(
    position: viewGit.Position,
    { before = [], after = [] }: Record<string, string[]> = {},
  ): Promise<void> {
    const entries = await this.reader.entries(position.tree);
    const hasAttributes = [...entries.keys()].some((path) => path.endsWith(".gitattributes"));
    await this.script([
      this.initOwnGit(),
      ...before,
      `git read-tree -u --reset ${position.tree}`,
      ...(hasAttributes ? [viewGit.keepLineEndings] : []),
      viewGit.initCheckoutGit(position),
      await this.ignoreOutputs(position),
      ...after,
    ]);
  }

  initOwnGit(): string {
    return viewGit.initOwnGit(this.options.store !== undefined);
  }

  /** Shell that keeps set-up's output out of git's sight. */
  async ignoreOutputs({ tree }: viewGit.Position): Promise<string> {
    return viewGit.writeIgnoreRules([...byproductRules(await this.reader.entries(tree)), ...this.outputs.map(ruleFor)]);
  }

  /** Learns what an install or a build has just left in a checkout that was clean before it. */
  async findOutputs(position: viewGit.Position): Promise<void> {
    const entries = await this.reader.entries(position.tree);
    const submodules = [...entries].filter(([, { mode }]) => mode === "160000").map(([path]) => path);
    const { stdout } = await this.script(
      [
        // A fetched submodule stays as plain files, since its git folder goes with the checkout's.
        `while IFS= read -rd '' path; do find "./$path" -name .git -prune -exec rm -rf {} + || true; done`,
        "git ls-files -z --others --directory",
      ],
      { stdin: joinPaths(submodules) },
    );
    this.outputs = [...new Set([...this.outputs, ...splitPaths(stdout), ...submodules])];
  }

  /** The tracked files that differ from the checked-out tree. */
  async modifiedPaths(): Promise<string[]> {
    return splitPaths((await this.script(["git ls-files -z --modified"])).stdout);
  }

  private get reader(): GitReader {
    return this.options.store ?? this.options.mirror;
  }

  private async start({ network, secrets }: Access): Promise<Sandbox> {
    const { host, folder, mirror, store, layers } = this.options;
    const writable = async (name: string, target: string, layer?: string): Promise<Mount> => {
      const own = join(folder, name);
      await host.makeDirectory(own);
      return layer
        ? { mode: "copy-on-write", source: layer, scratch: own, target }
        : { mode: "write", source: own, target };
    };
    const readable = (source: string, target = source): Mount => ({ mode: "read", source, target });
    const mounts = [
      ...(await Promise.all([
        writable("work", WORKSPACE_PATH, layers?.files),
        writable("home", HOME_PATH, layers?.home),
        writable("git", viewGit.OWN_GIT),
      ])),
      readable(mirror.objectsPath, viewGit.MIRROR_OBJECTS),
      ...(store ? [readable(store.objectsPath, viewGit.STORE_OBJECTS)] : []),
      ...(layers?.extra ?? []),
      ...this.options.mounts.map((path) => readable(path)),
    ];
    return host.open({
      mounts,
      network,
      env: { ...secrets, [REMOTE_VARIABLE]: mirror.url, BASH_ENV: viewGit.SHELL_START },
    });
  }
}

export function checked<Result extends { exitCode: number; timedOut: boolean; stderr: string }>(
  result: Result,
): Result {
  if (result.exitCode === 0) return result;
  const cause = result.timedOut ? "it took too long" : result.stderr.trim().slice(-2000);
  const general = toFailure(cause);
  if (general.code === "storage") throw general;
  throw new KodyError("sandbox", `Kody's own command failed in the sandbox: ${cause}`, { retryable: true });
}
