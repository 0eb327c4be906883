import { posix } from "node:path";
import type { Files } from "../files.ts";
import type { Omission, Origin } from "../types.ts";
import { intersect, union } from "../versions.ts";
import { misshapen, readYaml, type YamlFile } from "../yaml-file.ts";
import { expandValue, holds, type Scope } from "./expressions.ts";
import { JobReader, type JobReading } from "./job.ts";
import { matrixEntries } from "./matrix.ts";
import { type JobDefinition, jobSchema, type Workflow, workflowSchema } from "./schema.ts";

export const COPILOT_SETUP = /^\.github\/workflows\/copilot-setup-steps\.ya?ml$/;
const workflowFile = /^\.github\/workflows\/[^/]+\.ya?ml$/;

/** GitHub's own limit for nested workflows is ten. */
const MAX_DEPTH = 10;
/** Matrix entries that are read in one repository, since reading holds up the worker. */
const MAX_READINGS = 2000;
const MAX_ENTRIES_PER_JOB = 32;

/** Entries that try the project against the oldest or the coming, or under a slow instrument. */
const unusualEntry =
  /[amtu]b?san\b|sanitize|valgrind|lowest|low-deps|minim|oldest|canary|nightly|pypy|graalpy|jruby|truffleruby|"3\.\d+t"|"(next|main|master|dev|head)"|node[\w-]{0,30}":"(latest|current|node)"|experimental":true/i;

const isPlainEntry = ({ matrix }: Scope) => /:"(standard|default|normal|plain|unit)"/i.test(JSON.stringify(matrix));

/** Where an entry's commands name its version, one that workers tend to have, or can surely get, is preferred. */
const settled: Record<string, string> = {
  node: "20 || 22",
  python: "3.11 || 3.12",
  java: "17 || 21",
  ruby: "3.3",
  php: "8.2",
  rust: ">=1.85",
};

export interface Job extends JobReading {
  id: string;
  /** Its id and its name, which say what it is for. */
  title: string;
  origin: Origin;
  needs: string[];
  paths: string[] | undefined;
}

interface Caller {
  inputs: Record<string, unknown>;
  paths: string[] | undefined;
  depth: number;
}

/** The jobs that run on a pull request, each with the entry of its matrix that checks the most on Linux. */
export async function readJobs(files: Files): Promise<{ jobs: Job[]; unchecked: Omission[] }> {
  const sources = new Map<string, Promise<YamlFile | Omission>>();
  const load = (file: string) => sources.get(file) ?? (sources.set(file, readYaml(files, file)).get(file) as never);
  const jobs: Job[] = [];
  const unchecked: Omission[] = [];
  let readings = 0;

  async function open(file: string): Promise<{ source: YamlFile; workflow: Workflow }[]> {
    const source = await load(file);
    if ("reason" in source) unchecked.push(source);
    // A file that is all comments is how people turn a workflow off.
    if ("reason" in source || source.value === null) return [];
    const { data: workflow, error } = workflowSchema.safeParse(source.value);
    if (error) unchecked.push(misshapen(file, source, [], error));
    return workflow ? [{ source, workflow }] : [];
  }

  async function readWorkflow(source: YamlFile, workflow: Workflow, caller: Caller): Promise<void> {
    const { paths, depth } = caller;
    const inputs = { ...workflow.on.workflow_call?.inputs, ...caller.inputs };
    for (const [id, value] of Object.entries(workflow.jobs)) {
      const path = ["jobs", id];
      const origin = source.originOf(path);
      const omit = (reason: string) => unchecked.push({ what: `The job ${id}`, reason, origin, paths });
      const { data: job, error } = jobSchema.safeParse(value);
      if (error) unchecked.push({ ...misshapen(`The job ${id}`, source, path, error), paths });
      if (!job || (job.if && holds(job.if, { inputs }) === false)) continue;

      const scopes = matrixEntries(expandValue(job.strategy.matrix, { inputs }))
        .map((matrix) => ({ inputs, matrix }))
        .filter((scope) => holds(job["continue-on-error"], scope) !== true);
      const onLinux = scopes.filter((scope) => runsOnLinux(job, scope));
      const ordinary = onLinux.filter(({ matrix }) => !unusualEntry.test(JSON.stringify(matrix)));
      const tried = fromTheMiddle(ordinary.length > 0 ? ordinary : onLinux)
        .sort((a, b) => Number(isPlainEntry(b)) - Number(isPlainEntry(a)))
        .slice(0, MAX_ENTRIES_PER_JOB);
      const [middle] = tried;
      if (scopes.length === 0) continue;
      if (!middle) omit("does not run on Linux");
      else if (readings > MAX_READINGS) omit("is past the most that Kody reads of one repository's workflows");
      else if (job.uses && !/^[.$]\//.test(job.uses)) omit("calls a workflow in another repository");
      else if (job.uses && depth >= MAX_DEPTH) omit("is nested too deeply");
      else if (job.uses) {
        readings++;
        const given = expandValue(job.with ?? {}, middle) as Caller["inputs"];
        for (const called of await open(posix.normalize(job.uses.slice(2)))) {
          await readWorkflow(called.source, called.workflow, { inputs: given, paths, depth: depth + 1 });
        }
      } else {
        const entries: JobReading[] = [];
        for (const scope of tried) {
          entries.push(await new JobReader(workflow, job, { files, load, source, path }).read(scope));
        }
        readings += entries.length;
        const chosen = chooseEntry(entries);
        const title = `${id} ${job.name.replace(/\$\{\{.*?\}\}/g, "")}`;
        const odd = entries[0]?.tools.find(isUnusual);
        if (scopes.length > 1) {
          chosen?.unchecked.push({
            what: `The rest of the matrix of ${id}`,
            reason: `is left to CI: Kody runs one of its ${scopes.length} entries`,
            origin,
          });
        }
        if (chosen) jobs.push({ ...chosen, id, title, origin, needs: job.needs, paths });
        else omit(`needs ${odd?.tool} ${odd?.range.slice(1)}`);
      }
    }
  }

  const all = (await Promise.all(files.paths.filter((path) => workflowFile.test(path)).map(open))).flat();
  const isSetup = ({ source }: { source: YamlFile }) => COPILOT_SETUP.test(source.originOf([]).file);
  const checking = all.filter((each) => !isSetup(each));
  const onPulls = checking.filter(({ workflow }) => pullTrigger(workflow));
  // Some projects check only what has been merged.
  const chosen = onPulls.length > 0 ? onPulls : checking.filter(({ workflow }) => workflow.on.push?.branches);
  for (const { source, workflow } of [...chosen, ...all.filter(isSetup)]) {
    await readWorkflow(source, workflow, { inputs: {}, paths: pathsOf(pullTrigger(workflow)), depth: 0 });
  }
  return { jobs, unchecked };
}

function pullTrigger({ on }: Workflow): Workflow["on"][string] | undefined {
  const { pull_request: pull, push } = on;
  if (pull && (pull.types ?? ["opened"]).some((type) => /^(opened|synchronize)$/.test(type))) return pull;
  const onEveryBranch = push?.branches
    ? push.branches.some((name) => /^\*+$/.test(name))
    : push?.["branches-ignore"] || !push?.tags;
  return push && onEveryBranch ? push : on.merge_group;
}

function pathsOf(trigger: Workflow["on"][string] | undefined): string[] | undefined {
  const ignored = trigger?.["paths-ignore"];
  const globs = trigger?.paths ?? (ignored && ["**", ...ignored.map((glob) => `!${glob}`.replace(/^!!/, ""))]);
  // To GitHub, `**.md` matches in every folder.
  return globs?.map((glob) => glob.replace(/\*\*(?=[^/*])/g, "**/*"));
}

function runsOnLinux(job: JobDefinition, scope: Scope): boolean {
  return !/windows|macos|\bwin\b|osx|-arm|arm64|aarch64|s390|ppc/i.test(
    JSON.stringify(expandValue(job["runs-on"], scope)),
  );
}

/** A matrix's ends hold its oldest and its least settled versions. */
function fromTheMiddle<Item>(items: Item[]): Item[] {
  const distance = (index: number) => Math.abs(index - items.length / 2 + 0.25);
  return [...items.entries()].sort(([a], [b]) => distance(a) - distance(b)).map(([, item]) => item);
}

/** A range that starts with `!` is a version that Kody does not install, such as PyPy or a nightly. */
const isUnusual = ({ range }: { range: string }) => range.startsWith("!");

/** Entries that differ only in their tools' versions count as one that takes any of those, so the worker's may serve. */
function chooseEntry(entries: JobReading[]): JobReading | undefined {
  const groups = new Map<string, JobReading[]>();
  for (const entry of entries.filter(({ tools }) => !tools.some(isUnusual))) {
    const key = JSON.stringify([entry.parts, entry.tools.map(({ tool }) => tool)]);
    groups.set(key, [...(groups.get(key) ?? []), entry]);
  }
  // What most entries run, but for its numbers, is the everyday check: `tox -e py38` and `py39`, not `py38-freeze`.
  const shapeOf = ({ parts }: JobReading) => parts.map(({ command }) => command.replace(/[\d.]+/g, "")).join();
  const shapes = entries.map(shapeOf);
  const worth = ([first, ...rest]: JobReading[]) => {
    const own = first && shapeOf(first);
    const alike = shapes.filter((shape) => shape === own).length;
    const roles = new Set(first?.parts.map(({ role }) => role));
    const checks = ["test", "test", "typecheck", "lint", "format"].filter((role) => roles.has(role as never));
    const isSettled = [first, ...rest].some((entry) =>
      entry?.tools.every(({ tool, range }) => !/^\d+\.\d+\.\d+$/.test(range) && intersect(range, settled[tool] ?? "*")),
    );
    return (
      checks.length * 1000 + (alike + rest.length) / 2 + (isSettled ? 2.5 : 0) - (first?.unchecked.length ?? 0) * 100
    );
  };
  const [group = []] = [...groups.values()].sort((a, b) => worth(b) - worth(a));
  const [first] = group;
  const anyOf = (index: number) => union(group.flatMap(({ tools }) => tools[index]?.range ?? []).sort(byVersion));
  return first && { ...first, tools: first.tools.map((pin, index) => ({ ...pin, range: anyOf(index) })) };
}

const byVersion = (a: string, b: string) => a.localeCompare(b, "en", { numeric: true });
