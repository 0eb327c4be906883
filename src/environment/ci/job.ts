import { WORKSPACE_PATH } from "../../sandbox/types.ts";
import { serviceOf, toolOfImage } from "../containers.ts";
import { type Files, isWithin, joinPath } from "../files.ts";
import { type Findings, noFindings, usableVariables } from "../findings.ts";
import type { Omission, Origin } from "../types.ts";
import { readVersionFile } from "../version-files.ts";
import { toRange } from "../versions.ts";
import { misshapen, type Path, type YamlFile } from "../yaml-file.ts";
import { type StandIn, setsUp, standInFor } from "./actions.ts";
import { expand, expandKnown, expandLoosely, holds, type Scope, Unknowable } from "./expressions.ts";
import { type Part, readScript } from "./run-step.ts";
import { compositeSchema, type JobDefinition, type Step, stepSchema, type Workflow } from "./schema.ts";
import { splitScript } from "./shell.ts";
import { isBareTox, ONLY_PRESENT_PYTHONS, splitTox } from "./tox.ts";

const MAX_ACTION_DEPTH = 5;
const MAX_STEPS = 300;

/** A job with one entry of its matrix. */
export interface JobReading extends Pick<Findings, "tools" | "packages" | "services" | "unchecked"> {
  env: Record<string, string>;
  parts: Part[];
  /** Whether it takes files from the jobs before it. */
  downloads: boolean;
}

export interface Place {
  files: Files;
  load(file: string): Promise<YamlFile | Omission>;
  source: YamlFile;
  /** Of the job in its file. */
  path: Path;
}

const brief = (text: string) => {
  const [line = ""] = text.trim().split("\n");
  return line.length > 60 ? `${line.slice(0, 59)}…` : line;
};

/** Such a step only repeats how other jobs ended, and here could never fail. */
function sumsUpJobs({ run = "", env }: Step): boolean {
  if (![run, ...Object.values(env)].some((text) => /\bneeds\.[\w*-]+\.result\b|\btoJSON\( ?needs ?\)/i.test(text)))
    return false;
  const calls = splitScript(expandLoosely(run, {}, "_"))?.flatMap((statement) => statement.calls);
  return calls?.every(({ words: [program = ":"] }) => /^(\[|test|jq|grep|echo|exit|:)$/.test(program)) ?? false;
}

/** Goes through a job as a runner would, and notes what it would do. */
export class JobReader {
  private readonly found = noFindings();
  private readonly parts: Part[] = [];
  private env: Record<string, string> = {};
  /** The folder in the runner's workspace that the repository is checked out to. */
  private checkout: string | undefined;
  private downloads = false;
  private isBlocked = false;
  private stepCount = 0;

  constructor(
    private readonly workflow: Workflow,
    private readonly job: JobDefinition,
    private readonly place: Place,
  ) {}

  async read(given: Scope): Promise<JobReading> {
    const { workflow, job, place } = this;
    this.env = expandKnown(workflow.env, given);
    const scope = { ...given, job: { services: this.readServices({ ...given, env: this.env }) } };
    for (const env of [job.container?.env ?? {}, job.env]) {
      Object.assign(this.env, expandKnown(env, { ...scope, env: this.env }));
    }
    await this.readSteps(job.steps, place.source, [...place.path, "steps"], scope, 0);
    const image = expandLoosely(job.container?.image ?? "", scope);
    this.found.tools.push(...toolOfImage(image, place.source.originOf([...place.path, "container"])));
    return { ...this.found, env: usableVariables(this.env), parts: this.parts, downloads: this.downloads };
  }

  /** Gives the `job.services` context. */
  private readServices(scope: Scope): Record<string, unknown> {
    const entries = Object.entries(this.job.services ?? {}).map(([label, container]) => {
      const origin = this.place.source.originOf([...this.place.path, "services", label]);
      const image = expandLoosely(container.image, scope);
      const ports = container.ports.map((port) => expandLoosely(port, scope).replace(/\/tcp$/, ""));
      const service = serviceOf(image, { ports, hosts: [label], env: expandKnown(container.env, scope) });
      if (service) this.found.services.push({ ...service, origin });
      else if (image) this.found.unchecked.push({ what: `The service ${image}`, reason: "needs Docker", origin });
      const mapped = ports.map((port) => port.split(":")).map((pair) => [pair.at(-1), pair.at(-2) ?? pair.at(-1)]);
      return [label, { ports: Object.fromEntries(mapped) }];
    });
    return Object.fromEntries(entries);
  }

  private async readSteps(steps: unknown[], source: YamlFile, path: Path, outer: Scope, depth: number): Promise<void> {
    for (const [index, value] of steps.entries()) {
      if (this.isBlocked) return;
      const origin = source.originOf([...path, index]);
      if (++this.stepCount > MAX_STEPS) return this.omit("A step", `comes after ${MAX_STEPS} others`, origin, true);
      const { data: step, error } = stepSchema.safeParse(value);
      if (error) {
        this.found.unchecked.push(misshapen("A step", source, [...path, index], error));
        continue;
      }
      const env = { ...this.env, ...(outer.env as object) };
      const own = { ...(outer.env as object), ...expandKnown(step.env, { ...outer, env }) };
      const scope = { ...outer, env: { ...env, ...own } };
      if (step.if && holds(step.if, scope) === false) continue;
      try {
        if (step.uses) await this.readAction(step, step.uses, { scope, own, origin }, depth);
        else if (step.run && !sumsUpJobs(step)) await this.readRun(step, step.run, { scope, own, origin });
      } catch (error) {
        if (!(error instanceof Unknowable)) throw error;
        this.omit(`\`${brief(step.name || step.run || step.uses || "")}\``, error.message, origin);
      }
    }
  }

  private async readAction(step: Step, uses: string, context: StepContext, depth: number): Promise<void> {
    const { scope, own, origin } = context;
    const inputs = expandKnown(step.with, scope);
    if (/^actions\/checkout@/i.test(uses)) {
      const isOther = !/^$|github\.(repository|event)/.test(step.with.repository ?? "");
      const isBase = !/^$|head|github\.(sha|ref)|inputs\./.test(step.with.ref ?? "");
      if (isOther || isBase) return this.omit(`\`${uses.split("@")[0]}\``, "checks out other code", origin, true);
      this.checkout ??= this.inWorkspace(step.with.path ?? "", scope);
    } else if (/^github\/codeql-action\/init@/.test(uses)) {
      // What such a job builds, it builds for the scan.
      this.parts.length = 0;
      this.isBlocked = true;
      this.omit("CodeQL", "runs only on GitHub", origin);
    } else if (/^autofix-ci\/action@/.test(uses)) {
      // Such a job rewrites the code, and checks nothing.
      this.parts.length = 0;
    } else if (/\/download-artifact@/.test(uses)) {
      this.downloads = true;
    } else if (/^[.$]\//.test(uses)) {
      const folder = this.inRepository(uses.slice(2), scope);
      const file = ["action.yaml", "action.yml"].map((name) => joinPath(folder, name)).find(this.place.files.has);
      const source = file === undefined ? undefined : await this.place.load(file);
      if (source && "reason" in source) return void this.found.unchecked.push(source);
      const action = compositeSchema.safeParse(source?.value).data;
      if (!source || !action) return this.omit(`\`${uses}\``, "is not a composite action", origin, setsUp(uses));
      if (depth >= MAX_ACTION_DEPTH) return this.omit(`\`${uses}\``, "is nested too deeply", origin, true);
      const defaults = Object.fromEntries(Object.entries(action.inputs).map(([name, text]) => [name, String(text)]));
      const inner = { ...scope, env: own, inputs: { ...expandKnown(defaults, scope), ...inputs } };
      await this.readSteps(action.runs.steps, source, ["runs", "steps"], inner, depth + 1);
    } else {
      const standIn = standInFor(uses, inputs);
      if (standIn)
        return this.readStandIn(standIn, { ...step, "working-directory": inputs["working-directory"] }, context);
      if (holds(step["continue-on-error"], scope)) return;
      this.omit(`\`${uses.split("@")[0]}\``, "is an action that Kody does not run", origin, setsUp(uses));
    }
  }

  private async readStandIn(standIn: StandIn, step: Step, context: StepContext): Promise<void> {
    const { origin, scope } = context;
    for (const { tool, version, file } of standIn.tools ?? []) {
      const [pin] =
        file && !version ? await readVersionFile(this.place.files, this.inRepository(file, scope), tool) : [];
      this.found.tools.push(pin ?? { tool, range: toRange(tool, version ?? "") ?? `!${version}`, origin });
    }
    this.found.packages.push(...(standIn.packages ?? []).map((name) => ({ name, origin })));
    const { image = "", port, env } = standIn.service ?? {};
    const service = serviceOf(image, { ports: port ? [`${port}:0`] : [], ...(env && { env }) });
    if (service) this.found.services.push({ ...service, origin });
    if (!standIn.run) return;
    // An action starts in the workspace, whatever the job's defaults are.
    const dir = standIn.dir ?? step["working-directory"] ?? this.checkout ?? "";
    await this.readRun({ ...step, env: {}, shell: "bash", "working-directory": dir }, standIn.run, context);
  }

  private async readRun(step: Step, run: string, { scope, own, origin }: StepContext): Promise<void> {
    const defaults = { ...this.workflow.defaults, ...this.job.defaults };
    const shell = expandLoosely(step.shell ?? defaults.shell ?? "", scope);
    if (!/^((ba)?sh\b|$)/.test(shell)) throw new Unknowable(`is written for ${brief(shell)}, not bash`);
    const name = expandLoosely(step.name, scope);
    const dir = this.inRepository(
      step["working-directory"] ?? defaults["working-directory"] ?? this.checkout ?? "",
      scope,
    );
    const text = expand(run, scope);
    const { parts, exported, refused } = await readScript(
      { text, name, dir, env: { ...this.env, ...own }, origin },
      this.place.files,
      this.found,
    );
    Object.assign(this.env, exported);

    const mayFail = holds(step["continue-on-error"], scope) === true;
    const usesSecret = Object.values(step.env).some((value) => /\bsecrets\b(?!\.GITHUB_TOKEN)/i.test(value));
    const limit = Number(expandLoosely(step["timeout-minutes"] ?? this.job["timeout-minutes"] ?? "", scope));
    for (const part of mayFail ? [] : parts) {
      if (usesSecret && part.role !== "install") throw new Unknowable("uses a secret");
      if (part.dir.startsWith("..")) throw new Unknowable("runs outside the repository");
      const env = usableVariables({ ...this.env, ...own });
      const runsAll = part.role === "test" && !env.TOXENV && !env.TOX_ENV && isBareTox(part.command);
      const tox = runsAll ? await splitTox(part.command, part.dir, this.place.files) : undefined;
      if (runsAll) {
        Object.assign(env, ONLY_PRESENT_PYTHONS);
        this.omit("`tox` with any other Python", "is left to CI", origin);
      }
      for (const name of tox?.docs ?? []) this.omit(`\`tox -e ${name}\``, "builds the documentation", origin);
      for (const check of tox?.checks ?? [{}])
        this.parts.push({
          ...part,
          ...check,
          env,
          shell: /^bash$|pipefail/.test(shell) ? "-eo pipefail" : "-e",
          origin,
          timeoutMinutes: limit > 0 ? limit : undefined,
        });
    }
    if (refused && !mayFail) this.omit(`\`${brief(refused.text)}\``, refused.reason, origin, refused.blocks);
  }

  private omit(what: string, reason: string, origin: Origin, blocks = false): void {
    this.isBlocked ||= blocks;
    this.found.unchecked.push({ what, reason: blocks ? `${reason}, so its job stops there` : reason, origin });
  }

  private inWorkspace(path: string, scope: Scope): string {
    const text = expandLoosely(path, scope, "_").trim();
    if (text.startsWith("/") && !isWithin(text, WORKSPACE_PATH)) return "..";
    return joinPath(text.startsWith("/") ? text.slice(WORKSPACE_PATH.length) : text);
  }

  private inRepository(path: string, scope: Scope): string {
    const [full, root] = [this.inWorkspace(path, scope), this.checkout ?? ""];
    return isWithin(full, root) ? joinPath(full.slice(root.length)) : full;
  }
}

interface StepContext {
  scope: Scope;
  /** The variables of the step, and of the steps whose actions it is part of. */
  own: Record<string, string>;
  origin: Origin;
}
