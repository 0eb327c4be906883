import { parseJsonc } from "./jsonc.ts";
import { isRecord, knownPart, parseLeniently } from "./lenient.ts";
import { canonicalCommand, type RepoConfig, repoConfigFile, repoConfigSchema } from "./repo-config.ts";

/** The owner's repository that shares a config and profiles with the others, and the folder that holds them. */
export const SHARED_REPO = ".github";
export const SHARED_FOLDER = ".kody/shared";

/**
 * All that a shared config may set. Whoever can write to one repository must not gain another's secrets, so a key is
 * listed only if it reaches nothing that runs with secrets, the install included, and opens no access, path or host.
 */
const SHAREABLE = [
  ...["agent", "budgets", "issueContext", "approvePlan", "autoFix", "ci", "classify"],
  ...["gates", "quality", "testRequirements", "services"],
  ...["aliases", "defaultImplementation", "defaultPrImplementation", "onPullRequest"],
  ...["access.allowedAssociations", "git.signOff", "git.branchPrefix"],
];

const olderNames = new Map([
  ["perExecutable", "perImplementation"],
  ["perExecutableReasoningEffort", "perImplementationReasoningEffort"],
  ["defaultExecutable", "defaultImplementation"],
  ["defaultAgentAction", "defaultImplementation"],
  ["defaultPrExecutable", "defaultPrImplementation"],
  ["defaultPrAgentAction", "defaultPrImplementation"],
]);

/** One value that a config file sets. `key` is its path with dots, as the docs spell it. */
export interface Setting {
  key: string;
  path: string[];
  /** As it is parsed. Undefined for an empty text that stands for none. */
  value: unknown;
  file: string;
}

/** Each value that a file sets. It throws `InvalidFile` if the file, taken alone, is not a config. */
export function readSettingsIn(text: string | undefined, file = repoConfigFile) {
  const source = { file, code: "config" } as const;
  const json = parseJsonc(text ?? "", source);
  const { value: config, ignoredKeys } = parseLeniently(repoConfigSchema, json, source);
  const found = new Map<string, Setting>();
  for (const path of pathsIn(knownPart(repoConfigSchema, json), []).map(canonical)) {
    const key = path.join(".");
    found.set(key, { key, path, value: path.reduce(partOf, config), file });
  }
  return { config, ignoredKeys, settings: [...found.values()] };
}

const partOf = (value: unknown, key: string) => (isRecord(value) && Object.hasOwn(value, key) ? value[key] : undefined);

function pathsIn(value: unknown, path: string[]): string[][] {
  if (!isRecord(value) || path.join(".") === "classify.labelMap") return [path];
  return Object.entries(value).flatMap(([key, inner]) => pathsIn(inner, [...path, key]));
}

/** A path as it is written, turned into the one at which the parsed config has that value. */
function canonical([first = "", second, third]: string[]): string[] {
  if (second === undefined) return [olderNames.get(first) ?? first];
  if (first === "aliases") return [first, second.trim().toLowerCase()];
  return third === undefined ? [first, second] : [first, olderNames.get(second) ?? second, canonicalCommand(third)];
}

export function isShareable({ key, value }: Setting): boolean {
  if (key === "access.approveOutsideWork") return value === true;
  return SHAREABLE.some((allowed) => key === allowed || key.startsWith(`${allowed}.`));
}

/** The repository's own values, over the shared ones. A list counts as one value. */
export function mergeSettings(shared: Setting[], own: { config: RepoConfig; settings: Setting[] }) {
  const taken = new Set(own.settings.map(({ key }) => key.toLowerCase()));
  const inherited = shared.filter(({ key, path, value }) => {
    // A repository that lists its gates has said all that checks it.
    const isReplaced = taken.has(key.toLowerCase()) || (path[0] === "quality" && taken.has("gates"));
    return value !== undefined && !isReplaced;
  });
  const config = structuredClone(own.config);
  for (const { path, value } of inherited) {
    const parent = path.slice(0, -1).reduce(partOf, config);
    if (isRecord(parent)) parent[path.at(-1) ?? ""] = value;
  }
  if (inherited.length > 0) config.sharedFrom = Object.fromEntries(inherited.map(({ key, file }) => [key, file]));
  return { config, settings: [...own.settings, ...inherited] };
}
