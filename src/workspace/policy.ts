import { posix } from "node:path";
import ignore, { type Ignore } from "ignore";
import picomatch from "picomatch";
import { repoConfigFile } from "../config/repo-config.ts";
import type { Change, GitReader, RunStore } from "../git/types.ts";
import { byproductRules, ruleFor } from "./outputs.ts";
import type { Candidate } from "./types.ts";

const MAX_PATCHED_FILES = 200;

const workflow = /^\.github(\/workflows(\/|$)|$)/;
const kodyFile = /^\.kody(\/|$)/;
const envFile = /(^|\/)\.env[^/]*$/i;
const envExample = /[._-](example|sample|template|dist|defaults?|schema)(\.[^/]*)?$/i;

interface Work {
  parents: string[];
  tree: string;
  /** What set-up left in the workspace. */
  outputs: string[];
  allowPaths: string[];
}

/** Decides from the tree alone what may be committed, so that nothing in the sandbox has a say. */
export async function applyPathPolicy(store: RunStore, work: Work): Promise<Omit<Candidate, "conflicted">> {
  const { parents, tree } = work;
  const [first = "", second] = parents;
  // The listing is streamed under a size cap, so it comes first: a tree can be made to unfold without end.
  const entries = await store.entries(tree);
  const [changes, ...parentEntries] = await Promise.all([store.changes(first, tree), ...parents.map(store.entries)]);
  const differsFrom = (other: typeof entries, path: string) =>
    other.get(path)?.id !== entries.get(path)?.id || other.get(path)?.mode !== entries.get(path)?.mode;

  const isAllowed = picomatch(
    work.allowPaths.map((glob) => glob.replace(/\/$/, "/**")),
    { dot: true },
  );
  const isIgnored = ignoreRules(store, tree);
  const outputs = matcher([...byproductRules(parentEntries[0] ?? entries), ...work.outputs.map(ruleFor)]);

  async function reasonToHold(path: string): Promise<string | undefined> {
    if (workflow.test(path)) return "a workflow";
    if (path === repoConfigFile || kodyFile.test(path)) return "Kody's own config or profiles";
    if (parentEntries.some((other) => other.has(path))) return undefined;
    if (envFile.test(path) && !envExample.test(path)) return "a new environment file, which may hold secrets";
    if (entries.get(path)?.mode === "160000") {
      const declared = (await store.readFile(tree, ".gitmodules"))?.split("\n") ?? [];
      if (!declared.some((line) => line.trim() === `path = ${path}`)) return "a git repository inside this one";
    }
    if (await isIgnored(path)) return "a new file that .gitignore excludes";
    return outputs.ignores(path) ? "output of the dependency install or of a tool" : undefined;
  }

  let heldBack: Candidate["heldBack"] = [];
  for (const path of touchedPaths(changes)) {
    if (!parentEntries.every((other) => differsFrom(other, path)) || isAllowed(path)) continue;
    const reason = await reasonToHold(path);
    if (reason) heldBack.push({ path, reason });
  }

  let baseline = first;
  if (second && heldBack.length > 0) {
    // What git makes of both sides' changes to a workflow is people's work, and not the agent's.
    baseline = (await store.mergeTree(first, second)).tree;
    const merged = await store.entries(baseline);
    heldBack = heldBack.filter(({ path }) => differsFrom(merged, path));
  }
  if (heldBack.length === 0) return { parents, tree, changes, heldBack, heldBackPatch: "" };

  const paths = heldBack.map(({ path }) => path);
  const kept = await store.restoreFiles(tree, baseline, paths);
  const [keptChanges, heldBackPatch] = await Promise.all([
    store.changes(first, kept),
    store.diff(kept, tree, paths.slice(0, MAX_PATCHED_FILES)),
  ]);
  return { parents, tree: kept, changes: keptChanges, heldBack, heldBackPatch };
}

/** Both ends of a rename count. */
export function touchedPaths(changes: Change[]): string[] {
  return changes.flatMap(({ path, from }) => (from === undefined ? [path] : [from, path]));
}

function matcher(rules: string | string[]): Ignore {
  return ignore({ ignorecase: false, allowRelativePaths: true }).add(rules);
}

/** Applies a tree's .gitignore files as git does: the deepest rule wins, and an ignored folder hides all in it. */
function ignoreRules(git: GitReader, tree: string): (path: string) => Promise<boolean> {
  const byFolder = new Map<string, Promise<Ignore>>();

  /** The rules of this folder and those above it, written as if they all stood at the root. */
  function rulesIn(folder: string): Promise<Ignore> {
    const rules = byFolder.get(folder) ?? load(folder);
    byFolder.set(folder, rules);
    return rules;
  }

  async function load(folder: string): Promise<Ignore> {
    const text = await git.readFile(tree, posix.join(folder, ".gitignore"));
    if (folder === ".") return matcher(text ?? "");
    const above = await rulesIn(posix.dirname(folder));
    if (text === undefined) return above;
    const own = text
      .split(/\r?\n/)
      .filter((line) => line.trim() !== "" && !line.startsWith("#"))
      .map((line) => {
        const pattern = line.replace(/^!/, "");
        const anchored = /\/./.test(pattern.trimEnd()) ? pattern.replace(/^\//, "") : `**/${pattern}`;
        return `${line.startsWith("!") ? "!" : ""}${ruleFor(folder)}/${anchored}`;
      });
    return matcher([]).add(above).add(own);
  }

  return async (path) => (await rulesIn(posix.dirname(path))).ignores(path);
}
