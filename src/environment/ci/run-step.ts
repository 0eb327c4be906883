import { parseManifest } from "../conventions/node.ts";
import { type Files, joinPath } from "../files.ts";
import { addFindings, type Findings } from "../findings.ts";
import { justCommands, makeCommands } from "../recipes.ts";
import type { Command, GateKind, Origin } from "../types.ts";
import { kindOfText, type Purpose, plainCall, purposeOf, toolsOf } from "./calls.ts";
import { joinStatements, type Statement, splitScript, withValues } from "./shell.ts";
import { adapt, provide, pythonAskedOfUv, pythonsOfTarget, replaceInstaller } from "./system.ts";

/** A step, or the part of one that installs or the part that checks. */
export interface Part extends Command {
  dir: string;
  origin: Origin;
  role: GateKind | "install" | "per-job";
  /** The toolchains that it calls by name. */
  languages: string[];
  timeoutMinutes?: number | undefined;
}

export interface Script {
  text: string;
  /** The step's name, which tells what an unknown command is for. */
  name: string;
  dir: string;
  env: Record<string, string>;
  origin: Origin;
}

export interface ScriptReading {
  parts: Pick<Part, "command" | "dir" | "role" | "languages">[];
  /** What it writes to `$GITHUB_ENV` in so many words. */
  exported: Record<string, string>;
  /** The first statement that cannot run here. The script is read up to it. */
  refused?: { text: string; reason: string; blocks?: boolean | undefined };
}

type Read = Statement & Purpose & { languages: string[] };

/** Of the calls in a statement or a step, the one whose role comes first here decides. */
const precedence = "refused test typecheck lint format check build install per-job unknown report prepare state noise";
const weightiest = <Item extends { role: string }>(items: Item[]) =>
  precedence
    .split(" ")
    .flatMap((role) => items.find((item) => item.role === role) ?? [])
    .at(0);

const namesInstall = /\b(install(ing)?|dependencies|deps|bootstrap)\b/i;
const namesPreparation =
  /^\W*(set ?up|prepare|generate|create|copy|configure|init\w*|start|wait|migrate|seed|enable|remove|add|update|upgrade|use|get|fetch|download)\b/i;
const namesOutput = /^\W*(list|show|print|dump|display|debug|log|output|info)\b/i;
const literalExport = /^echo ["']?(\w+)=([^$`"'\\\n]*)["']? *>> *"?\$\{?GITHUB_ENV\}?"?$/;

/** Sorts a step's script into what Kody provides, what installs and what checks. Needs are added to `found`. */
export async function readScript(script: Script, files: Files, found: Findings): Promise<ScriptReading> {
  const reading: ScriptReading = { parts: [], exported: {} };
  const statements = splitScript(script.text.replaceAll("\r\n", "\n"));
  if (!statements) return { ...reading, refused: { text: script.text, reason: "is not valid bash" } };

  let { dir } = script;
  const kept: Read[] = [];
  for (const statement of statements) {
    const [, name, value = ""] = literalExport.exec(statement.text) ?? [];
    const filled = withValues(statement.text, script.env);
    const [, folder] = /^cd ["']?([\w.@][\w.@/-]*)["']?$/.exec(filled) ?? [];
    if (name) reading.exported[name] = value;
    else if (folder && kept.length === 0 && !statements.some(({ text }) => /^cd (-|\.\.)/.test(text))) {
      dir = joinPath(dir, folder);
    } else {
      const read = await readStatement(statement, { ...script, dir }, files, found);
      if (read.role === "refused") reading.refused ??= read;
      if (read.role === "refused" && read.blocks) break;
      if (!["refused", "report", "noise"].includes(read.role)) kept.push(read);
    }
  }

  const firstOther = kept.findIndex(({ role }) => !["install", "state", "prepare"].includes(role));
  const leading = kept.slice(0, firstOther < 0 ? undefined : firstOther);
  const last = leading.findLastIndex(({ role }) => role === "install");
  const installing = leading.slice(0, last >= 0 && firstOther < 0 ? undefined : last + 1);
  const rest = [...installing.filter(({ role }) => role === "state"), ...kept.slice(installing.length)];
  for (const part of [installing, rest]) {
    const { role = "state" } = weightiest(part) ?? {};
    if (role === "state") continue;
    const languages = [...new Set(part.flatMap((statement) => statement.languages))];
    reading.parts.push({ command: joinStatements(part), dir, role: role as Part["role"], languages });
  }
  return reading;
}

async function readStatement(original: Statement, script: Script, files: Files, found: Findings): Promise<Read> {
  const replaced = replaceInstaller(original.text);
  const { calls } = (replaced !== original.text && splitScript(replaced)?.[0]) || original;
  const { dir, origin } = script;
  const hasGradleWrapper = files.has(joinPath(dir, "gradle/wrapper/gradle-wrapper.jar"));
  let text = replaced;
  const purposes: Purpose[] = [];
  const languages: string[] = [];
  // From the end, so that a replacement does not move the calls that are still to come.
  for (const { words, start, end } of calls.toReversed()) {
    const provided = await provide(words, { files, dir, origin });
    const python = pythonAskedOfUv(text.slice(start, end), script.env);
    if (python && found.tools.some(({ range, isAskedOfUv }) => isAskedOfUv && range !== python))
      purposes.unshift({ role: "refused", reason: "needs a second Python" });
    else if (python) found.tools.push({ tool: "python", range: python, origin, isAskedOfUv: true });
    const call = provided ? ":" : adapt(text.slice(start, end), { hasGradleWrapper });
    const meant = withValues(call, script.env);
    const adapted = meant === text.slice(start, end) ? words : (splitScript(meant)?.[0]?.calls[0]?.words ?? words);
    text = text.slice(0, start) + call + text.slice(end);
    const tools = toolsOf(adapted);
    addFindings(found, provided ?? { tools: tools.map((tool) => ({ tool, range: "*", origin })) });
    languages.push(...tools.slice(0, 1).filter((tool) => !/^(make|just|ninja)$/.test(tool)));
    const recipe = await recipeOf(adapted, dir, files);
    const purpose = recipe
      ? purposeOfTargets(purposeOf(adapted), recipe)
      : await purposeWithScripts(adapted, dir, files);
    purposes.unshift(purpose);
    for (const [index, range] of (recipe ? pythonsOfTarget(adapted, recipe) : []).entries()) {
      found.tools.push({ tool: `python${range}`, range: "*", origin });
      if (index === 0 && purpose.role === "test") found.tools.push({ tool: "python", range, origin });
    }
  }
  let purpose = weightiest(purposes) ?? { role: "unknown" };
  if (purpose.role === "noise" && writesFile(text)) purpose = { role: "prepare" };
  if (purpose.role === "unknown") purpose = { role: guessRole(text, script.name) };
  const variable = /\$\{?(GITHUB_(BASE_REF|HEAD_REF|EVENT_PATH|TOKEN))\b/.exec(text)?.[1];
  if (variable && purpose.role !== "noise") {
    purpose = { role: "refused", reason: `needs \`$${variable}\`, which only GitHub knows` };
  }
  return { ...original, ...purpose, languages, ...(purpose.role !== "refused" && { text }) };
}

function writesFile(statement: string): boolean {
  return (
    /(?<![0-9])>(?!&| *\/dev\/null)|\btee\b/.test(statement) &&
    !/GITHUB_(OUTPUT|STEP_SUMMARY)|::set-output/.test(statement)
  );
}

function guessRole(statement: string, stepName: string): Purpose["role"] & (GateKind | "install" | "noise") {
  if (/GITHUB_(OUTPUT|STEP_SUMMARY)|::set-output/.test(statement) || namesOutput.test(stepName)) return "noise";
  if (/GITHUB_(ENV|PATH)/.test(statement)) return "prepare";
  const kind = kindOfText(stepName);
  if (namesInstall.test(stepName) && (!kind || /^\W*install\b(?!.*\band\b)/i.test(stepName))) return "install";
  const target = /^(?:make|just) (\S+)$/.exec(statement)?.[1] ?? "";
  if (namesPreparation.test(target) && !kindOfText(target)) return "prepare";
  if (namesPreparation.test(stepName) || /\b(migrate|generate|codegen|db:\w+)\b|&$/.test(statement)) return "prepare";
  return kind ?? (/^make( -\S+)*$/.test(statement) ? "build" : "check");
}

/** Undefined for any other program than make and just, and empty where their files do not tell. */
async function recipeOf([program, ...words]: string[], dir: string, files: Files): Promise<string[] | undefined> {
  const read = program === "make" ? makeCommands : program === "just" ? justCommands : undefined;
  return read && ((await read(files, dir, words)) ?? []);
}

/** A target's name may say nothing, or hide the tests, as in `make setup ci`. */
function purposeOfTargets(byName: Purpose, commands: string[]): Purpose {
  const calls = commands.flatMap((command) => splitScript(command) ?? []).flatMap(({ calls }) => calls);
  const decisive = weightiest(calls.map(({ words }) => purposeOf(words)).filter(({ role }) => role !== "refused"));
  if (decisive?.role === "test" && byName.role !== "refused") return decisive;
  return byName.role === "unknown" && decisive && /^(test|typecheck|lint|format)$/.test(decisive.role)
    ? decisive
    : byName;
}

/** A package's script is judged by its name, and by its text where that has what cannot run or the name says nothing. */
async function purposeWithScripts(call: string[], dir: string, files: Files): Promise<Purpose> {
  const purpose = purposeOf(call);
  const [, name] = /^(?:npm|pnpm|yarn|bun) (?:run(?:-script)? )?([\w:.-]+)/.exec(plainCall(call)) ?? [];
  if (!name || purpose.role === "install") return purpose;
  const { scripts } = parseManifest(await files.read(joinPath(dir, "package.json")));
  const body = Object.hasOwn(scripts, name) ? (splitScript(scripts[name] ?? "") ?? []) : [];
  const inner = body.flatMap(({ calls }) => calls.map(({ words }) => purposeOf(words)));
  const decisive = weightiest(inner);
  if (decisive?.role === "refused") return { ...decisive, blocks: false };
  const isCheck = decisive && /^(test|typecheck|lint|format|build)$/.test(decisive.role);
  return isCheck && (purpose.role === "unknown" || decisive.role === "test") ? decisive : purpose;
}
