import { DAY_MS } from "../store/keys.ts";
import { REMOVE_UNMADE_ENVIRONMENTS } from "./ci/tox.ts";
import { type Files, joinPath } from "./files.ts";
import type { Findings } from "./findings.ts";
import { KEPT } from "./script.ts";
import type { Gate, Install } from "./types.ts";

/** Packages from before this day were not made for Python 3.9, the oldest whose pip can go by dates. */
const EARLIEST = "2021-01-01";
const WHEELS = `${KEPT}/wheels`;
/** A later one, such as a new environment comes with, uses whichever `packaging` is installed and fails with an old one. */
const SETUPTOOLS = "'setuptools<71'";

/**
 * A project with no lockfile that has lain still for a year often no longer installs into anything that works. Its
 * install first tries the releases of its last day, with which its CI last ran. Undefined for any other project.
 */
export async function asOfLastCommit(
  { install: asWritten, gates }: { install: Install[]; gates: Gate[] },
  files: Files,
  lastCommit: () => Promise<Date>,
): Promise<Pick<Findings, "install" | "tools" | "unchecked"> | undefined> {
  const hasVenv = asWritten.some(({ command }) => command.includes("python3 -m venv "));
  const forTox = hasVenv ? gates.flatMap(toxEnvironments) : [];
  const install = [...asWritten, ...forTox];
  // A Makefile's or a script's install may call pip too.
  const usesPip = ({ command }: Install) =>
    hasVenv && /(?<!uv )\bpip3? install\b|^((make|just|bash|sh)\b|[\w.-]+\/)/.test(command);
  const usesNpm = ({ command, dir = "" }: Install) =>
    /\bnpm (i|install)\b/.test(command) && !files.has(joinPath(dir, "package-lock.json"));
  const unlocked = install.filter((step) => step.origin && (usesPip(step) || usesNpm(step) || forTox.includes(step)));
  const origin = unlocked[0]?.origin;
  const day = origin && dayAfter(await lastCommit());
  if (!day) return undefined;

  const dates = {
    npm_config_before: day,
    PIP_UPLOADED_PRIOR_TO: day,
    PIP_FIND_LINKS: WHEELS,
    // From there, tox's environments get a pip that goes by dates. An old tox needs its own setuptools.
    VIRTUALENV_EXTRA_SEARCH_DIR: WHEELS,
    VIRTUALENV_SETUPTOOLS: "embed",
    VIRTUALENV_WHEEL: "embed",
  };
  // Python 3.9 came in October 2020, and one more has come each year. Wheels for each take some months.
  const python = { tool: "python", range: `<=3.${Number(day.slice(0, 4)) - 2012}`, origin };
  const reason = "may not have been installed, since the default branch has not changed for over a year";
  return {
    install: install.map((step) => ({
      ...step,
      command: withTodaysPip(step.command),
      ...(unlocked.includes(step) && { firstTry: dates }),
    })),
    tools: unlocked.some(usesPip) ? [python] : [],
    unchecked: [{ what: `Packages released after ${day}`, reason, origin }],
  };
}

/** Left to itself, a gate's tox would fill its environments with today's packages. */
function toxEnvironments({ kind, command, dir, env, shell, origin }: Gate): Install[] {
  const isPlainTox = /^(\w+=\S+ )*(python3? -m )?tox( [\w=,.-]+)*$/.test(command) && !/ --( |$)/.test(command);
  return kind === "test" && isPlainTox
    ? [
        {
          command: `${command} --notest`,
          cleanUp: REMOVE_UNMADE_ENVIRONMENTS,
          dir,
          env,
          shell,
          origin,
          optional: true,
        },
      ]
    : [];
}

/** Undefined for a date in the last year. */
function dayAfter(date: Date): string | undefined {
  if (!(Date.now() - date.getTime() > 365 * DAY_MS)) return undefined;
  const day = new Date(date.getTime() + DAY_MS).toISOString().slice(0, 10);
  return day < EARLIEST ? EARLIEST : day;
}

/** Only a recent pip goes by dates. It builds only with a recent setuptools, which it takes from a folder whatever the date. */
function withTodaysPip(command: string): string {
  return command.replace(/\bpython3 -m venv (\S+) &&/, (makes, venv) => {
    const pip = `env -u PIP_UPLOADED_PRIOR_TO ${venv}/bin/pip --quiet`;
    return `${makes} ${pip} install --upgrade pip ${SETUPTOOLS} && ${pip} download --dest ${WHEELS} pip ${SETUPTOOLS} 'wheel<0.46' &&`;
  });
}
