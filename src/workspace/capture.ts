import { hasCode, KodyError } from "../errors.ts";
import { isObjectId } from "../git/names.ts";
import { workTooLarge } from "../git/store.ts";
import { joinPaths, splitPaths } from "./shell.ts";
import type { View } from "./view.ts";
import { OWN_GIT, SEEN_INDEX, stageEverything, withCheckoutIndex } from "./view-git.ts";

/** "idle" or "busy", and the tree's id, each on a line. */
const HEADER_BYTES = 46;
/** Bubblewrap, the guest, and the shell that counts them. */
const OWN_PROCESSES = 3;
const notAdded = /^(?:error: (?:unable to index file )?|warning: could not open directory )'(.*)'/gm;

const WRITTEN_TREE = `${OWN_GIT}/written-tree`;

/**
 * A shell function that stages the files on its input, ignored or not, but for those that `stageEverything` has just
 * staged. Git stops at a path behind a link, and no such path needs forcing.
 */
const defineForce = `declare -A staged; for path in "\${paths[@]}"; do staged["./$path"]=1; done
  force() {
    local left=()
    while IFS= read -rd '' path; do
      if [ -f "$path" ] && [ -z "\${staged["./$path"]}" ]; then left+=("$path"); fi
    done
    [ \${#left[@]} = 0 ] || printf '%s\\0' "\${left[@]}" | git update-index --add --replace -z --stdin 2>/dev/null || true
  }`;

export interface Capture {
  tree: string;
  /** What `tree` holds beyond the known objects. It has no object if the tree is the last one again. */
  pack: Buffer;
  /** Paths that git could not add. */
  unreadable: string[];
  /** Whether a process was still running, which may write at any time. */
  isBusy: boolean;
}

/**
 * Reads a view's files as a tree, in one round trip. Ignored files are left out, but for those that were `written`
 * by name or staged by force: the agent meant those, so they are kept and the path policy reports them.
 * After `onRead`, a change to the files no longer shows in the result.
 */
export async function captureTree(
  view: View,
  known: { tree: string; parents: string[] },
  { written, onRead }: { written: string[]; onRead: (() => void) | undefined },
): Promise<Capture> {
  const exclusions = [known.tree, ...known.parents.map((commit) => `${commit}^{tree}`)].map((id) => `^${id}`);
  // It runs after every command, so it starts no program that it can do without.
  const script = [
    `processes=(/proc/[0-9]*); if [ \${#processes[@]} -le ${OWN_PROCESSES} ]; then state=idle; else state=busy; fi`,
    stageEverything,
    defineForce,
    "force",
    `if [ -f .git/index ] && [ .git/index -nt ${SEEN_INDEX} ]; then
      : >${SEEN_INDEX}
      force < <(${withCheckoutIndex} ls-files -z --cached --ignored --exclude-standard 2>/dev/null)
    fi`,
    "echo $state",
    // This mark is newer than the index only if nothing was staged since the index held that tree.
    `if [ ${WRITTEN_TREE} -nt ${OWN_GIT}/index ] && read -r tree <${WRITTEN_TREE} && [ "$tree" = ${known.tree} ]; then
      echo $tree; exit
    fi`,
    `set -o pipefail; exec 3>&1
    { tree=$(git write-tree); echo $tree >&3; echo $tree >${WRITTEN_TREE}; printf '%s\\n' $tree ${exclusions.join(" ")}; } |
      git pack-objects --revs --stdout --threads=1 -q`,
  ];
  const { stdout, stderr } = await view
    .script(script, { stdin: joinPaths(written), onOutput: onRead })
    .catch((error) => {
      throw hasCode(error, "limit") ? workTooLarge() : error;
    });
  const [state, tree = ""] = stdout.subarray(0, HEADER_BYTES).toString().split("\n");
  if (!isObjectId(tree)) throw new KodyError("sandbox", "The sandbox did not answer with a tree.", { retryable: true });
  const unreadable = [...new Set([...stderr.matchAll(notAdded)].map(([, path = ""]) => path))];
  return { tree, pack: stdout.subarray(HEADER_BYTES), unreadable, isBusy: state !== "idle" };
}

/** The paths that an index has as unmerged. Undefined if the checkout's index cannot be read. */
export async function unmergedPaths(view: View): Promise<Set<string> | undefined> {
  const script = `[ -f .git/index ] && ${withCheckoutIndex} ls-files -z --unmerged || printf '\\0'`;
  const rows = splitPaths((await view.script([script])).stdout);
  return rows.includes("") ? undefined : new Set(rows.map((row) => row.slice(row.indexOf("\t") + 1)));
}
