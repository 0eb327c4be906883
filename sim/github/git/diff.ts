import type { Pull, Repo } from "../model.ts";
import { mergeBase } from "./history.ts";
import { gitOutput } from "./run.ts";

export interface FileDiff {
  filename: string;
  previous_filename: string | undefined;
  sha: string;
  status: string;
  additions: number;
  deletions: number;
  /** Absent for a binary file, a pure rename and a very large change. */
  patch: string | undefined;
}

const statuses: Record<string, string> = { A: "added", D: "removed", R: "renamed" };
const largestPatch = 500_000;

/** Between two commits, or from nothing. */
export function diff(repo: Repo, from: string | undefined, to: string): Promise<{ files: FileDiff[]; text: string }> {
  return repo.objects.remember(`diff ${from} ${to}`, async () => {
    const start = from ?? repo.objects.writeTree(new Map());
    const output = (await gitOutput(repo, ["diff-tree", "-r", "-M", "--raw", "-z", "-p", start, to])).toString();
    const split = output.indexOf("\0\0");
    const text = output.slice(split + 2);
    const fields = output.slice(0, Math.max(split, 0)).split("\0");
    const sections = text.split(/^(?=diff --git )/m);
    const files: FileDiff[] = [];
    while (fields[0]) {
      const [, , before = "", after = "", [letter = ""] = ""] = fields.shift()?.split(" ") ?? [];
      const previous_filename = letter === "R" ? fields.shift() : undefined;
      // A file that changes its type is printed as a removal and an addition.
      const patch = sections
        .splice(0, letter === "T" ? 2 : 1)
        .map((section) => /^@@ [\s\S]*/m.exec(section)?.[0] ?? "")
        .join("")
        .replace(/\n$/, "");
      files.push({
        filename: fields.shift() ?? "",
        previous_filename,
        sha: letter === "D" ? before : after,
        status: statuses[letter] ?? "modified",
        additions: patch.match(/\n\+/g)?.length ?? 0,
        deletions: patch.match(/\n-/g)?.length ?? 0,
        patch: patch && patch.length <= largestPatch ? patch : undefined,
      });
    }
    return { files, text };
  });
}

export function pullDiff({ issue: { repo }, base, head }: Pull, commit = head.sha) {
  return diff(repo, mergeBase(repo.objects, base.sha, commit), commit);
}
