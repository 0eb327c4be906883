import { hasCode, KodyError } from "../errors.ts";
import { isObjectId } from "../git/names.ts";
import { workTooLarge } from "../git/store.ts";
import { joinPaths, splitPaths } from "./shell.ts";
import type { View } from "./view.ts";
import { OWN_GIT, stageEverything, withCheckoutIndex } from "./view-git.ts";

const ID_LINE_BYTES = 41;
/** Bubblewrap, the guest, and the shell that counts them. */
const OWN_PROCESSES = 3;
const IDLE = "idle";
const notAdded = /^(?:error: (?:unable to index file )?|warning: could not open directory )'(.*)'/gm;

export interface Capture {
  tree: string;
  /** What `tree` holds beyond the known objects. Empty if it is the last tree again. */
  pack: Buffer;
  /** Paths that git could not add. */
  unreadable: string[];
  /** Whether a process was still running, which may write at any time. */
  isBusy: boolean;
}

/**
 * Reads a view's files as a tree, in one round trip. Ignored files are left out, but for those that were `written`
 * by name or staged by force: the agent meant those, so they are kept and the path policy reports them.
 */
export async function captureTree(
  view: View,
  known: { tree: string; parents: string[] },
  written: string[],
): Promise<Capture> {
  const force = "git update-index --add --replace -z --stdin";
  const existing = `while IFS= read -rd '' path; do if [ -f "$path" ]; then printf '%s\\0' "$path"; fi; done`;
  const seen = `${OWN_GIT}/seen-index`;
  const exclusions = [known.tree, ...known.parents.map((commit) => `${commit}^{tree}`)].map((id) => `^${id}`);
  const script = [
    `processes=(/proc/[0-9]*); if [ \${#processes[@]} -le ${OWN_PROCESSES} ]; then echo ${IDLE} >&2; fi`,
    stageEverything,
    // Git stops at a path behind a link, and no such path needs forcing.
    ...(written.length > 0 ? [`${existing} | ${force} 2>/dev/null || true`] : []),
    `if [ -f .git/index ] && [ .git/index -nt ${seen} ]; then
      : >${seen}
      ${withCheckoutIndex} ls-files -z --cached --ignored --exclude-standard 2>/dev/null | ${existing} | ${force} 2>/dev/null || true
    fi`,
    "tree=$(git write-tree)",
    "echo $tree",
    `if [ $tree != ${known.tree} ]; then
      printf '%s\\n' $tree ${exclusions.join(" ")} | git pack-objects --revs --stdout --threads=1 -q
    fi`,
  ];
  const { stdout, stderr } = await view.script(script, joinPaths(written)).catch((error) => {
    throw hasCode(error, "limit") ? workTooLarge() : error;
  });
  const tree = stdout.subarray(0, ID_LINE_BYTES).toString().trim();
  if (!isObjectId(tree)) throw new KodyError("sandbox", "The sandbox did not answer with a tree.", { retryable: true });
  const unreadable = [...new Set([...stderr.matchAll(notAdded)].map(([, path = ""]) => path))];
  return { tree, pack: stdout.subarray(ID_LINE_BYTES), unreadable, isBusy: !stderr.startsWith(`${IDLE}\n`) };
}

/** The paths that an index has as unmerged. Undefined if the checkout's index cannot be read. */
export async function unmergedPaths(view: View): Promise<Set<string> | undefined> {
  const script = `[ -f .git/index ] && ${withCheckoutIndex} ls-files -z --unmerged || printf '\\0'`;
  const rows = splitPaths((await view.script([script])).stdout);
  return rows.includes("") ? undefined : new Set(rows.map((row) => row.slice(row.indexOf("\t") + 1)));
}
