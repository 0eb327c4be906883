import { z } from "zod";
import { describeIssues, KodyError } from "../errors.ts";
import type { Environment } from "./environment.ts";

const required = (what: string) => z.string({ error: `is not set. Give it ${what}.` });
const whole = (least: number, most = Number.MAX_SAFE_INTEGER) => {
  const error = `must be a whole number${most < Number.MAX_SAFE_INTEGER ? ` from ${least} to ${most}` : `, ${least} or more`}`;
  return z.coerce.number({ error }).int({ error }).min(least, { error }).max(most, { error });
};

/** A longer timer would fire at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const webUrl = z
  .url({ protocol: /^https?$/, error: "must be a URL that starts with https:// or http://" })
  .transform((url) => url.replace(/\/+$/, ""));

const rootUrl = z
  .string()
  .refine((url) => new URL(url).pathname === "/", "must have no path, since Kody's pages need a host's root")
  .transform((url) => new URL(url).origin);

/** These say where the stored settings are, so they cannot be among them. */
export const folderVariables = z.object({
  KODY_DATA_DIR: z.string().default(".kody-data"),
  KODY_SETTINGS_DIR: z.string().optional(),
});

export const serviceVariables = z.object({
  HOST: z.string().default("localhost"),
  PORT: whole(0, 65_535).default(3000),
  LOG_LEVEL: z
    .string()
    .toLowerCase()
    .pipe(z.enum(["trace", "debug", "info", "warn", "error", "fatal", "silent"]))
    .default("info"),
  GITHUB_API_URL: webUrl.optional(),
  GITHUB_SERVER_URL: webUrl.optional(),
  WEBHOOK_PROXY_URL: webUrl.optional(),
  REDIS_URL: z
    .url({ protocol: /^(rediss?|unix)$/, error: "must start with redis://, rediss:// or unix://" })
    .optional(),
  KODY_PUBLIC_URL: webUrl.pipe(rootUrl).optional(),
  KODY_CONCURRENCY: whole(1, 1000).default(4),
  KODY_ADMIN_TOKEN: z.string().optional(),
  KODY_ALLOWED_OWNERS: z.string().optional(),
  KODY_OPERATORS: z.string().optional(),
  KODY_LEASE_MS: whole(500, LONGEST_TIMER_MS).default(15_000),
  KODY_SWEEP_MS: whole(100, LONGEST_TIMER_MS).default(60_000),
  KODY_STALL_MS: whole(100, LONGEST_TIMER_MS).default(3_600_000),
  KODY_WRITES_PER_HOUR: whole(0).default(500),
  KODY_BASELINE: z.stringbool({ error: "must be on or off" }).default(true),
  KODY_SERVER_CONFIG: z.string().optional(),
});

export const appVariables = z.object({
  APP_ID: required("the GitHub App's id").regex(/^\d+$/, "must be the number shown as App ID on the App's page"),
  PRIVATE_KEY: z.string().optional(),
  PRIVATE_KEY_PATH: z.string().optional(),
  WEBHOOK_SECRET: required("the webhook secret from the App's page"),
  GITHUB_CLIENT_ID: z.string().optional(),
  GITHUB_CLIENT_SECRET: z.string().optional(),
});

/** Every setting but the models'. */
export const settingNames = [folderVariables, serviceVariables, appVariables].flatMap(({ shape }) =>
  Object.keys(shape),
);

export const isModelVariable = (name: string) =>
  /^KODY_MODEL(_IDLE_MS)?$|_(API_KEY|BASE_URL|PROTOCOL|HEADERS)$|^(AWS|AZURE|BEDROCK|GOOGLE|VERTEX)_/.test(name);

/** A variable that is empty counts as unset, since compose files and `.env` templates leave them so. */
export function withoutEmpty(environment: Environment): Environment {
  return Object.fromEntries(Object.entries(environment).filter(([, value]) => value?.trim()));
}

export function parseVariables<Schema extends z.ZodType>(schema: Schema, environment: Environment): z.infer<Schema> {
  const given = Object.entries(environment).map(([name, value]) => [name, value?.trim() || undefined]);
  const parsed = schema.safeParse(Object.fromEntries(given));
  if (parsed.success) return parsed.data;
  throw new KodyError("settings", describeIssues(parsed.error).join("\n"), {
    hint: "Settings come from the environment and from .env; docs/operating.md lists them.",
  });
}
