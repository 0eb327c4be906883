import { type Files, joinPath } from "./files.ts";

/** What `make`, `just` and `tox` run, as far as their files tell without being run. */

const MAX_LINES = 200;
const MAX_DEPTH = 10;
/** These files may be the agent's own, and are read on the host. */
export const MAX_RECIPE_LENGTH = 100_000;
const MAX_SUBSTITUTIONS = 1000;
const MAX_TARGETS_OF_A_RULE = 50;

/** Makefiles whose rules may come from elsewhere, or whose lines do not run one by one. */
const unreadable = /^(-?s?include |\$\((eval|call|foreach) |\.ONESHELL)/m;
const variable = /\$(?:\((\w+)\)|\{(\w+)\})/g;

/** By target: what it needs first, and its own lines. */
type Rules = Map<string, { needs: string[]; recipe: string[] }>;

/** The lines that these goals run, with those of what they need first. No target runs twice. */
function linesOf(rules: Rules, goals: string[]): string[] {
  const done = new Set<string>();
  const visit = (target: string, depth: number): string[] => {
    const found = done.has(target) || depth > MAX_DEPTH ? undefined : rules.get(target);
    done.add(target);
    return found ? [...found.needs.flatMap((need) => visit(need, depth + 1)), ...found.recipe] : [];
  };
  return goals.flatMap((goal) => visit(goal, 0));
}

/** The commands of `make WORDS`, with those of the prerequisites first. Undefined if the Makefile does not tell them all. */
export async function makeCommands(files: Files, dir: string, words: string[]): Promise<string[] | undefined> {
  const file = ["GNUmakefile", "makefile", "Makefile"].map((name) => joinPath(dir, name)).find(files.has);
  if (!file || words.some((word) => /^-(?!(s|k|j\d*|-silent)$)/.test(word))) return undefined;
  const text = (await files.read(file)).replaceAll("\r\n", "\n").replace(/\\\n[ \t]*/g, " ");
  if (text.length > MAX_RECIPE_LENGTH || unreadable.test(text)) return undefined;

  const assigned = [
    ...text.matchAll(/^(?:export )?([\w.]+)[ \t]*[:?]{0,2}=[ \t]*(.*)$/gm),
    ...words.flatMap((word) => [...word.matchAll(/^(\w+)=(.*)$/g)]),
  ];
  const values = new Map([["MAKE", "make"], ...assigned.map(([, name = "", value = ""]) => [name, value] as const)]);
  let substitutions = 0;
  const fill = (line: string, depth = 0): string =>
    line.replace(variable, (whole, inParentheses, inBraces) => {
      const value = values.get(inParentheses ?? inBraces);
      const isTooMuch = depth > MAX_DEPTH || (value ?? "").length > 1000 || ++substitutions > MAX_SUBSTITUTIONS;
      return value === undefined || isTooMuch ? whole : fill(value, depth + 1);
    });

  const rules: Rules = new Map();
  // A recipe goes on past comments and conditions. Both sides of a condition are taken to run.
  const rule = /^([^\s#:=][^#:=\n]*)::?(?![=:])([^#\n]*).*((?:\n(?:\t.*|#.*|(?:ifn?eq|ifn?def|else|endif)\b.*|$))*)/gm;
  for (const [, targets = "", rest = "", body = ""] of text.matchAll(rule)) {
    const [needs = "", ...inline] = rest.split(";");
    const recipe = [inline.join(";"), ...body.split("\n").filter((line) => line.startsWith("\t"))]
      .map((line) => line.trim().replace(/^[@+]+ */, ""))
      .filter(Boolean);
    // With an `=`, the line sets a variable for its targets.
    const prerequisites = needs.includes("=") ? [] : fill(needs).split(/[\s|]+/, MAX_LINES);
    for (const target of fill(targets).trim().split(/\s+/, MAX_TARGETS_OF_A_RULE)) {
      const known = rules.get(target) ?? { needs: [], recipe: [] };
      known.needs.push(...prerequisites);
      known.recipe.push(...recipe.slice(0, MAX_LINES + 1));
      rules.set(target, known);
    }
  }

  const named = words.filter((word) => !/^-|=/.test(word));
  const usual = values.get(".DEFAULT_GOAL") ?? [...rules.keys()].find((name) => !/^\.|%/.test(name)) ?? "";
  const goals = named.length > 0 ? named : [usual.trim()];
  const commands = linesOf(rules, goals);
  const isKnown = goals.every((goal) => rules.has(goal)) && commands.length <= MAX_LINES;
  return isKnown ? commands.map((line) => fill(line).trim()) : undefined;
}

/** The lines of `just WORDS`, with those of the dependencies first, and without what just fills in. */
export async function justCommands(files: Files, dir: string, words: string[]): Promise<string[] | undefined> {
  const file = ["justfile", "Justfile", ".justfile"].map((name) => joinPath(dir, name)).find(files.has);
  const text = file ? (await files.read(file)).replaceAll("\r\n", "\n") : "";
  if (text.length > MAX_RECIPE_LENGTH) return undefined;
  const rules: Rules = new Map();
  const recipe = /^@?([\w-]+)(?: .{0,500})?:(?!=)([^#\n]*).*((?:\n(?:[ \t].*|$))*)/gm;
  for (const [, name = "", needs = "", body = ""] of text.replace(/ #.*|^.*:=.*/gm, "").matchAll(recipe)) {
    const lines = body.split("\n", MAX_LINES).map((line) => line.replace(/^\s*[@-]+|\{\{.{0,500}?\}\} ?/g, "").trim());
    rules.set(name, { needs: needs.match(/[\w-]+/g) ?? [], recipe: lines.filter(Boolean) });
  }
  const [goal = "", ...others] = words.filter((word) => !/^-|=/.test(word));
  return rules.has(goal) ? linesOf(rules, [goal, ...others]).slice(0, MAX_LINES) : undefined;
}

/**
 * The commands that `tox WORDS` runs in an environment: its own section's, or else the common ones. A command for some
 * factors alone counts unless the one environment that is named lacks them.
 */
export async function toxCommands(files: Files, dir: string, words: string[]): Promise<string[] | undefined> {
  const [ini = "", ...tomls] = await Promise.all(
    ["tox.ini", "tox.toml", "pyproject.toml"].map((name) => files.read(joinPath(dir, name))),
  );
  const name = /(?:^| )-e ?([\w.-]+)(?: |$)/.exec(words.join(" "))?.[1];
  const text = [ini, ...tomls].find((each) => /^\[(testenv|(tool\.tox\.)?env_run_base)\]/m.test(each)) ?? "";
  if (text.length > MAX_RECIPE_LENGTH) return undefined;
  const sections = text.replaceAll("\r\n", "\n").split(/^(?=\[[^[\n]+\][ \t]*$)/m);
  const setting = (key: string) => {
    const heads = [`[testenv:${name}]`, `env.${name}]`, "[testenv]", "env_run_base]"];
    const own = heads.flatMap((head) => sections.filter((each) => each.split("\n")[0]?.trim().endsWith(head)));
    const pattern = new RegExp(String.raw`^${key}[ \t]*=(.*(?:\n(?:[ \t\]#].*|$))*)`, "m");
    return own.map((section) => pattern.exec(section)?.[1]).find((value) => value !== undefined);
  };
  const commands = setting("commands");
  if (commands === undefined || /\{\[|replace *= *"ref"/.test(commands)) return undefined;
  const all = `${commands}\n${setting("commands_post") ?? ""}`;
  // In TOML, each command is a list of words.
  if (/^\s*\[/.test(commands)) {
    return all
      .replace(/^[ \t]*#.*/gm, "")
      .split(/\][,\s]*\[/)
      .map((list) => [...list.matchAll(/"([^"]*)"/g)].map(([, word]) => word).join(" "));
  }
  const factors = name?.split("-");
  return all
    .replace(/\\\n\s*/g, " ")
    .split("\n")
    .flatMap((line) => {
      const [, condition, command = ""] = /^\s*(?:([\w!,.-]+): )?\s*(.*)$/.exec(line) ?? [];
      const holds = (factor: string) => factors?.includes(factor.replace("!", "")) !== factor.startsWith("!");
      const applies = !condition || !factors || condition.split(",").some((all) => all.split("-").every(holds));
      return applies && command && !command.startsWith("#") ? [command] : [];
    });
}
