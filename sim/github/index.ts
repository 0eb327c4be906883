import { generateKeyPair, randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { parse } from "yaml";
import { z } from "zod";
import { packagePath } from "../../src/paths.ts";
import { Hub, type Traffic } from "./hub.ts";
import { removeRepo, setSuspended, uninstall } from "./installations.ts";
import { found } from "./reply.ts";
import { allRoutes } from "./routes/index.ts";
import { requestListener } from "./server.ts";

const manifestSchema = z.object({
  default_permissions: z.record(z.string(), z.enum(["read", "write"])),
  default_events: z.array(z.string()),
});

interface GitHubOptions {
  port?: number;
  webhookUrl?: string;
  /** False turns off the hourly budget and the limit on creating content. */
  rateLimits?: boolean;
  /** Delivers each repository's webhooks one after another. */
  inOrder?: boolean;
}

export type SimulatedGitHub = Awaited<ReturnType<typeof startGitHub>>;

/** Starts a simulated GitHub on loopback, with Kody's App registered as `app.yml` describes it. */
export async function startGitHub({ port = 0, webhookUrl, rateLimits = true, inOrder = false }: GitHubOptions = {}) {
  const manifest = manifestSchema.parse(parse(await readFile(packagePath("app.yml"), "utf8")));
  const keys = await promisify(generateKeyPair)("rsa", {
    modulusLength: 2048,
    publicKeyEncoding: { type: "spki", format: "pem" },
    privateKeyEncoding: { type: "pkcs1", format: "pem" },
  });
  // Longer than any client keeps a connection idle, so that none is closed under a request.
  const server = createServer({ keepAliveTimeout: 120_000 }).listen(port, "127.0.0.1");
  await once(server, "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const directory = await mkdtemp(join(tmpdir(), "kody-github-"));
  const hub = new Hub({
    url,
    directory,
    keys,
    permissions: manifest.default_permissions,
    events: manifest.default_events,
  });
  hub.webhooks.url = webhookUrl;
  hub.webhooks.inOrder = inOrder;
  hub.limits.enabled = rateLimits;
  server.on("request", requestListener(hub, allRoutes()));

  const repoNamed = (name: string) => found(hub.repos.get(name.toLowerCase()), `There is no repository ${name}.`);
  const installationOf = (owner: string) =>
    found(hub.installations.get(hub.account(owner)), `${owner} has not installed the App.`);

  return {
    url,
    /** Every setting that `kody serve` needs in order to use this GitHub. */
    env: {
      APP_ID: String(hub.app.id),
      PRIVATE_KEY: keys.privateKey,
      WEBHOOK_SECRET: hub.webhooks.secret,
      GITHUB_API_URL: url,
      GITHUB_SERVER_URL: url,
      GITHUB_CLIENT_ID: hub.clientId,
      GITHUB_CLIENT_SECRET: hub.clientSecret,
      KODY_ALLOWED_OWNERS: "*",
      KODY_ADMIN_TOKEN: randomBytes(24).toString("hex"),
    },
    get webhookUrl() {
      return hub.webhooks.url;
    },
    set webhookUrl(value: string | undefined) {
      hub.webhooks.url = value;
    },
    /** The App's requests to the API, in the order that they were answered. */
    requests: hub.requests,
    deliveries: hub.webhooks.deliveries,
    faults: hub.faults,
    /** Every installation token that has been given out and not revoked. */
    tokens: () => [...hub.tokens.keys()],
    advanceClock(ms: number) {
      hub.clockOffsetMs += ms;
    },
    /** Uploads a file as a person does in a post's editor, and gives its address. */
    attach: hub.attachments.add.bind(hub.attachments),
    withNextId: hub.withNextId.bind(hub),
    /** Resolves when no webhook is in flight. */
    delivered: () => hub.webhooks.idle(),
    sendWebhook: hub.webhooks.send.bind(hub.webhooks),
    redeliver: hub.webhooks.redeliver.bind(hub.webhooks),
    observe(observer: (traffic: Traffic) => void) {
      hub.observers.add(observer);
      return () => void hub.observers.delete(observer);
    },
    until: <T>(probe: Probe<T>, options?: { timeoutMs?: number }) => until(hub, probe, options?.timeoutMs),
    setAssociation(repo: string, login: string, association: string) {
      repoNamed(repo).associations.set(hub.account(login), association);
    },
    addMember(org: string, login: string, membership: "public" | "concealed" = "public") {
      const account = hub.account(org, "Organization");
      account.members = (account.members ?? new Map()).set(hub.account(login), membership);
    },
    /** A repository's objects in Git LFS, by oid. */
    lfs: (repo: string) => repoNamed(repo).lfs,
    /** Makes a stack of these pull requests, bottom first. */
    stack(repo: string, numbers: number[]) {
      const pulls = numbers.map((number) => found(repoNamed(repo).issues[number - 1]?.pull));
      for (const pull of pulls) pull.stack = pulls;
    },
    /** What an owner does to their installation on GitHub's settings page. */
    installation(owner: string) {
      const installation = installationOf(owner);
      const { id, account, permissions } = installation;
      return {
        id,
        /** Live: lower or delete one to play an owner who has not accepted it. Tokens made afterwards follow. */
        permissions,
        suspend: () => setSuspended(hub, installation, true, account),
        unsuspend: () => setSuspended(hub, installation, false, account),
        removeRepo: (repo: string) => removeRepo(hub, installation, repoNamed(repo), account),
        uninstall: () => uninstall(hub, installation, account),
      };
    },
    /** From now on, no fault strikes the requests, deliveries or pushes of a repository that exists now. */
    spareRepos() {
      for (const { id } of hub.repos.values()) hub.faults.spared.add(id);
    },
    clearLogs() {
      hub.requests.length = 0;
      hub.webhooks.deliveries.length = 0;
    },
    /** Every repository and installation goes, with no webhook. Their names are free again, and their ids are not. */
    clearRepos() {
      for (const map of [hub.repos, hub.formerNames, hub.installations, hub.tokens]) map.clear();
    },
    async close() {
      hub.webhooks.close();
      server.close().closeAllConnections();
      await rm(directory, { recursive: true, force: true, maxRetries: 3 });
    },
  };
}

type Probe<T> = () => T | Promise<T>;

/** Asks now, and again after each write and each request of the App's, until the answer is truthy. */
async function until<T>(hub: Hub, probe: Probe<T>, timeoutMs = 120_000): Promise<Exclude<T, false | null | undefined>> {
  let wake = () => {};
  let late = false;
  const watcher = () => wake();
  const timer = setTimeout(() => {
    late = true;
    wake();
  }, timeoutMs);
  hub.watchers.add(watcher);
  try {
    while (!late) {
      const changed = new Promise<void>((resolve) => {
        wake = resolve;
      });
      const answer = await probe();
      if (answer) return answer as Exclude<T, false | null | undefined>;
      await changed;
    }
    const latest = hub.requests.slice(-10).map(({ method, path, status }) => `${method} ${path} ${status}`);
    throw new Error(`Waited ${timeoutMs} ms for ${probe}\nThe App's latest requests:\n${latest.join("\n")}`);
  } finally {
    clearTimeout(timer);
    hub.watchers.delete(watcher);
  }
}
