import { TAG_LIST } from "../git/types.ts";
import { WORKSPACE_PATH } from "../sandbox/types.ts";
import { quote } from "./shell.ts";

/**
 * The shell that Kody runs inside a view. Its git has a folder and an index of its own, so nothing that is done to the
 * checkout's `.git` changes what Kody sees. What comes out is still untrusted, and the host checks it.
 */

export const OWN_GIT = "/kody/git";
export const MIRROR_OBJECTS = "/kody/mirror";
export const STORE_OBJECTS = "/kody/store";
/** Sourced by every command but Kody's own. */
export const SHELL_START = `${OWN_GIT}/shell-start`;
/** Its time is when the checkout's own index was last looked at. */
export const SEEN_INDEX = `${OWN_GIT}/seen-index`;

const TAGS = `${MIRROR_OBJECTS}/${TAG_LIST}`;

const ownConfig = {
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
  /** A tree, or a commit for its tree. */
  tree: string;
}

const write = (path: string, lines: string[]) => `printf '%s\\n' ${lines.map(quote).join(" ")} >${path}`;

/** Makes Kody's git folder, or mends it. */
export function initOwnGit(hasStore: boolean): string {
  const venv = `${WORKSPACE_PATH}/.venv`;
  return [
    `[[ -d ${OWN_GIT}/refs && -d ${OWN_GIT}/info && -d ${OWN_GIT}/objects/info ]] || mkdir -p ${OWN_GIT}/{refs,info,objects/info}`,
    write(`${OWN_GIT}/HEAD`, ["ref: refs/heads/none"]),
    write(`${OWN_GIT}/objects/info/alternates`, [MIRROR_OBJECTS, ...(hasStore ? [STORE_OBJECTS] : [])]),
    write(SHELL_START, [
      "unset BASH_ENV",
      `PATH=${WORKSPACE_PATH}/node_modules/.bin:$PATH`,
      `if [ -d ${venv} ]; then export VIRTUAL_ENV=${venv} PATH=${venv}/bin:$PATH; fi`,
    ]),
  ].join("\n");
}

/** Git would take a file that was committed with CRLF against its attributes for changed, though nobody touched it. */
export const keepLineEndings = String.raw`git ls-files --eol -- ':(attr:text)' ':(attr:eol=crlf)' ':(attr:eol=lf)' |
  sed -nE 's,^i/(crlf|mixed) [^\t]*\t"?([^"]*)"?$,"/\2" -text,p' >${OWN_GIT}/info/attributes`;

/** Gives the checkout an ordinary `.git` on its branch, with the history, its tags and Kody's index. */
export function initCheckoutGit({ branch, parents: [head, merging] }: Position): string {
  return [
    "if [ -e .git ] || [ -L .git ]; then rm -rf .git 2>/dev/null || { chmod -R u+rwX .git || true; rm -rf .git; }; fi",
    "mkdir -p .git/{refs,info,objects/info}",
    write(".git/HEAD", [`ref: refs/heads/${branch}`]),
    write(".git/packed-refs", [`${head} refs/heads/${branch}`]),
    `if [ -s ${TAGS} ]; then printf '%s\\n' "$(<${TAGS})" >>.git/packed-refs; fi`,
    write(".git/config", ["[core]", "repositoryformatversion = 0", "trustctime = false", "[gc]", "auto = 0"]),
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
 * Stages every change, and leaves their list in `paths`. A plain `git add --all` would store each file anew that was checked out in the same second as
 * the index, so it is kept for long lists and for when git refuses a name. Its exit code 1 means that some files could
 * not be read; it names them and adds the rest.
 */
export const stageEverything = `git ls-files -z --modified --others --exclude-standard >${OWN_GIT}/changed
  mapfile -d '' paths <${OWN_GIT}/changed
  if [ \${#paths[@]} -gt 0 ]; then
    { [ \${#paths[@]} -le 200 ] && git --literal-pathspecs add --all -- "\${paths[@]}" 2>/dev/null; } ||
      git add --all --ignore-errors || [ $? = 1 ]
  fi`;
