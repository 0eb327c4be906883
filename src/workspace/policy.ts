import { posix } from "node:path";
import picomatch from "picomatch";
import { repoConfigFile } from "../config/repo-config.ts";
import type { Change, RunStore } from "../git/types.ts";
import type { Candidate, Exclusion } from "./types.ts";

const MAX_PATCHED_FILES = 200;

const workflow = /^\.github(\/workflows(\/|$)|$)/;
const kodyFile = /^\.kody(\/|$)/;
const envFile = /(^|\/)\.env[^/]*$/i;
const envExample = /[._-](example|sample|template|dist|defaults?|schema)(\.[^/]*)?$/i;

export const reasons = {
  workflow: "a workflow",
  config: "Kody's own config or profiles",
  environment: "a new environment file, which may hold secrets",
  ignored: "a new file that git ignores",
  output: "output of the dependency install or of a tool",
  nested: "a git repository inside this one",
  large: "too large: Kody takes 50 MB at a time",
  unreadable: "git could not add it",
  lfs: "it belongs on the server for Git LFS that .lfsconfig names, and Kody uploads only to GitHub",
  encrypted: "git would encrypt it, with a key that Kody lacks",
  rejected: "git's checks reject its contents, so GitHub would too",
};

type Cause = keyof typeof reasons;

/** A person may want to apply these. Any other file may hold a secret or be no text, and only its name is shown. */
const shownAsPatch: Cause[] = ["workflow", "config"];

interface Work {
  parents: string[];
  tree: string;
  /** What git said of the files in the sandbox. It can only hold more back, or send a file to Git LFS. */
  excluded?: Exclusion[] | undefined;
  allowPaths: string[];
}

/** Decides what may be committed. Workflows, config and secrets are judged from the tree, where no sandbox has a say. */
export async function applyPathPolicy(store: RunStore, work: Work): Promise<Omit<Candidate, "conflicted">> {
  const { parents, excluded = [] } = work;
  const [first = "", second] = parents;
  // The listing is streamed under a size cap, so it comes first: a tree can be made to unfold without end.
  const [captured, parentEntries] = await Promise.all([
    store.entries(work.tree),
    Promise.all(parents.map(store.entries)),
  ]);
  let knownBlobs: Set<string> | undefined;
  /** A file that was only moved or copied is a pointer or a ciphertext already. */
  function hasNewContents(path: string): boolean {
    knownBlobs ??= new Set(parentEntries.flatMap((other) => [...other.values()].map(({ id }) => id)));
    return captured.has(path) && !knownBlobs.has(captured.get(path)?.id ?? "");
  }
  const forLfs = excluded.flatMap(({ path, cause }) => (cause === "lfs" && hasNewContents(path) ? path : []));
  const withPointers = forLfs.length > 0 ? await store.moveToLfs(work.tree, forLfs) : undefined;
  const tree = withPointers ?? work.tree;
  const [entries, changes] = await Promise.all([store.entries(tree), store.changes(first, tree)]);
  const differsFrom = (other: typeof entries, path: string) =>
    other.get(path)?.id !== entries.get(path)?.id || other.get(path)?.mode !== entries.get(path)?.mode;

  const isAllowed = picomatch(
    work.allowPaths.map((glob) => glob.replace(/\/$/, "/**")),
    { dot: true },
  );
  const causes = new Map(excluded.map(({ path, cause }) => [path, cause]));

  async function causeToHold(path: string): Promise<Cause | undefined> {
    const [cause, entry] = [causes.get(path), entries.get(path)];
    const isNew = !parentEntries.some((other) => other.has(path));
    if ((cause === "encrypted" || (cause === "lfs" && !withPointers)) && hasNewContents(path)) return cause;
    const name = posix.basename(path);
    const isGitFile = name === ".gitmodules" || name === ".gitattributes";
    if (entry && isGitFile && !(await store.isValidGitFile(name, entry))) return "rejected";
    if (isAllowed(path)) return undefined;
    if (workflow.test(path)) return "workflow";
    if (path === repoConfigFile || kodyFile.test(path)) return "config";
    if (cause === "nested" && !parentEntries.some((other) => other.get(path)?.mode === "160000")) return cause;
    if (!isNew) return undefined;
    if (isEnvFile(path)) return "environment";
    return cause === "ignored" || cause === "output" ? cause : undefined;
  }

  let held: { path: string; cause: Cause }[] = [];
  const touched = new Set(touchedPaths(changes));
  for (const path of touched) {
    const cause = parentEntries.every((other) => differsFrom(other, path)) && (await causeToHold(path));
    if (cause) held.push({ path, cause });
  }

  let baseline = first;
  if (second && held.length > 0) {
    // What git makes of both sides' changes to a workflow is people's work, and not the agent's.
    baseline = (await store.mergeTree(first, second)).tree;
    const merged = await store.entries(baseline);
    held = held.filter(({ path }) => differsFrom(merged, path));
  }
  const neverStaged = excluded.filter(
    ({ path, cause }) => cause === "large" || cause === "unreadable" || (cause === "nested" && !entries.has(path)),
  );
  const heldBack = [...held, ...neverStaged].map(({ path, cause }) => ({ path, reason: reasons[cause] }));
  if (held.length === 0) return { parents, tree, changes, heldBack, heldBackPatch: "" };

  const kept = await store.restoreFiles(
    tree,
    baseline,
    held.map(({ path }) => path),
  );
  const shown = held.filter(({ path, cause }) => shownAsPatch.includes(cause) && !isEnvFile(path) && !causes.has(path));
  const [keptChanges, heldBackPatch] = await Promise.all([
    store.changes(first, kept),
    store.diff(
      kept,
      tree,
      shown.slice(0, MAX_PATCHED_FILES).map(({ path }) => path),
    ),
  ]);
  return { parents, tree: kept, changes: keptChanges, heldBack, heldBackPatch };
}

/** A checkpoint's tree as people may be shown it: without the new files that may hold secrets. */
export async function withoutSecrets(store: RunStore, { parents, tree, excluded = [], allowPaths }: Work) {
  const { heldBack } = await applyPathPolicy(store, { parents, tree, excluded, allowPaths });
  const isShown = ({ path, reason }: Candidate["heldBack"][number]) =>
    shownAsPatch.some((cause) => reasons[cause] === reason) && !isEnvFile(path);
  const hidden = heldBack.filter((held) => !isShown(held)).map(({ path }) => path);
  return hidden.length > 0 ? store.restoreFiles(tree, parents[0] ?? "", hidden) : tree;
}

function isEnvFile(path: string): boolean {
  return envFile.test(path) && !envExample.test(path);
}

/** Both ends of a rename count. */
export function touchedPaths(changes: Change[]): string[] {
  return changes.flatMap(({ path, from }) => (from === undefined ? [path] : [from, path]));
}
