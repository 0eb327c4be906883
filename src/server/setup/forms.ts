import { z } from "zod";
import type { Environment } from "../../config/environment.ts";
import { webUrl } from "../../config/variables.ts";
import { KodyError } from "../../errors.ts";
import { presetFor, providerVariables } from "../../models/providers.ts";
import { checkComplete, parseModels } from "../settings/model-test.ts";
import type { Placement } from "./manifest.ts";

const fieldsSchema = z.record(z.string(), z.string().trim()).catch({});

const address = (what: string) =>
  z.string({ error: `${what} is missing.` }).transform((text, context) => {
    const url = webUrl.safeParse(text).data;
    if (!url) context.addIssue(`${what} must start with https:// or http://.`);
    return url ?? "";
  });

const origin = (what: string) =>
  address(what)
    .refine((url) => !url || new URL(url).pathname === "/", `${what} must have no path after the host's name.`)
    .transform((url) => new URL(url).origin.replace("://www.github.com", "://github.com"));

const appFormSchema = z.object({
  organization: z
    .string()
    .transform((name) => name.replace(/^@/, ""))
    .pipe(z.string().regex(/^[\w-]{1,39}$/, "Give the organisation's name as it stands in its address on GitHub."))
    .optional(),
  GITHUB_SERVER_URL: origin("GitHub's address"),
  KODY_PUBLIC_URL: origin("Kody's address"),
  isPrivate: z.string().optional(),
  withWorkflows: z.string().optional(),
  isPublicApp: z.string().optional(),
  WEBHOOK_PROXY_URL: address("The relay's address").optional(),
});

const NO_MODEL = "Name a model, such as anthropic/claude-sonnet-5-5.";

const modelFormSchema = z.object({
  model: z.string({ error: NO_MODEL }),
  key: z.string().optional(),
  baseUrl: address("The base URL").optional(),
});

/** A form's fields, without those that were left empty. */
export function filledIn(body: unknown): Record<string, string> {
  return Object.fromEntries(Object.entries(fieldsSchema.parse(body)).filter(([, value]) => value));
}

function parseForm<T>(schema: z.ZodType<T>, fields: Environment): T {
  const parsed = schema.safeParse(fields);
  if (parsed.success) return parsed.data;
  throw new KodyError("input", parsed.error.issues.map(({ message }) => message).join(" "));
}

export function placementOf(fields: Environment): Placement {
  const form = parseForm(appFormSchema, fields);
  return {
    organization: form.organization,
    serverUrl: form.GITHUB_SERVER_URL,
    publicUrl: form.KODY_PUBLIC_URL,
    isPrivate: Boolean(form.isPrivate),
    withWorkflows: Boolean(form.withWorkflows),
    isPublicApp: Boolean(form.isPublicApp),
    proxyUrl: form.WEBHOOK_PROXY_URL,
  };
}

/** The variables that the model form stands for. The key and the address are those of the first model named. */
export function modelVariables(fields: Environment, environment: Environment): Record<string, string> {
  const { model, key, baseUrl } = parseForm(modelFormSchema, fields);
  const [spec, ...fallbacks] = parseModels(model);
  if (!spec) throw new KodyError("input", NO_MODEL);
  const names = providerVariables(spec.provider);
  const variables = {
    KODY_MODEL: model,
    ...(key && { [names.key]: key }),
    ...(baseUrl && { [names.baseURL]: baseUrl }),
  };
  checkComplete(spec, { ...environment, ...variables });
  const keyless = fallbacks.find(({ provider }) => {
    const preset = presetFor(provider);
    return (
      provider !== spec.provider &&
      preset &&
      !preset.local &&
      !preset.cloud &&
      !environment[providerVariables(provider).key]
    );
  });
  if (keyless) {
    throw new KodyError("input", `The fallback ${keyless.spec} needs a key of its own.`, {
      hint: "Leave it out for now, and add it under Settings once Kody is live.",
    });
  }
  const overruled = Object.entries(variables).find(([name, value]) => (environment[name]?.trim() ?? value) !== value);
  if (overruled) {
    throw new KodyError("input", `${overruled[0]} is set in Kody's environment, which wins over this form.`, {
      hint: "Leave that field empty, or change the variable and start Kody again.",
    });
  }
  return variables;
}
