import type { Files } from "../files.ts";
import { addFindings, type Findings, noFindings, variablesFrom } from "../findings.ts";
import type { Gate, GateKind, Install } from "../types.ts";
import type { Pin } from "../version-files.ts";
import { intersect } from "../versions.ts";
import type { Part } from "./run-step.ts";
import { COPILOT_SETUP, type Job, readJobs } from "./workflows.ts";

/** Each job costs a view and often a build, on one machine, before every pull request. */
const MAX_JOBS_PER_PROJECT = 6;

export interface CiFindings extends Findings {
  /** The steps that the gates and the install were made from. */
  parts: Part[];
}

const named = (words: string) => new RegExp(`(^|[^a-z])(${words})([^a-z]|$)`, "i");
const otherWork: [RegExp, string][] = [
  [
    named("bench(marks?)?|perf(ormance)?|codspeed|(ci)?fuzz(ing)?|mutation|stryker|size"),
    "measures, and does not check",
  ],
  [named("deploy(ment)?|publish|release|preview|pages|wheels?|sdist"), "builds for a release"],
  [named("docs?|documentation|sphinx|mkdocs|website|links?|linkcheck"), "builds the documentation"],
];

const isCheck = ({ role }: Pick<Part, "role">) => !["install", "per-job", "prepare"].includes(role);
const has = (job: Job, ...roles: Part["role"][]) => job.parts.some(({ role }) => roles.includes(role));
const variants =
  "coverage|cov|codecov|min(imal|imum)?|msrv|old(est)?|legacy|compat\\w*|downstream|cross|musl|alpine|sanitizers?|[at]san";
const isVariant = ({ title, origin }: Job) =>
  named(variants).test(title) || new RegExp(`/(tests?[-_])?(${variants})\\.ya?ml$`).test(origin.file);
const identity = ({ dir, command }: Part) => `${dir}\0${command}`;
const projectOf = ({ dir, languages }: Part) => `${dir}\0${languages[0] ?? ""}`;

/** Installs that add a program and change no project's dependencies. */
const addsProgram = /^(go install|uv tool install|npm (i|install) (-g|--global)) [^\n]*$/;
/** Every way to say "install what the lockfile says". */
const plainNodeInstall = /^(npm|pnpm|yarn|bun)( (ci|i|install))?( -\S+)*$/;

/** What the repository's workflows install and check on a pull request, as far as one machine can do the same. */
export async function readCi(files: Files): Promise<CiFindings> {
  const { jobs, unchecked } = await readJobs(files);
  const found: CiFindings = { ...noFindings(), unchecked, parts: [] };
  const setup = jobs.find(({ origin }) => COPILOT_SETUP.test(origin.file));
  const checking = jobs.filter((job) => job !== setup).map((job) => withDownloads(job, jobs));
  const jobCounts = new Map<string, number>();

  for (const job of checking.sort((a, b) => rank(b) - rank(a))) {
    const { id, origin, paths } = job;
    const checks = job.parts.filter(isCheck);
    const project = checks[0] ? projectOf(checks[0]) : "";
    const known = new Set(found.parts.map(identity));
    const isDuplicate = checks.length > 0 && job.parts.every((part) => known.has(identity(part)));
    if (isDuplicate && !has(job, "test") && pinsOf(job).every((pin) => fits(pin, found))) continue;
    const count = jobCounts.get(project) ?? 0;
    const reason =
      checks.length === 0
        ? undefined
        : (whyNot(job, found) ?? (count >= MAX_JOBS_PER_PROJECT ? `is past the first ${count} jobs` : undefined));
    const omissions = reason ? [{ what: `The job ${id}`, reason, origin }] : job.unchecked;
    found.unchecked.push(...omissions.map((omission) => ({ ...omission, paths })));
    if (reason || checks.length === 0) {
      // Its tests may yet be run by convention, and then need what it names.
      if (!reason && !found.parts.some(({ role }) => role === "test")) addNeeds(found, job);
      continue;
    }
    jobCounts.set(project, count + 1);
    addJob(found, job);
  }

  if (setup) {
    addNeeds(found, setup);
    const steps = setup.parts.filter(({ role }) => role !== "per-job");
    if (found.install.length === 0) {
      found.install.push(...steps.map(commandOf));
      found.parts.push(...steps.map((part) => ({ ...part, role: "install" as const })));
    }
  }
  return found;
}

/** The job that runs the tests in the plainest way comes first, and decides the versions and the install. */
function rank(job: Job): number {
  const isPlain = /^(run-)?(unit-?)?(tests?|build|ci|main|linux|ubuntu)\d*$/i.test(job.id);
  const versions = Math.max(0, ...job.tools.map(({ range }) => (range === "*" ? 0 : range.split("||").length)));
  const isRoot = job.parts.some((part) => part.role === "test" && part.dir === "");
  const checks = new Set(job.parts.filter(isCheck).map(({ role }) => role)).size;
  return (
    (has(job, "test") ? 1000 : has(job, "typecheck", "lint", "format") ? 500 : 0) +
    (isRoot ? 100 : 0) +
    (isPlain ? 50 : 0) -
    (isVariant(job) || named("integration|e2e").test(job.title) ? 75 : 0) +
    (job.parts.some(({ command }) => /^(npm|pnpm|yarn) (run )?test$/.test(command)) ? 20 : 0) +
    checks * 5 +
    Math.min(versions, 4)
  );
}

/** What a job would download from the jobs before it is built in its own view. */
function withDownloads(job: Job, jobs: Job[]): Job {
  if (!job.downloads) return job;
  const before = jobs.filter(({ id, origin }) => job.needs.includes(id) && origin.file === job.origin.file);
  const builds = before.flatMap(({ parts }) => parts.filter(({ role }) => role === "build"));
  const at = job.parts.findIndex(({ role }) => role !== "install");
  if (builds.length === 0 || at < 0 || job.parts.some(({ command }) => /\.whl|\.tar\.gz|\.tgz|dist\//.test(command))) {
    const reason = "needs the files of another job";
    return { ...job, parts: [], unchecked: [{ what: `The job ${job.id}`, reason, origin: job.origin }] };
  }
  return { ...job, parts: job.parts.toSpliced(at, 0, ...builds) };
}

function whyNot(job: Job, found: CiFindings): string | undefined {
  // A file such as `build-release.yml` holds the everyday checks too.
  const file = /([a-z]+)\.ya?ml$/i.exec(job.origin.file.replace(/.*\/\w+[-_].*/, ""))?.[1] ?? "";
  const work = otherWork.find(([pattern]) => pattern.test(`${file} ${job.title}`))?.[1];
  const isEveryday =
    /^(run-)?(unit-?)?(tests?|lint|ci|check)\b(?!.(docs?|links?)\b)/i.test(job.id) && has(job, "test", "lint");
  if (work && !isEveryday) return work;

  const checks = job.parts.filter(isCheck);
  const isFirstOfItsKind = checks.some(
    (part) => !found.parts.some((other) => other.role === part.role && projectOf(other) === projectOf(part)),
  );
  const seen = new Set(found.parts.map(identity));
  if (checks.every((part) => seen.has(identity(part)))) return "repeats other jobs' checks in another setting";
  if (!isFirstOfItsKind && isVariant(job)) return "repeats other jobs' checks in another setting";
  const patches = job.parts.some(({ command }) => /^(sed -i|git (apply|checkout)|patch |rm -r)/m.test(command));
  if (patches && has(job, "test", "typecheck") && found.parts.some(({ role }) => role === "test")) {
    return "changes the sources before it checks them";
  }
  const clash = job.services.find((service) =>
    found.services.some(
      ({ kind, ports }) => kind !== service.kind && ports.some((port) => service.ports.includes(port)),
    ),
  );
  if (clash) return `needs ${clash.kind} on a port that another service has`;
  // A job that only builds is not worth narrowing the versions that the tests allow.
  const narrows = ({ tool, range }: Pin) =>
    found.tools.some((pin) => pin.tool === tool && intersect(pin.range, range) !== pin.range);
  const isMinor = !has(job, "test", "typecheck", "lint", "format");
  const other = pinsOf(job).find((pin) => !fits(pin, found) || (isMinor && narrows(pin)));
  const isNeeded = isFirstOfItsKind && !isMinor;
  return other && !isNeeded ? `needs ${other.tool} ${other.range}` : undefined;
}

/** For each tool, the last version that the job asks for. */
function pinsOf({ tools }: Job): Pin[] {
  const byWeight = [
    ...tools.filter(({ range }) => range === "*").reverse(),
    ...tools.filter(({ range }) => range !== "*"),
  ];
  return [...new Map(byWeight.map((pin) => [pin.tool, pin])).values()];
}

/** Where the tests take the newest release, a job that names one wants an older one. */
function fits({ tool, range }: Pin, found: CiFindings): boolean {
  const chosen = found.tools.find((pin) => pin.tool === tool)?.range;
  return !chosen || range === "*" || (chosen !== "*" && intersect(chosen, range) !== undefined);
}

function addNeeds(found: CiFindings, job: Job): void {
  for (const pin of pinsOf(job)) {
    const chosen = found.tools.find(({ tool }) => tool === pin.tool);
    if (!chosen) found.tools.push({ ...pin });
    else if (fits(pin, found)) chosen.range = intersect(chosen.range, pin.range) ?? chosen.range;
  }
  addFindings(found, { packages: job.packages, services: job.services });
}

function addJob(found: CiFindings, job: Job): void {
  const { id, origin, paths } = job;
  for (const { tool, range } of pinsOf(job).filter((pin) => !fits(pin, found))) {
    found.unchecked.push({
      what: `The job ${id} with ${tool} ${range}`,
      reason: "runs with the tests' version",
      origin,
      paths,
    });
  }
  addNeeds(found, job);
  const isFirst = found.gates.length === 0;
  if (isFirst) {
    // The agent needs the tests' own variables to reach their services.
    const test = job.services.length > 0 ? job.parts.find(({ role }) => role === "test") : undefined;
    found.env.push(...variablesFrom(test?.env ?? job.env, test?.origin ?? origin));
  }

  const parts = job.parts.slice(0, job.parts.findLastIndex(isCheck) + 1);
  const firstCheck = parts.findIndex(isCheck);
  const lastInstall = parts.slice(0, firstCheck).findLastIndex(({ role }) => role === "install");
  const early = parts.slice(0, lastInstall + 1).filter(({ role }) => role !== "per-job");
  const installed = found.parts.filter(({ role }) => role === "install");
  // The first job of a project installs for all. One that installs otherwise does so in its own view, on top of that.
  const isShared = !early.some(
    (part) => part.role === "install" && installed.some((other) => projectOf(other) === projectOf(part)),
  );
  const isDone = (part: Part) =>
    installed.some(
      (other) =>
        identity(other) === identity(part) ||
        (projectOf(other) === projectOf(part) && plainNodeInstall.test(part.command)),
    );

  const name = found.gates.some((gate) => gate.job === id)
    ? `${id} (${origin.file.split("/").at(-1)}:${origin.line})`
    : id;
  const seen = new Set(found.parts.filter(({ role }) => isCheck({ role }) && role !== "build").map(identity));
  for (const part of parts) {
    if (early.includes(part) && isDone(part)) continue;
    if (seen.has(identity(part))) continue;
    if (early.includes(part) && (isShared || addsProgram.test(part.command))) {
      found.install.push({ ...commandOf(part), optional: !isFirst || !has(job, "test") });
      found.parts.push({ ...part, role: "install" });
    } else {
      const kind = (isCheck(part) ? part.role : "prepare") as GateKind;
      found.gates.push({ ...commandOf(part), name: kind, kind, job: name, paths, timeoutMinutes: limitOf(part) });
      found.parts.push({ ...part, role: kind });
    }
  }
}

function commandOf({ command, dir, env, shell, origin }: Part): Install & Omit<Gate, "name"> {
  return { command, dir: dir || undefined, env, shell, origin };
}

/** A worker may be slower than a runner, so CI's limit only ever lengthens a gate's, and to an hour at most. */
function limitOf({ timeoutMinutes = 0 }: Part): number | undefined {
  return timeoutMinutes > 10 ? Math.min(timeoutMinutes, 60) : undefined;
}
