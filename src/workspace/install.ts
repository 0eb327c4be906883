import { detectProject } from "../environment/detect.ts";
import type { TreeEntry } from "../git/types.ts";
import type { Clone, Layers } from "./clone.ts";
import { layerPath } from "./install-cache/build.ts";
import type { InstallCache } from "./install-cache/index.ts";
import { installKey } from "./install-cache/key.ts";
import { isDerivedFrom } from "./install-cache/sources.ts";
import { quote } from "./shell.ts";
import type { Gate, GateResult, Project, RunOptions } from "./types.ts";

const COPIED_LAYERS = "/kody/layers";

/** How a tree gets its dependencies. */
export interface InstallPlan {
  tree: string;
  cache: InstallCache | undefined;
  /** Whether the cached install holds for the tree. If not, it takes only the downloads, and installs for itself. */
  usesCache: boolean;
  /** Whether the tree has every file that the cached install read, unchanged. */
  hasSameReads: boolean;
  /** Whether a clone of the default branch becomes a fresh one of the tree by a checkout alone. */
  isLikeDefaultBranch: boolean;
  setup: string | undefined;
}

export async function planInstall(
  options: RunOptions,
  cache: InstallCache | undefined,
  tree: string,
): Promise<InstallPlan> {
  const { mirror, store, trustedCommit, project } = options;
  const isTrusted = tree === (await mirror.treeOf(trustedCommit));
  const trusted = await mirror.entries(trustedCommit);
  const entries = isTrusted ? trusted : await store.entries(tree);
  const hasSameKey = isTrusted || installKey(entries, project.setup) === installKey(trusted, project.setup);
  const usesCache = hasSameKey && (!cache || isDerivedFrom(cache.sources, entries));
  return {
    tree,
    cache,
    usesCache,
    hasSameReads: !!cache?.read && isDerivedFrom(cache.read, entries),
    // A checkout leaves alone the files whose attributes are all that changed.
    isLikeDefaultBranch: usesCache && attributesOf(entries) === attributesOf(trusted),
    setup: hasSameKey ? project.setup : (await detectProject(store, options, tree)).setup,
  };
}

function attributesOf(entries: ReadonlyMap<string, TreeEntry>): string {
  return JSON.stringify([...entries].filter(([path]) => path.endsWith(".gitattributes")));
}

export function layersFor({ cache, usesCache }: InstallPlan): Layers {
  if (!cache) return {};
  const hasCopies = usesCache && (cache.hasNested || cache.built.length > 0);
  return {
    files: usesCache ? layerPath(cache.folder, "files") : undefined,
    home: layerPath(cache.folder, "caches"),
    extra: hasCopies ? [{ mode: "read", source: layerPath(cache.folder, ""), target: COPIED_LAYERS }] : [],
  };
}

/** Shell that brings in the cache's layers that are copied. It goes before a checkout, so tracked files win. */
export function copyFromCache({ cache, usesCache }: InstallPlan, { built }: { built: boolean }): string[] {
  if (!cache || !usesCache) return [];
  const layers = [...(cache.hasNested ? ["nested"] : []), ...(built && cache.built.length > 0 ? ["built"] : [])];
  return layers.map((layer) => `cp -a --reflink=auto --no-preserve=ownership ${COPIED_LAYERS}/${layer}/. .`);
}

/**
 * Installs and builds a fresh checkout, as far as is needed for nothing in it to come from other sources.
 * Gives what it ran; only the last can have failed.
 */
export async function installAndBuild(
  clone: Clone,
  { tree, cache, usesCache, hasSameReads, setup }: InstallPlan,
  { build, setupMayCopySources }: Project,
  run: (step: Gate) => Promise<GateResult>,
): Promise<GateResult[]> {
  const runBuild = async () => (build ? [await run({ name: "build", command: build })] : []);
  const stale = cache && usesCache && tree !== cache.tree && cache.readSources ? cache.built : undefined;
  // A set-up of the repository's own may have put what it made of the sources into the home folder, as `mvn install` does.
  const hasStaleCopies = setupMayCopySources && !hasSameReads;
  let needsInstall = !usesCache || (stale !== undefined && (hasStaleCopies || (!build && stale.length > 0)));
  if (!needsInstall) {
    const results = await runBuild();
    // The build stands in for the install, unless that made something that it does not.
    needsInstall = !!stale?.length && !(results.every(({ passed }) => passed) && (await holdsAll(clone, stale)));
    if (!needsInstall) return results;
  }
  if (setup === undefined) return runBuild();
  const installed = await run({ name: "setup", command: setup });
  await clone.ignoreNewFiles();
  // What the install rewrites on the default branch too says nothing about this tree.
  const rewrote = installed.rewrote?.filter((path) => !cache?.rewrote.includes(path));
  return [{ ...installed, rewrote }, ...(installed.passed ? await runBuild() : [])];
}

async function holdsAll(clone: Clone, paths: string[]): Promise<boolean> {
  const { stdout } = await clone.script([`for path in ${paths.map(quote).join(" ")}; do [ -e "$path" ] || echo; done`]);
  return stdout.length === 0;
}
