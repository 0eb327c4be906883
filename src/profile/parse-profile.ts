import { CronExpressionParser } from "cron-parser";
import { z } from "zod";
import { controlNamed } from "../command/controls.ts";
import { type Input, isTarget, type Target } from "../command/inputs.ts";
import { InvalidFile, parseJsonc } from "../config/jsonc.ts";
import { parseLeniently } from "../config/lenient.ts";
import { canonicalCommand } from "../config/repo-config.ts";
import { toFailure } from "../errors.ts";
import { agentSettings } from "./agent-settings.ts";
import { childrenOf } from "./children.ts";
import { leavesFolder } from "./folders.ts";
import { translateProfile, writtenProfileSchema } from "./original/keys.ts";
import { planSteps } from "./plan.ts";
import type { ProfileFile } from "./schema.ts";
import type { Findings, Profile, ProfileFiles, RunWhen, StepCatalog } from "./types.ts";

/** A folder as a command, made of these steps. Throws an `InvalidFile` that lists all that is wrong. */
export function parseProfile(folder: { name: string; files: ProfileFiles }, catalog: StepCatalog) {
  const source = { file: `${folder.name}/profile.json`, code: "profile" } as const;
  const refusal = checkFolder(folder.name, folder.files);
  if (refusal) throw new InvalidFile(source, [refusal]);

  const name = canonicalCommand(folder.name);
  const files = Object.fromEntries(
    Object.entries(folder.files).map(([path, text]) => [path, text.replace(/^\uFEFF/, "").replaceAll("\r\n", "\n")]),
  );
  const json = parseJsonc(files["profile.json"] ?? "", source);
  const { value: written, ignoredKeys } = parseLeniently(writtenProfileSchema, json, source);

  const problems: string[] = [];
  const asWritten = (key: string) => (written.claudeCode ? key.replace(/^agent\./, "claudeCode.") : key);
  const findings: Findings = {
    problem: (key, message) => problems.push(`${asWritten(key)}: ${message}`),
    ignore: (key) => ignoredKeys.push(asWritten(key)),
  };
  const file = translateProfile(written, findings);
  const schedule = scheduleOf(file, findings);
  const role = roleOf(file, schedule, findings);
  const inputs = inputsOf(file, findings);
  const declared = inputs.map((input) => input.name).filter(isTarget);
  const targets: Target[] = declared.length === 1 ? declared : ["issue", "pr"];
  const plan = planSteps({ file, profile: { role, schedule, targets, files }, catalog, findings });
  checkConditions(written, inputs, findings);
  if (schedule && inputs.some(({ required }) => required)) {
    findings.problem("schedule", "a scheduled run has no arguments; make every input optional");
  }
  const profile: Profile = {
    name,
    describe: file.describe,
    role,
    schedule,
    scheduleWhen: file.scheduleWhen,
    phase: file.phase,
    actionStem: file.actionStem ?? actionStemOf(file.name ?? name),
    targets,
    inputs,
    agent: agentSettings(file, files, findings),
    cliTools: file.cliTools.map(({ install, ...tool }) => ({
      ...tool,
      ...install,
      checkCommand: install.checkCommand ?? `command -v ${tool.name}`,
    })),
    ...plan,
    inputArtifacts: file.input.artifacts,
    outputArtifacts: file.output.artifacts,
    resultSchema: resultSchemaOf(file, findings),
    children: childrenOf(file, name, findings),
    files,
  };
  if (problems.length > 0) throw new InvalidFile(source, problems);
  return { profile, ignoredKeys };
}

function checkFolder(name: string, files: ProfileFiles): string | undefined {
  if (!/^[a-z][a-z0-9-]{0,63}$/i.test(name)) {
    return "the folder's name is the command; use a letter, then up to 63 letters, digits and hyphens";
  }
  // Profiles are looked up by name in plain objects, all of which have a `constructor`.
  if (controlNamed(name.toLowerCase()) || name.toLowerCase() === "constructor") {
    return `"${name}" is a reserved word; rename the folder`;
  }
  if (!Object.hasOwn(files, "profile.json")) return 'it is missing; add it, if only as {"describe": "What this does"}';
  const stray = Object.keys(files).find(leavesFolder);
  return stray && `${stray} is outside the profile's folder`;
}

export function actionStemOf(name: string): string {
  return canonicalCommand(name) === "implement" ? "RUN" : name.toUpperCase().replace(/[^A-Z0-9]+/g, "_");
}

function scheduleOf({ schedule }: ProfileFile, findings: Findings): string | undefined {
  if (!schedule) return undefined;
  const fields = schedule.split(/\s+/);
  try {
    if (fields.length !== 5) throw new Error(`it has ${fields.length} fields`);
    CronExpressionParser.parse(fields.join(" "), { tz: "UTC" }).next();
  } catch (error) {
    findings.problem("schedule", `write five cron fields, such as "0 8 * * MON" (${toFailure(error).message})`);
  }
  return fields.join(" ");
}

function roleOf(file: ProfileFile, schedule: string | undefined, findings: Findings): Profile["role"] {
  const hasChildren = file.children.length > 0;
  const role = file.role ?? (hasChildren ? "container" : schedule ? "watch" : "primitive");
  if (role === "container" && !hasChildren) findings.problem("children", "is empty; list the container's commands");
  if (role !== "container" && hasChildren) findings.problem("children", 'is for containers; set role to "container"');
  if (role === "container" && file.lifecycle) findings.problem("lifecycle", "is not for containers; remove it");
  return role;
}

function inputsOf(file: ProfileFile, findings: Findings): Input[] {
  const written = file.inputs ?? [
    ...(file.lifecycle ? [{ name: "issue", required: true }] : []),
    { name: "request", bindsCommentRest: true },
  ];
  const inputs = written.map(
    (input): Input => ({
      ...input,
      flag: `--${(input.flag ?? input.name).replace(/^-+/, "")}`,
      type: input.type ?? (isTarget(input.name) ? "int" : input.values ? "enum" : "string"),
    }),
  );
  for (const [index, { name, flag, type, values, requiredWhen = {}, bindsCommentRest }] of inputs.entries()) {
    const problem = (key: string, message: string) => findings.problem(`inputs[${index}].${key}`, message);
    const earlier = inputs.slice(0, index);
    if (earlier.some((other) => other.name === name)) problem("name", `"${name}" is taken; rename one of the two`);
    else if (earlier.some((other) => other.flag.toLowerCase() === flag.toLowerCase())) {
      problem("flag", `${flag} is taken; rename one of the two`);
    }
    if (type === "enum" && !values?.length) problem("values", "is empty; list what the enum may be");
    if (bindsCommentRest && type !== "string") problem("bindsCommentRest", 'needs the type "string"');
    for (const other of Object.keys(requiredWhen).filter((key) => !inputs.some((input) => input.name === key))) {
      problem(`requiredWhen.${other}`, "is no input of this profile; name one that is");
    }
  }
  return inputs;
}

function resultSchemaOf({ outputContract: { schema } }: ProfileFile, findings: Findings): Record<string, unknown> {
  if (!schema) {
    const summary = { type: "string", description: "Your answer, or what you did and why, in Markdown." };
    const blocked = { type: "boolean", description: "True if you could not do it; the summary says why." };
    return { type: "object", properties: { summary, blocked }, required: ["summary"] };
  }
  const result = structuredClone({ type: "object", ...schema });
  try {
    if (result.type !== "object") throw new Error('its type must be "object"');
    z.fromJSONSchema({ ...result, type: "object" });
  } catch (error) {
    findings.problem("outputContract.schema", `is not a JSON Schema that Kody can use: ${toFailure(error).message}`);
  }
  return result;
}

const roots = ["args", "config", "data", "output", "skipAgent"];

/** A path that leads nowhere is always `undefined`, so a slip in one would silently skip a step, or never skip it. */
function checkConditions(file: ProfileFile, inputs: Input[], findings: Findings): void {
  function check(key: string, condition: RunWhen | undefined, allowed: string[]): void {
    for (const path of Object.keys(condition ?? {})) {
      const [root = "", name = ""] = path.split(".");
      if (!allowed.includes(root)) {
        findings.problem(`${key}.${path}`, `leads nowhere; start the path with one of ${allowed.join(", ")}`);
      } else if (root === "args" && !isTarget(name) && !inputs.some((input) => input.name === name)) {
        findings.problem(`${key}.${path}`, "is no input of this profile; name one that is");
      }
    }
  }

  const { preflight = [], postflight = [] } = file.scripts;
  const lists = { "scripts.preflight": preflight, "scripts.postflight": postflight, children: file.children };
  for (const [key, entries] of Object.entries(lists)) {
    for (const [index, { runWhen }] of entries.entries()) check(`${key}[${index}].runWhen`, runWhen, roots);
  }
  check("scheduleWhen", file.scheduleWhen, ["config"]);
}
