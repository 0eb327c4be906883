import { createPrivateKey } from "node:crypto";
import { readFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { describeIssues, KodyError } from "../errors.ts";
import { storedAdminToken } from "./admin-token.ts";
import { applyChanges, type Changes, type Fixed, overlay, readChanges, type Written } from "./changes.ts";
import type { Environment } from "./environment.ts";
import { githubUrls } from "./github-urls.ts";
import { parseJsonc } from "./jsonc.ts";
import { type ServerConfig, serverConfigSchema } from "./server-config.ts";
import { readStoredSettings } from "./stored-settings.ts";
import { appVariables, folderVariables, parseVariables, serviceVariables, withoutEmpty } from "./variables.ts";

const CREDENTIALS = ["APP_ID", "PRIVATE_KEY", "PRIVATE_KEY_PATH", "WEBHOOK_SECRET"];

export interface AppCredentials {
  id: number;
  privateKey: string;
  privateKeyPath: string | undefined;
  webhookSecret: string;
  /** With both of these, people can sign in with GitHub. */
  clientId: string | undefined;
  clientSecret: string | undefined;
}

/** All that can be known before there is an App. */
export interface BaseSettings {
  /** False while the environment has none of the App's credentials and set-up has not been finished. */
  isSetUp: boolean;
  host: string;
  port: number;
  logLevel: string;
  apiUrl: string;
  serverUrl: string;
  webhookProxyUrl: string | undefined;
  redisUrl: string | undefined;
  dataDir: string;
  /** Holds what Kody stores of its own settings. */
  settingsDir: string;
  publicUrl: string | undefined;
  concurrency: number;
  /** In lower case; `*` admits every owner. Undefined stands for the App's owner. */
  allowedOwners: string[] | undefined;
  /** In lower case: who is an operator once signed in with GitHub. */
  operators: string[];
  leaseMs: number;
  sweepMs: number;
  stallMs: number;
  /** GitHub's limit on content-creating requests for one installation. 0 where there is none. */
  writesPerHour: number;
  /** Whether idle workers run the gates of default branches. */
  takesBaselines: boolean;
  serverConfigPath: string | undefined;
  serverConfig: ServerConfig;
  /** With the stored settings, where it does not set them itself. */
  environment: Environment;
  /** What the operator has changed at /settings. `serverConfig` and `environment` include it. */
  changes: Changes;
  fixed: Fixed;
}

export interface Settings extends BaseSettings {
  app: AppCredentials;
  adminToken: string;
  /** The secret of the link by which set-up was just finished, if that was in this process. */
  setupToken?: string | undefined;
}

export async function readSettings(given: Environment): Promise<Settings> {
  const base = await readBaseSettings(given);
  const app = await readAppCredentials(base.environment);
  return { ...base, app, adminToken: await adminTokenOf(base) };
}

export async function adminTokenOf({ environment, settingsDir }: BaseSettings): Promise<string> {
  return environment.KODY_ADMIN_TOKEN?.trim() || storedAdminToken(settingsDir);
}

export async function readBaseSettings(given: Environment): Promise<BaseSettings> {
  const folders = parseVariables(folderVariables, given);
  const settingsDir = resolve(folders.KODY_SETTINGS_DIR ?? join(folders.KODY_DATA_DIR, "settings"));
  const stored = await readStoredSettings(settingsDir);
  const set = withoutEmpty(given);
  // Credentials come whole from one place, so that those of two Apps are never mixed.
  const hasOwnApp = CREDENTIALS.some((name) => set[name]);
  const environment = { ...given, ...(!hasOwnApp && stored?.app), ...stored?.model, ...set };

  const variables = parseVariables(serviceVariables, environment);
  const serverConfigPath = variables.KODY_SERVER_CONFIG && resolve(variables.KODY_SERVER_CONFIG);
  const fixed = { variables: set, serverConfig: await readServerConfig(serverConfigPath) };
  const changes = await readChanges(settingsDir);
  return {
    isSetUp: hasOwnApp || stored?.model !== undefined,
    host: variables.HOST,
    port: variables.PORT,
    logLevel: variables.LOG_LEVEL,
    ...githubUrls({ serverUrl: variables.GITHUB_SERVER_URL, apiUrl: variables.GITHUB_API_URL }),
    webhookProxyUrl: variables.WEBHOOK_PROXY_URL,
    redisUrl: variables.REDIS_URL,
    dataDir: resolve(folders.KODY_DATA_DIR),
    settingsDir,
    publicUrl: variables.KODY_PUBLIC_URL,
    concurrency: variables.KODY_CONCURRENCY,
    allowedOwners: variables.KODY_ALLOWED_OWNERS?.toLowerCase().match(/[^\s,@]+/g) ?? undefined,
    operators: variables.KODY_OPERATORS?.toLowerCase().match(/[^\s,@]+/g) ?? [],
    leaseMs: variables.KODY_LEASE_MS,
    sweepMs: variables.KODY_SWEEP_MS,
    stallMs: variables.KODY_STALL_MS,
    writesPerHour: variables.KODY_WRITES_PER_HOUR,
    takesBaselines: variables.KODY_BASELINE,
    serverConfigPath,
    ...applyChanges({ environment, fixed }, changes),
    changes,
    fixed,
  };
}

export async function readAppCredentials(environment: Environment): Promise<AppCredentials> {
  const variables = parseVariables(appVariables, environment);
  const privateKeyPath = variables.PRIVATE_KEY_PATH && resolve(variables.PRIVATE_KEY_PATH);
  return {
    id: Number(variables.APP_ID),
    privateKey: await readPrivateKey(variables.PRIVATE_KEY, privateKeyPath),
    privateKeyPath,
    webhookSecret: variables.WEBHOOK_SECRET,
    clientId: variables.GITHUB_CLIENT_ID,
    clientSecret: variables.GITHUB_CLIENT_SECRET,
  };
}

async function readNamedFile(setting: string, path: string): Promise<string> {
  return readFile(path, "utf8").catch((cause: Error) => {
    throw new KodyError("settings", `${setting}: cannot be read (${cause.message}).`, {
      hint: "Give the path of a file that Kody's user can read. In a container, the file must be mounted.",
      cause,
    });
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

async function readServerConfig(path: string | undefined): Promise<Written> {
  if (!path) return {};
  const file = `KODY_SERVER_CONFIG (${path})`;
  const hint = "Correct that in the file, and start Kody again.";
  const written = parseJsonc(await readNamedFile("KODY_SERVER_CONFIG", path), { file, code: "settings", hint });
  const { error } = serverConfigSchema.safeParse(written);
  if (error) throw new KodyError("settings", `${file}:\n${describeIssues(error).join("\n")}`, { hint });
  return overlay({}, written as Written, "add");
}
