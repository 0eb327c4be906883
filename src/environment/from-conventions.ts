import type { CiFindings } from "./ci/index.ts";
import type { Part } from "./ci/run-step.ts";
import { MAX_FOLDERS, type Subproject, sourcesOf } from "./conventions/index.ts";
import { gateNames } from "./conventions/stack.ts";
import { isWithin } from "./files.ts";
import { type Findings, noFindings } from "./findings.ts";
import { isStaticCheck } from "./types.ts";

/** Whether a step of CI works on a project. One that names no language, such as `make test`, may work on any. */
function concerns(part: Part, project: Subproject, projects: Subproject[]): boolean {
  const { dir, language } = project;
  if (part.languages.length > 0 && !part.languages.includes(language)) {
    // A Makefile's targets are whatever the language beside it needs.
    if (!(part.dir === dir && /^(make|just|cc)$/.test(language))) return false;
  }
  if (part.dir === dir || (dir !== "" && part.command.includes(dir))) return true;
  const isOwnedAbove = projects.some((other) => other.dir === part.dir && other.language === language);
  if (isWithin(dir, part.dir))
    return part.languages.length === 0 || (language !== "go" && part.role === "test" && isOwnedAbove);
  return (
    isWithin(part.dir, dir) &&
    !projects.some((other) => other.dir !== dir && isWithin(other.dir, dir) && isWithin(part.dir, other.dir))
  );
}

/** A step called "Smoke test" that only does `cargo run` leaves the crate's tests to be run. */
function runsTests({ role, languages: [language], command }: Part): boolean {
  return role === "test" && (language !== "rust" || /\bcargo (test|t|xtask)\b/.test(command));
}

/** What the manifests suggest for each project, as far as CI has left it open. */
export function fillIn(
  ci: CiFindings,
  { projects, unread }: { projects: Subproject[]; unread: string[] },
  needsVenv: boolean,
): Findings {
  const found = noFindings();
  const ciTests = ci.parts.some(({ role }) => role === "test");
  const ciChecks = ci.parts.some(({ role }) => isStaticCheck(role)) || ciTests;
  for (const project of projects) {
    const { dir, origin, language } = project;
    const parts = ci.parts.filter((part) => concerns(part, project, projects));
    const isTested = parts.some(runsTests);
    // Where CI checks anything, a linter that it does not run is no rule of the project.
    const kinds = isTested ? [] : gateNames.filter((kind) => project[kind] && (kind === "test" || !ciChecks));
    const isMain = project === (projects.find(({ test }) => test) ?? projects[0]) && !ciTests;
    if (kinds.length === 0 && parts.length === 0 && dir !== "") continue;

    const installs = parts.filter((part) => part.role === "install" && !/^(go|uv tool) install /.test(part.command));
    // The compiled languages' own installs fetch all that a build needs, and Python's gates need their own `.venv`.
    const isOwnNeeded = /^(go|rust|java)$/.test(language) || (language === "python" && (kinds.length > 0 || needsVenv));
    const isUsed =
      kinds.length > 0 ||
      !ciChecks ||
      parts.some((part) => part.languages.length === 0 || part.languages.includes(language));
    if (!isUsed) continue;
    found.tools.push(...project.tools.map((tool) => ({ tool, range: "*", origin })));
    found.packages.push(...(project.packages ?? []).map((name) => ({ name, origin })));
    const place = { dir: dir || undefined, origin };
    if (project.setup && (installs.length === 0 || isOwnNeeded)) {
      found.install.push({
        command: project.setup,
        ...place,
        optional: !isMain && (projects.length > 1 || language !== "node"),
      });
    }

    if (project.warmUp) found.warmUp.push({ command: project.warmUp, ...place });

    const job = dir || (ciChecks ? language : undefined);
    const paths = ciTests ? sourcesOf(project) : undefined;
    if (project.build && dir !== "" && kinds.length > 0) {
      found.gates.push({ name: "build", kind: "prepare", command: project.build, ...place, job, paths });
    }
    for (const kind of kinds)
      found.gates.push({ name: kind, kind, command: project[kind] ?? "", ...place, job, paths });
  }
  for (const dir of unread) {
    found.unchecked.push({
      what: `\`${dir}\``,
      reason: `is past the first ${MAX_FOLDERS} projects`,
      paths: [`${dir}/**`],
    });
  }
  return found;
}
