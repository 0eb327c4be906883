import { createPrivateKey } from "node:crypto";
import { readFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { z } from "zod";
import { describeIssues, KodyError } from "../errors.ts";
import { storedAdminToken } from "./admin-token.ts";
import type { Environment } from "./environment.ts";
import { parseJsonc } from "./jsonc.ts";
import { type ServerConfig, serverConfigSchema } from "./server-config.ts";

const required = (what: string) => z.string({ error: `is not set. Give it ${what}.` });
const whole = (least: number, most = Number.MAX_SAFE_INTEGER) => {
  const error = `must be a whole number${most < Number.MAX_SAFE_INTEGER ? ` from ${least} to ${most}` : `, ${least} or more`}`;
  return z.coerce.number({ error }).int({ error }).min(least, { error }).max(most, { error });
};
const webUrl = z
  .url({ protocol: /^https?$/, error: "must be a URL that starts with https:// or http://" })
  .transform((url) => url.replace(/\/+$/, ""));

const serviceVariables = z.object({
  HOST: z.string().default("localhost"),
  PORT: whole(0, 65_535).default(3000),
  LOG_LEVEL: z
    .string()
    .toLowerCase()
    .pipe(z.enum(["trace", "debug", "info", "warn", "error", "fatal", "silent"]))
    .default("info"),
  GITHUB_API_URL: webUrl.default("https://api.github.com"),
  GITHUB_SERVER_URL: webUrl.default("https://github.com"),
  REDIS_URL: z
    .url({ protocol: /^(rediss?|unix)$/, error: "must start with redis://, rediss:// or unix://" })
    .optional(),
  KODY_DATA_DIR: z.string().default(".kody-data"),
  KODY_SETTINGS_DIR: z.string().optional(),
  KODY_PUBLIC_URL: webUrl.optional(),
  KODY_CONCURRENCY: whole(1, 1000).default(4),
  KODY_ADMIN_TOKEN: z.string().optional(),
  KODY_ALLOWED_OWNERS: z.string().optional(),
  KODY_LEASE_MS: whole(500).default(15_000),
  KODY_SWEEP_MS: whole(100).default(60_000),
  KODY_STALL_MS: whole(100).default(3_600_000),
  KODY_WRITES_PER_HOUR: whole(0).default(500),
  KODY_SERVER_CONFIG: z.string().optional(),
});

const appVariables = z.object({
  APP_ID: required("the GitHub App's id").regex(/^\d+$/, "must be the number shown as App ID on the App's page"),
  PRIVATE_KEY: z.string().optional(),
  PRIVATE_KEY_PATH: z.string().optional(),
  WEBHOOK_SECRET: required("the webhook secret from the App's page"),
  GITHUB_CLIENT_ID: z.string().optional(),
  GITHUB_CLIENT_SECRET: z.string().optional(),
});

export interface AppCredentials {
  id: number;
  privateKey: string;
  privateKeyPath: string | undefined;
  webhookSecret: string;
  /** With both of these, people can sign in with GitHub. */
  clientId: string | undefined;
  clientSecret: string | undefined;
}

export interface Settings {
  app: AppCredentials;
  host: string;
  port: number;
  logLevel: string;
  apiUrl: string;
  serverUrl: string;
  redisUrl: string | undefined;
  dataDir: string;
  /** Holds what Kody stores of its own settings. */
  settingsDir: string;
  publicUrl: string | undefined;
  concurrency: number;
  adminToken: string;
  /** In lower case; `*` admits every owner. Undefined stands for the App's owner. */
  allowedOwners: string[] | undefined;
  leaseMs: number;
  sweepMs: number;
  stallMs: number;
  /** GitHub's limit on content-creating requests for one installation. 0 where there is none. */
  writesPerHour: number;
  serverConfigPath: string | undefined;
  serverConfig: ServerConfig;
  environment: Environment;
}

export async function readSettings(environment: Environment): Promise<Settings> {
  const variables = parseVariables(serviceVariables.extend(appVariables.shape), environment);
  const serverConfigPath = variables.KODY_SERVER_CONFIG && resolve(variables.KODY_SERVER_CONFIG);
  const privateKeyPath = variables.PRIVATE_KEY_PATH && resolve(variables.PRIVATE_KEY_PATH);
  const settingsDir = resolve(variables.KODY_SETTINGS_DIR ?? join(variables.KODY_DATA_DIR, "settings"));
  return {
    app: {
      id: Number(variables.APP_ID),
      privateKey: await readPrivateKey(variables.PRIVATE_KEY, privateKeyPath),
      privateKeyPath,
      webhookSecret: variables.WEBHOOK_SECRET,
      clientId: variables.GITHUB_CLIENT_ID,
      clientSecret: variables.GITHUB_CLIENT_SECRET,
    },
    host: variables.HOST,
    port: variables.PORT,
    logLevel: variables.LOG_LEVEL,
    apiUrl: variables.GITHUB_API_URL,
    serverUrl: variables.GITHUB_SERVER_URL,
    redisUrl: variables.REDIS_URL,
    dataDir: resolve(variables.KODY_DATA_DIR),
    settingsDir,
    publicUrl: variables.KODY_PUBLIC_URL,
    concurrency: variables.KODY_CONCURRENCY,
    adminToken: variables.KODY_ADMIN_TOKEN ?? (await storedAdminToken(settingsDir)),
    allowedOwners: variables.KODY_ALLOWED_OWNERS?.toLowerCase().match(/[^\s,@]+/g) ?? undefined,
    leaseMs: variables.KODY_LEASE_MS,
    sweepMs: variables.KODY_SWEEP_MS,
    stallMs: variables.KODY_STALL_MS,
    writesPerHour: variables.KODY_WRITES_PER_HOUR,
    serverConfigPath,
    serverConfig: await readServerConfig(serverConfigPath),
    environment,
  };
}

/** A variable that is empty counts as unset, since compose files and `.env` templates leave them so. */
function parseVariables<Schema extends z.ZodType>(schema: Schema, environment: Environment): z.infer<Schema> {
  const given = Object.entries(environment).map(([name, value]) => [name, value?.trim() || undefined]);
  const parsed = schema.safeParse(Object.fromEntries(given));
  if (parsed.success) return parsed.data;
  throw new KodyError("settings", describeIssues(parsed.error).join("\n"), {
    hint: "Settings come from the environment and from .env; docs/operating.md lists them.",
  });
}

async function readNamedFile(setting: string, path: string): Promise<string> {
  return readFile(path, "utf8").catch((cause: Error) => {
    throw new KodyError("settings", `${setting}: cannot be read (${cause.message}).`, { cause });
  });
}

/** Takes the key in each form that Probot does: PEM, PEM with `\n` written out, and base64. */
async function readPrivateKey(inline: string | undefined, path: string | undefined): Promise<string> {
  const hint = "Generate a private key on the GitHub App's settings page, and give the .pem file's text or path.";
  const given = inline ?? (path && (await readNamedFile("PRIVATE_KEY_PATH", path)));
  if (given === undefined) throw new KodyError("settings", "PRIVATE_KEY or PRIVATE_KEY_PATH: is not set.", { hint });
  const pem = given.includes("-----BEGIN") ? given : Buffer.from(given, "base64").toString();
  try {
    return createPrivateKey(pem.trim().replaceAll("\\n", "\n")).export({ type: "pkcs8", format: "pem" }).toString();
  } catch (cause) {
    const setting = inline ? "PRIVATE_KEY" : "PRIVATE_KEY_PATH";
    throw new KodyError("settings", `${setting}: does not hold a private key in PEM form.`, { hint, cause });
  }
}

async function readServerConfig(path: string | undefined): Promise<ServerConfig> {
  if (!path) return serverConfigSchema.parse({});
  const file = `KODY_SERVER_CONFIG (${path})`;
  const text = await readNamedFile("KODY_SERVER_CONFIG", path);
  const parsed = serverConfigSchema.safeParse(parseJsonc(text, { file, code: "settings" }));
  if (parsed.success) return parsed.data;
  throw new KodyError("settings", `${file}:\n${describeIssues(parsed.error).join("\n")}`);
}
