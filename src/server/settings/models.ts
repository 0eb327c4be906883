import { z } from "zod";
import type { Environment } from "../../config/environment.ts";
import type { Settings } from "../../config/settings.ts";
import { webUrl } from "../../config/variables.ts";
import {
  type ModelSpec,
  presetFor,
  providerAliases,
  providerName,
  providerPresets,
  providerVariables,
} from "../../models/providers.ts";
import { type Edit, refuseField } from "./edit.ts";
import { ModelProblem, parseModels, testModels } from "./model-test.ts";
import type { ModelSettings, ProviderSettings } from "./types.ts";

const text = z.string().trim().max(10_000);

/** What is left out stays as it is, and an empty text removes. */
const formSchema = z.strictObject({
  model: text.optional(),
  fallbacks: text.optional(),
  providers: z
    .record(
      z.string().regex(/^[A-Za-z0-9][\w.-]{0,63}$/),
      z.strictObject({ key: text, baseUrl: text, protocol: text, testWith: text }).partial(),
    )
    .default({}),
});
type Form = z.infer<typeof formSchema>;

function variablesOf(provider: string) {
  const { key, baseURL, protocol } = providerVariables(provider);
  return { key, baseUrl: baseURL, protocol };
}

const listOf = (environment: Environment) => parseModels(environment.KODY_MODEL ?? "");
const joined = (specs: ModelSpec[]) => specs.map(({ spec }) => spec).join(", ");

export function showModels({ environment, fixed, changes }: Settings): ModelSettings {
  const list = listOf(environment);
  const saved = Object.keys(changes.variables).flatMap(
    (name) => /^(\w+)_BASE_URL$/.exec(name)?.[1]?.toLowerCase() ?? [],
  );
  const names = [...list.map(({ provider }) => provider), ...Object.keys(providerPresets), ...saved];
  const providers = names
    .filter((name, at) => names.findIndex((other) => variablesOf(other).key === variablesOf(name).key) === at)
    .map((name): ProviderSettings => {
      const variables = variablesOf(name);
      const preset = presetFor(name);
      return {
        name,
        label: preset?.label ?? name,
        defaultUrl: preset?.baseURL,
        hasKey: Boolean(environment[variables.key]?.trim()),
        baseUrl: environment[variables.baseUrl]?.replace(/\/\/[^/]*@/, "//") ?? "",
        protocol: environment[variables.protocol] ?? "",
        fixedBy: Object.fromEntries(Object.entries(variables).filter(([, variable]) => fixed.variables[variable])),
      };
    });
  return {
    model: joined(list.slice(0, 1)),
    fallbacks: joined(list.slice(1)),
    fixedBy: fixed.variables.KODY_MODEL && "KODY_MODEL",
    providers,
    aliases: Object.fromEntries(providerAliases),
  };
}

/** Tests each model that the form touches, or all if it changes nothing. Gives those that answered, with the edit. */
export async function editModels(settings: Settings, body: unknown): Promise<Edit & { tested: string[] }> {
  const form = formSchema.parse(body);
  const before = listOf(settings.environment);
  const first = readField("model", form.model ?? joined(before.slice(0, 1)));
  const list = [...first, ...readField("fallbacks", form.fallbacks ?? joined(before.slice(1)))];
  if (first.length === 0) throw refuseField("model", "Name a model, such as anthropic/claude-sonnet-5-5.");

  const changed = providerChanges(settings, form);
  if (joined(list) !== joined(before)) {
    refuseIfFixed(settings, "model", "KODY_MODEL");
    const line = `Models: ${joined(before) || "none"} → ${joined(list)}`;
    changed.push({ provider: "", variable: "KODY_MODEL", value: joined(list), line });
  }
  const variables = Object.fromEntries(changed.map(({ variable, value }) => [variable, value]));
  const isTouched = ({ spec, provider }: ModelSpec) =>
    changed.some((it) => it.provider === provider) || !before.some((it) => it.spec === spec);
  const toTest = [...list.filter((spec) => changed.length === 0 || isTouched(spec)), ...standIns(form, changed, list)];

  await testModels(toTest, { ...settings.environment, ...variables }, settings.serverConfig).catch((error) => {
    if (!(error instanceof ModelProblem)) throw error;
    const { field, spec, message } = error;
    if (field !== "model") throw refuseField(`providers.${spec.provider}.${field}`, message);
    const isIn = (specs: ModelSpec[]) => specs.some((it) => it.spec === spec.spec);
    throw refuseField(
      isIn(first) ? "model" : isIn(list) ? "fallbacks" : `providers.${spec.provider}.testWith`,
      message,
    );
  });
  return {
    tested: toTest.map(({ spec }) => spec),
    apply(current) {
      // A key that was given meanwhile must not go to this form's address, nor this form's key to another's.
      if (JSON.stringify(current.variables) !== JSON.stringify(settings.changes.variables))
        throw refuseField(
          "model",
          "Someone changed the models while these were tested. Look at the log, and save again.",
        );
      const lines = changed.map(({ line }) => line);
      return { variables: { ...current.variables, ...variables }, serverConfig: current.serverConfig, lines };
    },
  };
}

function readField(field: string, written: string): ModelSpec[] {
  try {
    return parseModels(written);
  } catch (error) {
    throw error instanceof ModelProblem ? refuseField(field, error.message) : error;
  }
}

function refuseIfFixed({ fixed }: Settings, field: string, variable: string): void {
  if (fixed.variables[variable])
    throw refuseField(field, `${variable} is set in Kody's environment, which wins over this page.`);
}

interface Change {
  provider: string;
  variable: string;
  value: string;
  line: string;
}

function providerChanges(settings: Settings, { providers }: Form): Change[] {
  return Object.entries(providers).flatMap(([written, given]) => {
    const provider = providerName(written);
    const variables = variablesOf(provider);
    const fieldOf = (part: string) => `providers.${provider}.${part}`;
    const values = { ...given, baseUrl: given.baseUrl && readBaseUrl(fieldOf("baseUrl"), given.baseUrl) };
    if (!/^[ -~]*$/.test(given.key ?? ""))
      throw refuseField(fieldOf("key"), "The API key holds a line break or another character that no key has.");
    if (!["", "chat", "responses", "messages"].includes(given.protocol ?? ""))
      throw refuseField(fieldOf("protocol"), "The protocol must be chat, responses or messages.");

    const labels = { key: "API key", baseUrl: "base URL", protocol: "protocol" } as const;
    return (["key", "baseUrl", "protocol"] as const).flatMap((part) => {
      const [variable, value] = [variables[part], values[part]];
      const was = settings.environment[variable]?.trim() ?? "";
      // A key counts as changed even if it is the same, or the answer would confirm a guess at it.
      if (value === undefined || (value === was && (part !== "key" || !was))) return [];
      refuseIfFixed(settings, fieldOf(part), variable);
      if (part === "baseUrl") guardCredentials(settings, provider, given.key !== undefined);
      const what = part === "key" ? (value ? "set" : "removed") : value || "the default";
      return { provider, variable, value, line: `${presetFor(provider)?.label ?? provider}, ${labels[part]}: ${what}` };
    });
  });
}

function readBaseUrl(field: string, written: string): string {
  const url = webUrl.safeParse(written).data;
  if (!url) throw refuseField(field, "The base URL must start with https:// or http://.");
  if (new URL(url).username || new URL(url).password)
    throw refuseField(field, "The base URL must hold no login. Give the secret as the API key.");
  return url;
}

/** A stored key is never shown again, so it is never sent to a new address either. */
function guardCredentials({ environment, fixed }: Settings, provider: string, isKeyGiven: boolean): void {
  const { key, headers, baseURL } = providerVariables(provider);
  if (fixed.variables[key] || environment[headers] || (presetFor(provider)?.cloud && !isKeyGiven)) {
    const fix = `Set ${baseURL} there too.`;
    throw refuseField(`providers.${provider}.baseUrl`, `This provider's sign-in comes from Kody's environment. ${fix}`);
  }
  if (environment[key] && !isKeyGiven)
    throw refuseField(
      `providers.${provider}.key`,
      "Give the API key again. Kody sends no stored key to a new address.",
    );
}

/** A provider that only repositories choose has no model on the list to test its key with. */
function standIns({ providers }: Form, changed: Change[], list: ModelSpec[]): ModelSpec[] {
  return Object.entries(providers).flatMap(([written, { testWith, key }]) => {
    const provider = providerName(written);
    const isSet = key !== "" && changed.some((it) => it.provider === provider && it.value);
    if (!isSet || list.some((it) => it.provider === provider)) return [];
    const field = `providers.${provider}.testWith`;
    if (!testWith) throw refuseField(field, "Name one of this provider's models, so that Kody can test it.");
    return readField(field, testWith.startsWith(`${provider}/`) ? testWith : `${provider}/${testWith}`).slice(0, 1);
  });
}
