import { z } from "zod";
import type { FileDiff } from "./git/diff.ts";
import { entryAt } from "./git/trees.ts";
import type { Anchor, ReviewComment } from "./model.ts";

const side = z.enum(["LEFT", "RIGHT"]);

export const placeSchema = z.object({
  path: z.string(),
  line: z.int().optional(),
  side: side.default("RIGHT"),
  start_line: z.int().optional(),
  start_side: side.optional(),
  position: z.int().optional(),
});

/** Each row of a patch, with its hunk's first row and its line number on each side that it is on. */
function rowsOf(patch: string) {
  let [hunk, left, right] = [0, 0, 0];
  return patch.split("\n").map((text, index) => {
    const header = /^@@ -(\d+)\S* \+(\d+)/.exec(text);
    if (header) [hunk, left, right] = [index, Number(header[1]), Number(header[2])];
    return {
      text,
      hunk,
      LEFT: /^[ -]/.test(text) ? left++ : undefined,
      RIGHT: /^[ +]/.test(text) ? right++ : undefined,
    };
  });
}

/** Where in the diff a comment goes, or else GitHub's complaint. */
export function anchorIn(
  files: FileDiff[],
  commit: string,
  place: z.infer<typeof placeSchema>,
  wholeFile = false,
): Anchor | string {
  const { path, line, start_line: startLine = null } = place;
  const file = files.find(({ filename }) => filename === path);
  if (!file) return "Path could not be resolved";
  if (wholeFile) return { path, commit, line: null, startLine: null, side: "RIGHT", hunk: "", position: 1 };
  const rows = rowsOf(file.patch ?? "");
  const position = line === undefined ? (place.position ?? -1) : rows.findIndex((row) => row[place.side] === line);
  const row = rows[position];
  if (!row || position === row.hunk) return "Line could not be resolved";
  if (startLine !== null) {
    const start = rows.findIndex((other) => other[place.start_side ?? place.side] === startLine);
    if (rows[start]?.hunk !== row.hunk)
      return "Line could not be resolved: start_line must be part of the same hunk as the line";
    if (start >= position) return "Line could not be resolved: start_line must precede the end line";
  }
  const hunk = rows
    .slice(row.hunk, position + 1)
    .map(({ text }) => text)
    .join("\n");
  const onSide = row[place.side] === undefined ? "LEFT" : place.side;
  return { path, commit, line: row[onSide] ?? null, startLine, side: onSide, hunk, position };
}

/**
 * How far later commits have moved a comment's line, or undefined if the comment is outdated. A line counts as
 * changed when it lies between the file's first and last changed lines, which is coarser than GitHub.
 */
export function drift({ repo, anchor, review }: ReviewComment): number | undefined {
  const [before, after] = [anchor.commit, review.pull.head.sha].map(
    (sha) => entryAt(repo.objects, sha, anchor.path)?.sha,
  );
  if (before === after || anchor.line === null || anchor.side === "LEFT") return 0;
  const [old = [], now = []] = [before, after].map((sha) =>
    sha ? repo.objects.read(sha).data.toString().split("\n") : [],
  );
  if (old.slice(0, anchor.line).every((text, index) => text === now[index])) return 0;
  const shift = now.length - old.length;
  const first = (anchor.startLine ?? anchor.line) - 1;
  return old.slice(first).every((text, index) => text === now[first + index + shift]) ? shift : undefined;
}
