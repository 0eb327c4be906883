import { HOME_PATH, WORKSPACE_PATH } from "../sandbox/types.ts";
import { quote } from "../shell.ts";
import type { Command, Gate, Install } from "./types.ts";

/** In the part of the home folder that an install's snapshot keeps. */
export const KEPT = `${HOME_PATH}/.cache/kody`;
export const RUNNER_TEMP = `${KEPT}/runner`;

/** A runner's Python can be installed into, and a sandbox's cannot. This lies outside the tree, where no linter looks. */
export const PYTHON_PREFIX = `${KEPT}/python`;

/** Where programs go that a workflow installs for the whole machine. */
export const GLOBAL_PREFIX = `${KEPT}/global`;
export const globalInstallVariables = {
  GOBIN: `${GLOBAL_PREFIX}/bin`,
  npm_config_prefix: GLOBAL_PREFIX,
  UV_TOOL_DIR: `${GLOBAL_PREFIX}/uv`,
  UV_TOOL_BIN_DIR: `${GLOBAL_PREFIX}/bin`,
  HATCH_DATA_DIR: `${GLOBAL_PREFIX}/hatch`,
  POETRY_CONFIG_DIR: `${GLOBAL_PREFIX}/poetry`,
  BUNDLE_USER_CONFIG: `${GLOBAL_PREFIX}/bundler`,
  WORKON_HOME: `${GLOBAL_PREFIX}/pipenv`,
};

export const exportsOf = (env: Record<string, string>) =>
  Object.entries(env).map(([name, value]) => `export ${name}=${quote(value)}`);

/** What a step finds on a runner, with the variables and folders that earlier steps have added. */
const runner = [
  ...exportsOf({
    CI: "true",
    GITHUB_ACTIONS: "true",
    GITHUB_WORKSPACE: WORKSPACE_PATH,
    GITHUB_ENV: `${RUNNER_TEMP}/env`,
    GITHUB_PATH: `${RUNNER_TEMP}/path`,
    GITHUB_OUTPUT: `${RUNNER_TEMP}/output`,
    GITHUB_STEP_SUMMARY: `${RUNNER_TEMP}/summary`,
    RUNNER_OS: "Linux",
    RUNNER_TEMP,
  }),
  `if [ -d ${PYTHON_PREFIX} ]; then PATH=${PYTHON_PREFIX}/bin:$PATH; fi; unset VIRTUAL_ENV`,
  'mkdir -p "$RUNNER_TEMP"; touch "$GITHUB_ENV" "$GITHUB_PATH" "$GITHUB_OUTPUT" "$GITHUB_STEP_SUMMARY"',
  'while IFS= read -r line; do [[ $line =~ ^[A-Za-z_][A-Za-z0-9_]*= ]] && export "$line"; done <"$GITHUB_ENV"',
  'while IFS= read -r line; do PATH=$line:$PATH; done <"$GITHUB_PATH"',
];

/** An optional install that failed is cached like any other. It waits here, and the gates in its folder try it again. */
const RETRIES = `${KEPT}/retry`;
const retryFile = (dir = "") => quote(`${RETRIES}/in-${dir.replaceAll("/", "+")}`);

/** A command with its folder and variables, as one script that starts at the repository's root. */
export function scriptOf({ command, dir, env = {}, shell, cleanUp, kind }: Command & Pick<Gate, "kind">): string {
  const retry = retryFile(dir);
  return [
    ...(kind ? [`if [ -e ${retry} ]; then mv ${retry} ${retry}.tried; bash ${retry}.tried &>/dev/null; fi`] : []),
    ...(shell ? runner : []),
    ...exportsOf(env),
    ...(dir ? [`cd ${quote(`./${dir}`)} || exit`] : []),
    ...(cleanUp ? [`trap ${quote(cleanUp)} EXIT`] : []),
    ...(shell ? [`set ${shell}`] : []),
    command,
  ].join("\n");
}

const LABEL = "#: ";

/** All of an install as one script, whose first line names it for people. Undefined if there is nothing to do. */
export function installScript(install: Install[]): string | undefined {
  const [first, ...rest] = install;
  if (!first || (rest.length === 0 && !first.optional && !first.shell && !first.firstTry))
    return first && scriptOf(first);
  const lines = install.filter(({ origin }) => origin).map((step) => commandLine(step).replaceAll("\n", "; "));
  // In a shell of its own, since `set -e` does nothing in a subshell whose status is tested.
  const steps = install.map((step) => {
    const orElse = step.optional ? `printf 'bash -c %q\\n' "$step" >>${retryFile(step.dir)}` : "exit";
    const firstTry = step.firstTry ? `(${exportsOf(step.firstTry).join("; ")}; bash -c "$step") || ` : "";
    return `step=${quote(scriptOf(step))}\n${firstTry}bash -c "$step" || ${orElse}`;
  });
  return [LABEL + lines.join(" && ").slice(0, 300), `rm -rf ${RETRIES}; mkdir -p ${RETRIES}`, ...steps].join("\n");
}

/** A command as a person would type it at the repository's root. */
export function commandLine({ command, dir }: Command): string {
  if (command.startsWith(LABEL)) return command.slice(LABEL.length).split("\n")[0] ?? "";
  return dir ? `cd ${quote(dir)} && ${command}` : command;
}
