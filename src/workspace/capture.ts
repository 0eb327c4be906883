import { KodyError } from "../errors.ts";
import { LFS_FOLDER } from "../git/lfs/pointers.ts";
import { isObjectId } from "../git/names.ts";
import { MAX_PACK_BYTES } from "../git/store.ts";
import type { TreeEntry } from "../git/types.ts";
import { WORKSPACE_PATH } from "../sandbox/types.ts";
import type { Clone } from "./clone.ts";
import { MIRROR_OBJECTS, OWN_GIT, withCheckoutIndex } from "./clone-git.ts";
import { joinPaths, splitPaths } from "./shell.ts";
import type { Exclusion } from "./types.ts";

/** Bubblewrap, the guest, and the shell that counts them. */
const OWN_PROCESSES = 3;
/** GitHub warns of a larger file, and refuses one of twice the size. */
const MAX_FILE_BYTES = 50 * 2 ** 20;
const LARGE_FILE_BYTES = 2 ** 20;
const notAdded = /^(?:error: (?:unable to index file |invalid path )?|warning: could not open directory )'(.*)'/gm;
/** Filters that encrypt, without which a file would be pushed in the clear. */
const encrypts = /crypt|sops|secret|vault|^(git-)?age|strongbox/i;

const LAST_TREE = `${OWN_GIT}/last-tree`;
/** Its time is when the last capture began. */
const LAST_START = `${OWN_GIT}/last-start`;

/** What the agent staged lies in the checkout's own objects. */
const borrowObjects = `[ ! -d .git/objects ] || export GIT_ALTERNATE_OBJECT_DIRECTORIES=${WORKSPACE_PATH}/.git/objects`;

export interface CaptureOptions {
  tree: string;
  parents: string[];
  /** Untracked files that the agent wrote by name. It meant those, so ignored ones are kept, to be reported. */
  written: string[];
  /** Files and folders that are left out, since the work is too large with them. */
  tooLarge: string[];
  /** Whether to start from the last tree, since the checkout's index is of no use. */
  withoutIndex: boolean;
  /** Whether to bring the index's file times up to date, so that git need not read fresh files each time. */
  refresh: boolean;
  /** Whether nothing has changed if the files still match the index that the last capture left. */
  isIndexEnough: boolean;
  /** After this is called, a change to the files no longer shows in the result. */
  onRead: (() => void) | undefined;
}

export interface Capture {
  tree: string;
  /** What `tree` holds beyond the known objects. It is empty if the tree is the last one again. */
  pack: Buffer;
  excluded: Exclusion[];
  /** Whether a process was still running, which may write at any time. */
  isBusy: boolean;
}

/** Reads a clone's files as the tree that `git add --all` would stage there, on a copy of its index. */
export async function captureTree(clone: Clone, options: CaptureOptions): Promise<Capture> {
  const { tree: known, parents, written, tooLarge, withoutIndex, refresh, onRead } = options;
  const index = `${OWN_GIT}/index`;
  // It runs after every command, so it starts no program that it can do without.
  const script = [
    `processes=(/proc/[0-9]*); if [ \${#processes[@]} -le ${OWN_PROCESSES} ]; then state=idle; else state=busy; fi`,
    `list() { [ $# = 0 ] || printf '%s\\0' "$@"; }`,
    `mapfile -d '' -n ${tooLarge.length + 1} given; mapfile -d '' written`,
    borrowObjects,
    `if [ -f .git/info/exclude ] && [ -r .git/info/exclude ]; then
      export GIT_CONFIG_PARAMETERS="'core.excludesFile=${WORKSPACE_PATH}/.git/info/exclude'"
    fi`,
    ...(options.isIndexEnough && tooLarge.length === 0 && !refresh ? [exitIfUnchanged(known)] : []),
    `: >${LAST_TREE}; echo >${LAST_START}`,
    `echo ${parents[0]} >${OWN_GIT}/HEAD`,
    ...(refresh ? [`[ ! -f .git/index ] || ${withCheckoutIndex} update-index -q --refresh &>/dev/null || true`] : []),
    withoutIndex ? `git read-tree --reset ${known}` : `[ ! -f .git/index ] || cp -p .git/index ${index}`,
    listChanges,
    findLargeFiles(parents),
    stage,
    // The first output frees the files, and write-tree still reads those that changed within the index's second.
    `tree=$(git write-tree); list $state $tree; echo $tree >${LAST_TREE}`,
    `list "\${large[@]}" ''; list "\${nested[@]}" ''`,
    `if [ \${#files[@]} != 0 ]; then
      list "\${files[@]/#/./}" >${OWN_GIT}/relative
      git check-ignore --no-index -z --stdin <${OWN_GIT}/relative || true; list ''
      git check-attr -z --stdin filter <${OWN_GIT}/relative
    else list ''; fi; list ''`,
    `[ $tree = ${known} ] || printf '%s\\n' $tree ${knownTrees(options)} | git pack-objects --revs --stdout --threads=1 -q`,
  ];
  const stdin = joinPaths([...tooLarge, "", ...written]);
  const { stdout, stderr } = await clone.script(script, { stdin, onOutput: onRead });
  return parseCapture(stdout, stderr);
}

/** Most commands change no file, and one look is enough to tell. */
function exitIfUnchanged(tree: string): string {
  // That look would miss a new folder that has become a repository, since the last capture staged its files.
  return `hasNoNewRepository() {
      mapfile -d '' rows <${OWN_GIT}/status
      for row in "\${rows[@]}"; do
        path=\${row:3}
        while [[ $path = */* ]]; do path=\${path%/*}; [ ! -e "$path/.git" ] || return 1; done
      done
    }
    if [ .git/index -ot ${LAST_START} ] && [ .git/info/exclude -ot ${LAST_START} ] &&
      read -r last <${LAST_TREE} && [ "$last" = ${tree} ] && hasNoNewRepository &&
      git ls-files -z --modified --others --exclude-standard >${OWN_GIT}/changed && [ ! -s ${OWN_GIT}/changed ]; then
      list $state ${tree} '' '' '' ''; exit
    fi`;
}

/** Sorts what `git status` reports into `files`, `unstaged` paths, and `nested` repositories that are no submodule. */
const listChanges = `git status --porcelain -z --untracked-files=all --no-renames --ignore-submodules=dirty >${OWN_GIT}/status
  mapfile -d '' rows <${OWN_GIT}/status
  files=() unstaged=() nested=() large=(); declare -A isListed
  for row in "\${rows[@]}"; do
    path=\${row:3}; path=\${path%/}; isListed["./$path"]=1
    [ "\${row:1:1}" = ' ' ] || unstaged+=("$path")
    if [ -L "$path" ]; then continue; elif [ -f "$path" ]; then files+=("$path")
    elif [ -d "$path" ] && [[ \${row:0:2} != *D* ]] &&
      ! git config -f .gitmodules --fixed-value --get-regexp '^submodule\\..*\\.path$' "$path" &>/dev/null; then
      if [ -e "$path/.git" ] || [ -z "$(ls -A -- "$path")" ]; then nested+=("$path")
      # It was staged while it was a repository, and is a plain folder now.
      else git update-index --force-remove -- "$path"; unstaged+=("$path"); fi
    fi
  done`;

/** Fills `large`. A file with the size of a tracked one was moved or merged in, and adds nothing. */
function findLargeFiles(parents: string[]): string {
  return `for path in "\${given[@]}"; do [ ! -e "$path" ] || large+=("$path"); done
    if [ \${#files[@]} != 0 ]; then
      list "\${files[@]}" >${OWN_GIT}/files
      du -0bl --threshold=${MAX_FILE_BYTES + 1} --files0-from=${OWN_GIT}/files >${OWN_GIT}/sizes 2>/dev/null || true
      while IFS= read -rd '' row; do
        { for parent in ${parents.join(" ")}; do git ls-tree -r --format='%(objectsize)' $parent; done
          stat -c %s ${MIRROR_OBJECTS}/${LFS_FOLDER}/* 2>/dev/null; } |
          grep -qx "\${row%%$'\\t'*}" || large+=("\${row#*$'\\t'}")
      done <${OWN_GIT}/sizes
    fi`;
}

/**
 * A plain `git add --all` would store each file anew that was checked out in the same second as the index, so it is
 * kept for long lists and for when git refuses a name. Its exit code 1 means that some files could not be read; it
 * names them and adds the rest.
 */
const stage = `addAll() { git add --all --ignore-errors -- . "\${large[@]/#/:(exclude,literal)}" || [ $? = 1 ]; }
  if [ \${#large[@]} != 0 ]; then addAll; git --literal-pathspecs reset -q HEAD -- "\${large[@]}"
  elif [ \${#unstaged[@]} -gt 200 ]; then addAll
  elif [ \${#unstaged[@]} != 0 ]; then git --literal-pathspecs add --all -- "\${unstaged[@]}" 2>/dev/null || addAll; fi
  for path in "\${written[@]}"; do
    if [ -z "\${isListed["./$path"]}" ] && [ -f "$path" ] && git check-ignore -q "./$path" 2>/dev/null; then
      if [ $(stat -c %s -- "$path") -gt ${MAX_FILE_BYTES} ]; then large+=("$path")
      elif git update-index --add -- "$path" 2>/dev/null; then files+=("$path"); fi
    fi
  done`;

function knownTrees({ tree, parents }: Pick<CaptureOptions, "tree" | "parents">): string {
  return [tree, ...parents.map((commit) => `${commit}^{tree}`)].map((id) => `^${id}`).join(" ");
}

/** Fields end with a NUL, lists with an empty field, and the pack comes last. */
function parseCapture(stdout: Buffer, stderr: string): Capture {
  let at = 0;
  function field(): string {
    const end = stdout.indexOf(0, at);
    if (end < 0) throw new KodyError("sandbox", "The sandbox did not answer with a tree.", { retryable: true });
    const text = stdout.toString("utf8", at, end);
    at = end + 1;
    return text;
  }
  const excluded: Exclusion[] = [];
  function readList(causeOfNext: () => Exclusion["cause"] | undefined): void {
    for (let path = field(); path !== ""; path = field()) {
      const cause = causeOfNext();
      if (cause) excluded.push({ path: path.replace(/^\.\//, ""), cause });
    }
  }

  const [state, tree] = [field(), field()];
  if (!isObjectId(tree)) throw new KodyError("sandbox", "The sandbox did not answer with a tree.", { retryable: true });
  for (const cause of ["large", "nested", "ignored"] as const) readList(() => cause);
  readList(() => {
    const [, filter] = [field(), field()];
    return filter === "lfs" ? "lfs" : encrypts.test(filter) ? "encrypted" : undefined;
  });
  for (const [, path = ""] of stderr.matchAll(notAdded))
    excluded.push({ path: path.replace(/\/$/, ""), cause: "unreadable" });
  // A path keeps its first cause.
  const firsts = new Map(excluded.toReversed().map((exclusion) => [exclusion.path, exclusion]));
  return { tree, pack: stdout.subarray(at), excluded: [...firsts.values()].reverse(), isBusy: state !== "idle" };
}

/**
 * After a capture whose pack was too large, the least to leave out for the rest to fit: large files first, then whole
 * new folders, so that a download of many small files is not cut in half.
 */
export async function heaviestPaths(
  clone: Clone,
  known: Pick<CaptureOptions, "tree" | "parents">,
  tracked: ReadonlyMap<string, TreeEntry>,
): Promise<string[]> {
  const { stdout } = await clone.script([
    borrowObjects,
    `git rev-list --objects $(git write-tree) ${knownTrees(known)} |
      git cat-file --batch-check='%(objecttype) %(objectsize:disk) %(rest)'`,
  ]);
  const folders = new Set([...tracked.keys()].flatMap(ancestorsOf));
  const weights = new Map<string, number>();
  let excess = -0.8 * MAX_PACK_BYTES;
  for (const [, size, path = ""] of stdout.toString().matchAll(/^blob (\d+) (.+)$/gm)) {
    const bytes = Number(size);
    const unit = (bytes < LARGE_FILE_BYTES && ancestorsOf(path).find((folder) => !folders.has(folder))) || path;
    weights.set(unit, (weights.get(unit) ?? 0) + bytes);
    excess += bytes;
  }
  const heaviest = [];
  for (const [path, bytes] of [...weights].sort((a, b) => b[1] - a[1])) {
    if (excess <= 0) break;
    heaviest.push(path);
    excess -= bytes;
  }
  return heaviest;
}

/** The outermost first. */
function ancestorsOf(path: string): string[] {
  return [...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index));
}

/** The paths that an index has as unmerged. Undefined if the checkout's index cannot be read. */
export async function unmergedPaths(clone: Clone): Promise<Set<string> | undefined> {
  const script = `[ -f .git/index ] && ${withCheckoutIndex} ls-files -z --unmerged || printf '\\0'`;
  const rows = splitPaths((await clone.script([script])).stdout);
  return rows.includes("") ? undefined : new Set(rows.map((row) => row.slice(row.indexOf("\t") + 1)));
}
