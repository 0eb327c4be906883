import { exportsOf } from "../environment/script.ts";
import type { Environment } from "../environment/types.ts";
import { TAG_LIST } from "../git/types.ts";
import { WORKSPACE_PATH } from "../sandbox/types.ts";
import { lfsFilter } from "./lfs.ts";
import { quote } from "./shell.ts";

/**
 * The shell that Kody runs inside a clone. Its git has a folder and an index of its own, so no hook, filter or
 * setting in the checkout's `.git` has a say. What comes out is still untrusted, and the host checks it.
 */

export const OWN_GIT = "/kody/git";
export const MIRROR_OBJECTS = "/kody/mirror";
export const STORE_OBJECTS = "/kody/store";
/** Sourced by every command but Kody's own. */
export const SHELL_START = `${OWN_GIT}/shell-start`;

const TAGS = `${MIRROR_OBJECTS}/${TAG_LIST}`;

const LFS_FILTER = `${OWN_GIT}/lfs-filter`;
const lfsConfig = { clean: `. ${LFS_FILTER}; clean`, smudge: `. ${LFS_FILTER}; smudge` };
/** Scripts call these to get the contents, which are there already. An installed git-lfs goes before an alias. */
const lfsAlias = `!f() { case $1 in pull|fetch|checkout|install) ;; *) echo "git-lfs is not installed: just edit files and .gitattributes, and Kody does the rest" >&2; false;; esac; }; f`;

const ownConfig = {
  "filter.lfs.clean": lfsConfig.clean,
  "filter.lfs.smudge": lfsConfig.smudge,
  "core.hooksPath": "/dev/null",
  "core.excludesFile": "/dev/null",
  "core.attributesFile": "/dev/null",
  "core.fsync": "none",
  "core.safecrlf": "false",
  "core.looseCompression": "1",
  "checkout.workers": "0",
  "checkout.thresholdForParallelism": "1000",
  "gc.auto": "0",
  "maintenance.auto": "false",
  "advice.addEmbeddedRepo": "false",
  "user.name": "Kody",
  "user.email": "kody@localhost",
};

export const ownEnv: Record<string, string> = {
  BASH_ENV: "",
  LC_ALL: "C",
  GIT_DIR: OWN_GIT,
  GIT_WORK_TREE: WORKSPACE_PATH,
  GIT_CONFIG_NOSYSTEM: "1",
  GIT_CONFIG_GLOBAL: "/dev/null",
  GIT_NO_REPLACE_OBJECTS: "1",
  GIT_CONFIG_COUNT: String(Object.keys(ownConfig).length),
  ...Object.fromEntries(
    Object.entries(ownConfig).flatMap(([key, value], index) => [
      [`GIT_CONFIG_KEY_${index}`, key],
      [`GIT_CONFIG_VALUE_${index}`, value],
    ]),
  ),
};

export interface Position {
  branch: string;
  parents: string[];
  tree: string;
}

/** The remote as a clone knows it. */
export interface Origin {
  url: string;
  defaultBranch: string;
  /** Commits by branch name. */
  branches: Record<string, string>;
  /** Whether `git fetch` goes to the remote itself. Otherwise Kody's git folder answers, with the same refs. */
  isReachable: boolean;
}

export const write = (path: string, lines: string[]) => `printf '%s\\n' ${lines.map(quote).join(" ")} >${path}`;

/** Makes Kody's git folder, or mends it. */
export function initOwnGit(hasStore: boolean, { env, path }: Pick<Environment, "env" | "path">): string {
  const venv = `${WORKSPACE_PATH}/.venv`;
  return [
    `[[ -d ${OWN_GIT}/refs && -d ${OWN_GIT}/info && -d ${OWN_GIT}/objects/info ]] || mkdir -p ${OWN_GIT}/{refs,info,objects/info}`,
    write(`${OWN_GIT}/HEAD`, ["ref: refs/heads/none"]),
    write(`${OWN_GIT}/objects/info/alternates`, [MIRROR_OBJECTS, ...(hasStore ? [STORE_OBJECTS] : [])]),
    write(LFS_FILTER, lfsFilter({ ownGit: OWN_GIT, mirror: MIRROR_OBJECTS, store: STORE_OBJECTS })),
    write(SHELL_START, [
      "unset BASH_ENV",
      ...exportsOf(env),
      `PATH=${[`${WORKSPACE_PATH}/node_modules/.bin`, ...path].join(":")}:$PATH`,
      `if [ -d ${venv} ]; then export VIRTUAL_ENV=${venv} PATH=${venv}/bin:$PATH; fi`,
    ]),
  ].join("\n");
}

/** Git reads every file again that is as young as its index. In a clone in which nothing has run, it need not. */
export const TRUST_INDEX = `touch -c -d '+2 seconds' ${OWN_GIT}/index`;

/** Git would take a file that was committed with CRLF against its attributes for changed, though nobody touched it. */
export const keepLineEndings = String.raw`git ls-files --eol -- ':(attr:text)' ':(attr:eol=crlf)' ':(attr:eol=lf)' |
  sed -nE 's,^i/(crlf|mixed) [^\t]*\t"?([^"]*)"?$,"/\2" -text,p' >${OWN_GIT}/info/attributes`;

/** Gives the checkout the `.git` of an ordinary clone, on its branch, with the history, its tags and Kody's index. */
export function initCheckoutGit({ branch, parents: [head = "", merging] }: Position, origin: Origin): string {
  const refs = (prefix: string, branches: Origin["branches"]) =>
    Object.entries(branches).map(([name, commit]) => `${commit} refs/${prefix}/${name}`);
  const url = JSON.stringify(origin.url);
  const config = [
    ...["[core]", "repositoryformatversion = 0", "trustctime = false", "[gc]", "auto = 0"],
    ...['[remote "origin"]', `url = ${url}`, "fetch = +refs/heads/*:refs/remotes/origin/*"],
    ...['[filter "lfs"]', ...Object.entries(lfsConfig).map(([half, run]) => `${half} = ${JSON.stringify(run)}`)],
    ...["[alias]", `lfs = ${JSON.stringify(lfsAlias)}`],
    // A push still goes to the remote, so that none seems to succeed.
    ...(origin.isReachable
      ? []
      : [`[url "${OWN_GIT}"]`, `insteadOf = ${url}`, `[url ${url}]`, `pushInsteadOf = ${url}`]),
  ];
  return [
    "if [ -e .git ] || [ -L .git ]; then rm -rf .git 2>/dev/null || { chmod -R u+rwX .git || true; rm -rf .git; }; fi",
    "mkdir -p .git/{refs/remotes/origin,info,objects/info}",
    write(".git/HEAD", [`ref: refs/heads/${branch}`]),
    write(".git/refs/remotes/origin/HEAD", [`ref: refs/remotes/origin/${origin.defaultBranch}`]),
    write(".git/packed-refs", [
      // Git does without this line, but .NET's build reads the file itself and does not.
      "# pack-refs with: ",
      ...refs("heads", { ...origin.branches, [branch]: head }),
      ...refs("remotes/origin", origin.branches),
    ]),
    write(`${OWN_GIT}/packed-refs`, refs("heads", origin.branches)),
    `if [ -s ${TAGS} ]; then for to in .git ${OWN_GIT}; do printf '%s\\n' "$(<${TAGS})" >>$to/packed-refs; done; fi`,
    write(".git/config", config),
    `printf '%s\\n' "$(<${OWN_GIT}/objects/info/alternates)" >.git/objects/info/alternates`,
    ...(merging ? [write(".git/MERGE_HEAD", [merging])] : []),
    `cp -p ${OWN_GIT}/index .git/index`,
    `if [ -s ${OWN_GIT}/info/attributes ]; then cp ${OWN_GIT}/info/attributes .git/info; fi`,
  ].join("\n");
}

export function writeIgnoreRules(rules: string[]): string {
  return [OWN_GIT, ".git"].map((folder) => write(`${folder}/info/exclude`, rules)).join("\n");
}

/** Runs git on the checkout's own index, and still under Kody's config. */
export const withCheckoutIndex = `GIT_INDEX_FILE=${WORKSPACE_PATH}/.git/index git`;

/**
 * Prints the tracked files that differ from the position's tree, and puts them back. If the checkout's index or HEAD
 * may have moved, so are they; the rest of its `.git` stays, as between the steps of a CI job.
 */
export function restoreTrackedFiles(position: Position, origin: Origin): string {
  const { branch, parents, tree } = position;
  const ref = quote(`refs/heads/${branch}`);
  const checkOut = `git read-tree -u --reset ${tree}`;
  return `git ls-files -z --modified >${OWN_GIT}/changed
    if [ -s ${OWN_GIT}/changed ]; then
      cat ${OWN_GIT}/changed
      ${checkOut} 2>/dev/null || { chmod -R u+rwX . || true; ${checkOut}; }
    fi
    if [ -f .git/HEAD ] && [ "$(<.git/HEAD)" = "ref: "${ref} ] && [ ! -e .git/${ref} ] && [ ! -e .git/index.lock ] &&
      [ ! .git/index -nt ${OWN_GIT}/index ] && [ ! .git/index -ot ${OWN_GIT}/index ]; then exit; fi
    if [ ! -e .git/index.lock ] && git --git-dir=.git update-ref ${ref} ${parents[0]} 2>/dev/null &&
      git --git-dir=.git symbolic-ref HEAD ${ref} && cp -p ${OWN_GIT}/index .git/index; then exit; fi
    ${initCheckoutGit(position, origin)}
    cp ${OWN_GIT}/info/exclude .git/info`;
}
