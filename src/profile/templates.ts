import type { RunWhen } from "./types.ts";

const TOKEN = /\{\{\s*([\w.-]{1,200})\s*\}\}/g;

/** The value at a dotted path, through own properties only. A key may itself hold dots, as `repro.testPath` does. */
export function valueAt(view: unknown, path: string): unknown {
  if (typeof view !== "object" || view === null) return undefined;
  for (let end = path.length; end > 0; end = path.lastIndexOf(".", end - 1)) {
    const key = path.slice(0, end);
    if (!Object.hasOwn(view, key)) continue;
    const value: unknown = Reflect.get(view, key);
    const found = end === path.length ? value : valueAt(value, path.slice(end + 1));
    if (found !== undefined) return found;
  }
  return undefined;
}

/** Every path must have one of its values. Both sides are compared as text, so a missing path is `"undefined"`. */
export function matchesRunWhen(runWhen: RunWhen | undefined, view: object): boolean {
  return Object.entries(runWhen ?? {}).every(([path, wanted]) => {
    const value = valueAt(view, path);
    const actual = typeof value === "object" ? JSON.stringify(value) : String(value);
    return [wanted].flat().some((one) => String(one) === actual);
  });
}

/** Fills `{{ dotted.path }}` tokens in one pass, so a token inside a value stays text. Unknown ones become empty. */
export function renderTemplate(template: string, view: object): string {
  return template.replace(TOKEN, (_token, path: string) => show(valueAt(view, path)));
}

export function tokensIn(template: string): string[] {
  return [...new Set(Array.from(template.matchAll(TOKEN), ([, path = ""]) => path))];
}

function show(value: unknown): string {
  if (value === undefined || value === null) return "";
  if (Array.isArray(value)) return value.map(show).join("\n");
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

/** The tokens that need no step, besides `args.<name>`. */
export const standingTokens = [
  "repoOwner",
  "repoName",
  "defaultBranch",
  "systemPromptAppend",
  "toolsUsage",
  "requestBlock",
  "memoryBlock",
] as const;
