import parseDiff from "parse-diff";
import { z } from "zod";
import { count } from "../../figures.ts";
import type { Change, GitReader } from "../../git/types.ts";
import { defineFact } from "../../runner/step.ts";
import { markUntrusted } from "../../thread/discussion.ts";
import { sections } from "../../thread/wording/markdown.ts";
import type { TargetPull } from "../target-pull.ts";

const MOST_FILES = 400;
const MOST_NAMED = 200;
/** Few lines are shorter, so a file's count of changed lines says early whether it can fit. */
const SHORT_LINE = 12;

const generated =
  /(^|\/)(package-lock\.json|npm-shrinkwrap\.json|pnpm-lock\.yaml|go\.sum|[^/]+\.(lock|min\.js|min\.css|[cm]?js\.map|css\.map))$/;

export const prDiffFact = defineFact("prDiff", z.string());

export interface Patch {
  /** Git's lines on the file's name and mode. */
  header: string;
  hunks: parseDiff.Chunk[];
}

/** The patches of these files, by path, with the three lines of context that GitHub shows. */
export async function readPatches(git: GitReader, from: string, to: string, files: Change[]) {
  const patches = new Map<string, Patch>();
  if (files.length === 0) return patches;
  const output = await git.run([
    // Like GitHub, git then shows no patch of a huge file.
    ...["-c", "core.bigFileThreshold=500k", "-c", "core.quotePath=false"],
    ...["diff-tree", "-r", "--find-renames", "--no-ext-diff", "--no-textconv", "--raw", "-z", "-p", from, to, "--"],
    ...files.flatMap((file) => (file.from ? [file.from, file.path] : file.path)),
  ]);
  // The raw list has each name unquoted, in the order of the patches that follow it.
  const listEnd = output.indexOf("\0\0");
  const texts = output.slice(listEnd + 2).split(/\n(?=diff --git )/);
  const rows = output.slice(0, listEnd + 1).matchAll(/:[^\0]* (?:R\d+\0[^\0]*|([A-Z]))\0([^\0]*)\0/g);
  for (const [, status, path = ""] of rows) {
    // A file that changes its type is printed as a removal and an addition.
    const text = texts.splice(0, status === "T" ? 2 : 1).join("\n");
    const [top = ""] = text.split("\n@@", 1);
    const header = top.split("\n").filter((line) => line && !/^(index |--- |\+\+\+ )/.test(line));
    patches.set(path, { header: header.join("\n"), hunks: parseDiff(text).flatMap(({ chunks }) => chunks) });
  }
  return patches;
}

/** A hunk's lines, each with its number in the new file unless it was removed. */
export function linesOf({ changes }: parseDiff.Chunk): { number: number | undefined; text: string }[] {
  return changes
    .filter(({ content }) => !content.startsWith("\\"))
    .map((change) => ({
      number: change.type === "normal" ? change.ln2 : change.type === "add" ? change.ln : undefined,
      text: change.content,
    }));
}

/** Models count lines badly, so each comes with its number. */
function show({ header, hunks }: Patch): string {
  const lines = hunks.flatMap((hunk) => [
    hunk.content,
    ...linesOf(hunk).map(({ number = "", text }) => `${String(number).padStart(4)} ${text}`),
  ]);
  return [header, ...lines].join("\n");
}

interface Range {
  from: string;
  /** The most characters of patches. */
  limit: number;
  /** Files that get their place before the others. */
  first?: ReadonlySet<string>;
}

/** The changes up to a pull request's head, for a prompt. A file is shown whole or named as left out. */
export async function promptDiff(git: GitReader, pr: TargetPull, { from, limit, first }: Range) {
  const changes = await git.changes(from, pr.head.sha);
  const rank = ({ path, status }: Change) => (first?.has(path) ? 0 : status === "deleted" ? 2 : 1);
  const ranked = changes.filter(({ path }) => !generated.test(path)).sort((a, b) => rank(a) - rank(b));
  const likely = takeWhatFits(ranked, limit, (file) => (file.additions + file.deletions) * SHORT_LINE);
  const patches = await readPatches(git, from, pr.head.sha, likely.slice(0, MOST_FILES));
  const readable = likely.flatMap(({ path, additions, deletions }) => {
    const patch = patches.get(path);
    return patch && (patch.hunks.length > 0 || additions + deletions === 0) ? { path, text: show(patch) } : [];
  });
  const shown = takeWhatFits(readable, limit, ({ text }) => text.length);

  const paths = new Set(shown.map(({ path }) => path));
  const leftOut = changes.filter(({ path }) => !paths.has(path));
  const named = leftOut.slice(0, MOST_NAMED).map((file) => `${file.path} (+${file.additions} -${file.deletions})`);
  const { subject, trusted } = pr.discussion;
  const marked = (text: string) => markUntrusted(text, subject.author.login, trusted);
  const text = sections(
    shown.length > 0 && "Each line opens with its number in the new file.",
    shown.length > 0 && marked(shown.map(({ text }) => text).join("\n")),
    leftOut.length > 0 &&
      sections(
        `Left out for size, or as generated: ${leftOut.length} of ${count(changes.length, "file")}. \`git diff ${from} HEAD -- <path>\` shows one.`,
        marked(named.join("\n")),
        leftOut.length > named.length && `[and ${leftOut.length - named.length} more]`,
      ),
  );
  return {
    text: text || "No file differs.",
    files: changes.length,
    leftOut: leftOut.map(({ path }) => path),
    isPartial: shown.length < ranked.length,
  };
}

/** In order, passing over what is too large for the room that is left. */
export function takeWhatFits<Item>(items: Item[], limit: number, sizeOf: (item: Item) => number): Item[] {
  let room = limit;
  return items.filter((item) => {
    const size = sizeOf(item);
    if (size > room) return false;
    room -= size;
    return true;
  });
}
