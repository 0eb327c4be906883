import { quote } from "../../shell.ts";
import { type Files, joinPath } from "../files.ts";
import { type GateKind, isStaticCheck } from "../types.ts";
import { kindOfText } from "./calls.ts";

const runsEveryEnvironment = /^(?:\S+ )*?tox(?: r| run)?(?: (?:-[vq]+|--skip-missing-interpreters\S*|--colored\S*))*$/;
const environmentList = /^env_?list *=(.*(?:\r?\n[ \t\]].*)*)/m;

/** A bare `tox` asks for every Python of its list, and a sandbox has one or two. */
export const ONLY_PRESENT_PYTHONS = { TOX_SKIP_MISSING_INTERPRETERS: "true", UV_PYTHON_DOWNLOADS: "never" };

/** tox leaves a folder for each Python that it could not find, and its next run fails over it. */
export const REMOVE_UNMADE_ENVIRONMENTS =
  'for env in .tox/*/; do [ -x "$env"bin/python ] && compgen -G "$env.tox-*" >/dev/null || rm -rf "$env"; done';

export const isBareTox = (command: string) => command.length <= 200 && runsEveryEnvironment.test(command);

/**
 * A bare `tox` runs linters and builds documentation along with the tests. As one gate, any of those that cannot run
 * here would take the tests' verdict with it, so each becomes its own.
 */
export async function splitTox(command: string, dir: string, files: Files) {
  const configs = await Promise.all(
    ["tox.ini", "tox.toml", "setup.cfg", "pyproject.toml"].map((name) => files.read(joinPath(dir, name))),
  );
  const list = environmentList.exec(configs.join("\n"))?.[1] ?? "";
  const names = list
    .replace(/#.*|\{[^{}]*\}/g, "*")
    .split(/[\s,"'[\]]+/)
    .filter((name) => /^[a-z][\w-]*$/.test(name));
  const docs = names.filter((name) => /(^|[-_])(docs?|doctests?|sphinx|linkcheck)($|[-_])/.test(name));
  const others = names.flatMap((name) => {
    const kind = name === "fix" ? "lint" : kindOfText(name);
    const isApart = !docs.includes(name) && isStaticCheck(kind);
    return isApart ? [{ name, role: kind as GateKind, command: `${command} -e ${name}` }] : [];
  });
  const skipped = [...docs, ...others.map(({ name }) => name)];
  if (skipped.length === 0 || skipped.length === list.split(/[\s,]+/).filter(Boolean).length) return undefined;
  const tests = { role: "test" as const, command: `TOX_SKIP_ENV=${quote(`^(${skipped.join("|")})$`)} ${command}` };
  return { checks: [tests, ...others.map(({ role, command }) => ({ role, command }))], docs };
}
