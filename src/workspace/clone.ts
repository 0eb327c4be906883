import { join } from "node:path";
import type { Provision } from "../environment/provision/types.ts";
import { KodyError, toFailure } from "../errors.ts";
import type { GitReader } from "../git/types.ts";
import {
  HOME_PATH,
  type Mount,
  type Network,
  type Sandbox,
  type SandboxHost,
  WORKSPACE_PATH,
} from "../sandbox/types.ts";
import * as cloneGit from "./clone-git.ts";
import { byproductRules, ruleFor } from "./outputs.ts";
import { joinPaths, splitPaths } from "./shell.ts";
import { serveSubmodules, submoduleMounts } from "./submodules.ts";
import type { Repository, RunOptions } from "./types.ts";

const SCRIPT_TIMEOUT_MS = 10 * 60_000;
const MAX_SCRIPT_OUTPUT = 64 * 2 ** 20;

/** What the checkout and the home folder start from. Without one, each is a plain folder. */
export interface Layers {
  files?: string | undefined;
  home?: string | undefined;
  extra?: Mount[];
}

interface CloneOptions {
  host: SandboxHost;
  /** The toolchains and services of its sandboxes. */
  provision: Provision;
  /** The clone's own folder on the host. */
  folder: string;
  source: Repository & Partial<Pick<RunOptions, "store" | "branches" | "onMissingInLfs">>;
  layers?: Layers;
  /** What the layers hold of an install's output. */
  outputs?: string[];
  /** Takes the folder away. */
  discard?(): Promise<void>;
}

/** What the code in a clone may reach. */
export interface Access {
  network: Network;
  secrets?: Record<string, string>;
}

/** A git clone on the host's disk, which only sandboxes open, one at a time. */
export class Clone {
  /** What the install left in the checkout. Folders end with a slash. */
  outputs: string[];
  private readonly options: CloneOptions;
  private checkedOut: cloneGit.Position | undefined;
  private current: { access: Access; sandbox: Promise<Sandbox> } | undefined;
  private stopping: Promise<unknown> = Promise.resolve();
  private closed = false;

  constructor(options: CloneOptions) {
    this.options = options;
    this.outputs = options.outputs ?? [];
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

  /** Ends its processes. Its files go in the background. */
  async remove(): Promise<void> {
    await this.close();
    await this.options.discard?.();
  }

  /** Runs Kody's own shell in the current sandbox. It stops at the first command that fails. */
  async script(
    lines: string[],
    given: { stdin?: string; onOutput?: (() => void) | undefined } = {},
  ): Promise<{ stdout: Buffer; stderr: string }> {
    if (!this.current) throw new KodyError("sandbox", "The workspace is closed.");
    const sandbox = await this.current.sandbox;
    const options = { ...given, env: cloneGit.ownEnv, timeoutMs: SCRIPT_TIMEOUT_MS, maxBytes: MAX_SCRIPT_OUTPUT };
    const result = await sandbox.capture(["set -e", ...lines].join("\n"), options);
    if (result.exitCode !== 0) await this.options.source.mirror.discardIfDamaged(result.stderr);
    return checked(result);
  }

  /** Makes the files those of the position's tree, and gives them a new `.git`. */
  async checkOut(position: cloneGit.Position, { before = [] }: { before?: string[] } = {}): Promise<void> {
    const entries = await this.entriesOf(position);
    const hasAttributes = [...entries.keys()].some((path) => path.endsWith(".gitattributes"));
    const { mirror, store = mirror, submodules } = this.options.source;
    const [linked = []] = await Promise.all([
      submodules?.().then((granted) => granted.fetch(store, position.tree)),
      hasAttributes && this.fetchLfs(position.tree),
    ]);
    await this.script([
      this.initOwnGit(),
      ...serveSubmodules(linked),
      ...before,
      `git read-tree -u --reset ${position.tree}`,
      ...(hasAttributes ? [cloneGit.keepLineEndings] : []),
      await this.initCheckoutGit(position),
    ]);
    this.checkedOut = position;
  }

  /** Has the host fetch what a checkout of this tree needs from Git LFS. */
  async fetchLfs(treeish: string): Promise<void> {
    const { mirror, store = mirror, onMissingInLfs } = this.options.source;
    const missing = await mirror.fetchLfs(store, treeish);
    if (missing) onMissingInLfs?.(missing);
  }

  /** Shell that makes Kody's git folder, or mends it. */
  initOwnGit(): string {
    return cloneGit.initOwnGit(this.options.source.store !== undefined, this.options.source.project);
  }

  /** Shell that gives the checkout a new `.git`. */
  async initCheckoutGit(position: cloneGit.Position): Promise<string> {
    return `${cloneGit.initCheckoutGit(position, this.origin())}\n${await this.ignoreOutputs(position)}`;
  }

  /** Shell that keeps the install's output out of git's sight. */
  async ignoreOutputs(position: cloneGit.Position): Promise<string> {
    return cloneGit.writeIgnoreRules([...byproductRules(await this.entriesOf(position)), ...this.outputs.map(ruleFor)]);
  }

  /** Takes what an install or a build has just left, in a checkout that was clean before it, for its output. */
  async ignoreNewFiles(): Promise<{ emptySubmodules: string[] }> {
    const entries = await this.entriesOf(this.position);
    const submodules = [...entries].filter(([, { mode }]) => mode === "160000").map(([path]) => path);
    const { stdout } = await this.script(
      [
        // A fetched submodule stays as plain files, since its git folder goes with the checkout's.
        `while IFS= read -rd '' path; do
          find "./$path" -name .git -prune -exec rm -rf {} + || true
          [ -n "$(ls -A -- "$path")" ] || printf '%s\\0' "$path"
        done`,
        "git ls-files -z --others --directory",
      ],
      { stdin: joinPaths(submodules) },
    );
    const listed = splitPaths(stdout);
    this.outputs = [...new Set([...this.outputs, ...listed, ...submodules])];
    await this.script([await this.ignoreOutputs(this.position)]);
    return { emptySubmodules: listed.filter((path) => entries.has(path)) };
  }

  /** Undoes what a command did to tracked files, the index and HEAD since the checkout. Gives the files. */
  async restoreTrackedFiles(): Promise<string[]> {
    return splitPaths((await this.script([cloneGit.restoreTrackedFiles(this.position, this.origin())])).stdout);
  }

  private get position(): cloneGit.Position {
    if (!this.checkedOut) throw new KodyError("internal", "Nothing is checked out in this clone.");
    return this.checkedOut;
  }

  /** A commit's listing is usually at hand already, where that of its tree is not. */
  private async entriesOf({ parents: [head = ""], tree }: cloneGit.Position) {
    const reader: GitReader = this.options.source.store ?? this.options.source.mirror;
    return reader.entries(
      head === this.options.source.trustedCommit && (await reader.treeOf(head)) === tree ? head : tree,
    );
  }

  private origin(): cloneGit.Origin {
    const { mirror, defaultBranch, trustedCommit, branches } = this.options.source;
    return {
      url: mirror.url,
      defaultBranch,
      branches: { [defaultBranch]: trustedCommit, ...branches?.() },
      isReachable: this.current?.access.secrets !== undefined,
    };
  }

  /** Every sandbox that runs a repository's code starts here, so this is where it gets its mounts and variables. */
  private async start({ network, secrets }: Access): Promise<Sandbox> {
    const { host, provision, folder, source, layers } = this.options;
    const { mirror, store } = source;
    const writable = async (name: string, target: string, layer?: string): Promise<Mount> => {
      const own = join(folder, name);
      await host.makeDirectory(own);
      return layer
        ? { mode: "copy-on-write", source: layer, scratch: own, target }
        : { mode: "write", source: own, target };
    };
    const readable = (path: string, target = path): Mount => ({ mode: "read", source: path, target });
    const mounts = [
      ...(await Promise.all([
        writable("work", WORKSPACE_PATH, layers?.files),
        writable("home", HOME_PATH, layers?.home),
        writable("git", cloneGit.OWN_GIT),
      ])),
      readable(mirror.objectsPath, cloneGit.MIRROR_OBJECTS),
      ...(store ? [readable(store.objectsPath, cloneGit.STORE_OBJECTS)] : []),
      ...(source.submodules ? submoduleMounts(await source.submodules()) : []),
      ...(layers?.extra ?? []),
      ...source.mounts.map((path) => readable(path)),
    ];
    return provision.open({
      mounts,
      network,
      env: { ...secrets, BASH_ENV: cloneGit.SHELL_START },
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
