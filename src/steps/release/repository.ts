import { hash } from "node:crypto";
import { posix } from "node:path";
import type { GitReader } from "../../git/types.ts";
import { branchTip } from "../../github/lookups.ts";
import { listTags, taggedCommit } from "../../github/releases.ts";
import { releaseWords } from "../../thread/wording/steps/release.ts";
import type { StepContext } from "../step.ts";
import { addToNotes, type Commit, findNotes } from "./changelog.ts";
import type { Files } from "./manifests.ts";
import { releasesBefore, type Tagged, tagOf } from "./version.ts";
import { readVersion } from "./version-files.ts";

/** What a release reads from the repository. */

const FIRST_RELEASE_COMMITS = 100;
const MOST_COMMITS = 10_000;
const MOST_TAGS_TRIED = 5;
const changelogNames = ["changelog.md", "changes.md", "history.md", "news.md", "releases.md", "docs/changelog.md"];

/** A configured branch's tip at this moment, fetched. A release outlives the commit that its run is pinned to. */
export async function tipOf(run: StepContext, branch: string, key = "git.defaultBranch"): Promise<string> {
  const tip = await branchTip(run.github, branch);
  if (!tip) {
    throw releaseWords.noBranch(key, branch);
  }
  await run.work.mirror.ensure(tip);
  return tip;
}

/** Reads lockfiles of any size, and refuses a file whose other bytes could not be written back as they are. */
export async function filesAt(git: GitReader, treeish: string): Promise<Files> {
  const entries = await git.entries(treeish);
  async function read(path: string): Promise<string | undefined> {
    const entry = entries.get(path);
    if (!entry?.mode.startsWith("100")) return undefined;
    const text = await git.run(["cat-file", "blob", entry.id]);
    if (!text.includes("\uFFFD") || hash("sha1", `blob ${Buffer.byteLength(text)}\0${text}`) === entry.id) return text;
    throw releaseWords.notUtf8(path);
  }
  return { paths: [...entries.keys()], read };
}

/** The changelog under its usual names in any letter case, or the file that it links to. */
export async function changelogAt(git: GitReader, treeish: string): Promise<{ path: string; text: string }> {
  const [entries, files] = await Promise.all([git.entries(treeish), filesAt(git, treeish)]);
  const name =
    changelogNames.flatMap((known) => files.paths.filter((path) => path.toLowerCase() === known))[0] ?? "CHANGELOG.md";
  const entry = entries.get(name);
  const path = entry?.mode === "120000" ? posix.normalize(await git.run(["cat-file", "blob", entry.id])) : name;
  return { path, text: (await files.read(path)) ?? "" };
}

export async function versionAt({ work: { mirror }, config }: StepContext, commit: string): Promise<string> {
  await mirror.ensure(commit);
  return readVersion(await filesAt(mirror, commit), config.release.versionFiles);
}

export async function expectVersion(run: StepContext, commit: string, version: string): Promise<void> {
  const found = await versionAt(run, commit);
  if (found === version) return;
  throw releaseWords.otherVersion(commit, found, version);
}

/** Those in `tip` and in none of `known`, newest first and without merges. */
export async function commitsIn(git: GitReader, tip: string, known: string[]): Promise<Commit[]> {
  const most = known.length > 0 ? MOST_COMMITS : FIRST_RELEASE_COMMITS;
  const range = [tip, ...known.map((commit) => `^${commit}`)];
  const log = await git.run(["log", "-z", "--no-merges", "--format=%H %B", `--max-count=${most}`, ...range]);
  return log
    .split("\0")
    .slice(0, -1)
    .map((row) => ({ sha: row.slice(0, 40), message: row.slice(41) }));
}

/** A tag may lie off the base branch, as on a production branch, so earlier ones count too, down to one that is on it. */
export async function commitsToRelease(run: StepContext, tip: string, release: Tagged): Promise<Commit[]> {
  const { mirror } = run.work;
  const released: string[] = [];
  for (const tag of releasesBefore(await listTags(run.github), release).slice(0, MOST_TAGS_TRIED)) {
    const commit = await taggedCommit(run.github, tag);
    if (!commit) continue;
    await mirror.ensure(commit);
    released.push(commit);
    if (await mirror.isAncestor(commit, tip)) break;
  }
  return commitsIn(mirror, tip, released);
}

/** The changelog's section as it was merged, with any edits by people. Without one, the commits speak. */
export async function notesAt(run: StepContext, commit: string, release: Tagged): Promise<string> {
  const { text } = await changelogAt(run.work.mirror, commit);
  return findNotes(text, release.version) || addToNotes("", await commitsToRelease(run, commit, release));
}

export async function expectNoTag({ github }: StepContext, release: Tagged): Promise<void> {
  const commit = await taggedCommit(github, tagOf(release));
  if (commit) throw releaseWords.tagIsTaken(tagOf(release), commit);
}
