import { DAY_MS } from "../store/keys.ts";
import { type Findings, noFindings } from "./findings.ts";
import { KEPT } from "./script.ts";
import type { Origin } from "./types.ts";

/** Packages from before this day were not made for Python 3.9, the oldest whose pip can go by dates. */
const EARLIEST = "2021-01-01";
const WHEELS = `${KEPT}/wheels`;

/**
 * Python's packages seldom bound their dependencies, so a project that has lain still for a year often no longer
 * installs into anything that works. It gets the releases of its last day, with which its CI last ran.
 */
export function lastActiveDay(lastCommit: Date | undefined, now = Date.now()): string | undefined {
  if (!lastCommit || !(now - lastCommit.getTime() > 365 * DAY_MS)) return undefined;
  const dayAfter = new Date(lastCommit.getTime() + DAY_MS).toISOString().slice(0, 10);
  return dayAfter < EARLIEST ? EARLIEST : dayAfter;
}

/** A Python of that time, and the word that later releases were not tried. */
export function asOfDay(day: string, origin: Origin): Findings {
  // Python 3.9 came in October 2020, and one more has come each year. Wheels for it take some months.
  const newest = `<=3.${Number(day.slice(0, 4)) - 2012}`;
  const reason = "may not have been installed, since the default branch has not changed for over a year";
  return {
    ...noFindings(),
    tools: [{ tool: "python", range: newest, origin }],
    unchecked: [{ what: `Python packages released after ${day}`, reason, origin }],
  };
}

/** A Makefile's install may call it too. */
export const usesPip = (command: string) => /(?<!uv )\bpip3? install\b|^make\b/.test(command);

/**
 * Holds the pip of each virtual environment that a command makes to the releases before `day`, if that pip and the index
 * can go by dates. Builds get a setuptools that today's pip can work with, from a folder, to which dates do not apply.
 */
export function holdPip(command: string, day: string): string {
  return command.replace(/\bpython3 -m venv (\S+) &&/, (makes, venv) => {
    const pip = `${venv}/bin/pip --quiet --disable-pip-version-check`;
    const download = `${pip} download --dest ${WHEELS} --uploaded-prior-to 2025-04-01 setuptools wheel 2>/dev/null`;
    const settings = String.raw`[install]\nuploaded-prior-to = ${day}\nfind-links = ${WHEELS}\n`;
    return `${makes} if ${pip} install --upgrade pip && ${download}; then printf '${settings}' >${venv}/pip.conf; fi &&`;
  });
}
