import { randomBytes } from "node:crypto";
import { readFile } from "node:fs/promises";
import { request } from "@octokit/request";
import ipaddr from "ipaddr.js";
import { parse } from "yaml";
import { z } from "zod";
import { isEnterpriseServer } from "../../config/github-urls.ts";
import { toGitHubFailure } from "../../github/failure.ts";
import { parseAnswer } from "../../github/transport.ts";
import { packagePath } from "../../paths.ts";
import { CALLBACK_PATH } from "../auth/sign-in.ts";
import { WEBHOOK_PATH } from "../webhooks.ts";

export const CREATED_PATH = "/setup/created";
/**
 * GitHub refuses a webhook address that is plainly local, and keeps no deliveries for an App that has none. Nobody can
 * own a name under `.invalid`, so deliveries to this one fail without reaching anyone, and the sweep fetches them.
 */
export const NOWHERE = `https://kody.invalid${WEBHOOK_PATH}`;

const NAME_LIMIT = 34;
const CONVERSION_TIMEOUT_MS = 30_000;

const appFileSchema = z.looseObject({
  name: z.string(),
  default_permissions: z.record(z.string(), z.enum(["read", "write"])),
  default_events: z.array(z.string()),
});

/** An enterprise that owns an App has a `slug`, and no `login`. */
export const appNameSchema = z.object({
  slug: z.string(),
  owner: z.object({ login: z.string().optional(), slug: z.string().optional() }).nullish(),
});

const conversionSchema = appNameSchema.extend({
  id: z.number(),
  pem: z.string(),
  webhook_secret: z.string().nullable(),
  client_id: z.string(),
  client_secret: z.string(),
});

export const placementSchema = z.object({
  serverUrl: z.string(),
  /** Undefined for the personal account of whoever is signed in to GitHub. */
  organization: z.string().optional(),
  publicUrl: z.string(),
  /** The operator says that GitHub cannot reach `publicUrl`, whatever its name suggests. */
  isPrivate: z.boolean().optional(),
  proxyUrl: z.string().optional(),
  withWorkflows: z.boolean().optional(),
  /** Only a public App lets people sign in who are not its owner or its owner's members. */
  isPublicApp: z.boolean().optional(),
});

export type Placement = z.infer<typeof placementSchema>;

export async function readAppFile() {
  return appFileSchema.parse(parse(await readFile(packagePath("app.yml"), "utf8")));
}

/** How far away a host can be reached from, as far as its name tells. */
function reachOf(url: string): "machine" | "network" | "internet" {
  const host = new URL(url).hostname.replace(/^\[|\]$/g, "");
  if (ipaddr.isValid(host)) {
    const range = ipaddr.process(host).range();
    if (range === "unicast") return "internet";
    return range === "loopback" || range === "unspecified" ? "machine" : "network";
  }
  if (/(^|\.)localhost$/.test(host)) return "machine";
  return /^[^.]+$|\.(local|lan|internal|home\.arpa)$/.test(host) ? "network" : "internet";
}

export function webhookUrlFor({ serverUrl, publicUrl, isPrivate, proxyUrl }: Placement): string {
  if (proxyUrl) return proxyUrl;
  const isReached = {
    internet: true,
    network: isEnterpriseServer(serverUrl),
    machine: reachOf(serverUrl) === "machine",
  }[reachOf(publicUrl)];
  return isReached && !isPrivate ? publicUrl + WEBHOOK_PATH : NOWHERE;
}

/**
 * `browserUrl` is where the person's browser has Kody open. GitHub returns there with the code that buys the App's
 * keys, since the public address may not work yet, or be mistyped and a stranger's.
 */
export async function manifestFor(placement: Placement, browserUrl: string) {
  const { publicUrl, organization } = placement;
  const file = await readAppFile();
  return {
    ...file,
    // An App is private unless it says otherwise, and GitHub has answered `false` with "Public cannot be private".
    ...(placement.isPublicApp && { public: true }),
    default_permissions: { ...file.default_permissions, ...(placement.withWorkflows && { workflows: "write" }) },
    // No two Apps on a GitHub may share a name.
    name: `${file.name} ${organization ? `for ${organization}` : randomBytes(3).toString("hex")}`.slice(0, NAME_LIMIT),
    url: publicUrl,
    hook_attributes: { url: webhookUrlFor(placement) },
    redirect_url: browserUrl + CREATED_PATH,
    callback_urls: [publicUrl + CALLBACK_PATH],
    setup_url: `${publicUrl}/`,
  };
}

export function registrationUrl({ serverUrl, organization }: Placement, state: string): string {
  return `${serverUrl}${organization ? `/organizations/${organization}` : ""}/settings/apps/new?state=${state}`;
}

export function installationUrl(serverUrl: string, { slug, owner }: z.infer<typeof appNameSchema>): string {
  const apps = isEnterpriseServer(serverUrl) ? "github-apps" : "apps";
  // Data-residency sites keep each owner's Apps apart.
  const names = new URL(serverUrl).hostname.endsWith(".ghe.com") ? [owner?.login ?? owner?.slug ?? "", slug] : [slug];
  return `${serverUrl}/${apps}/${names.map(encodeURIComponent).join("/")}/installations/new`;
}

/** Trades the code that GitHub sent back for the new App's credentials. It works once. */
export async function convertCode(apiUrl: string, code: string) {
  const route = "/app-manifests/{code}/conversions";
  const { data } = await request(`POST ${route}`, {
    baseUrl: apiUrl,
    code,
    headers: { "user-agent": "kody", "x-github-api-version": "2022-11-28" },
    request: { signal: AbortSignal.timeout(CONVERSION_TIMEOUT_MS) },
  }).catch((error) => {
    throw toGitHubFailure(error, `POST ${route}`);
  });
  return parseAnswer(conversionSchema, data, route);
}
