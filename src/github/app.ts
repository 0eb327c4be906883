import { createAppAuth } from "@octokit/auth-app";
import { LRUCache } from "lru-cache";
import { z } from "zod";
import type { Settings } from "../config/settings.ts";
import { RepoApi, type WritePacer } from "./repo-api.ts";
import type { RepoRef } from "./schemas.ts";
import { type Answer, type Call, createTransport, parseAnswer, withRetries } from "./transport.ts";

/** A token lives for an hour. The margin leaves a long clone or push the time to finish. */
const TOKEN_KEPT_MS = 45 * 60_000;
const JWT_KEPT_MS = 5 * 60_000;
const CACHED_ANSWER_CHARACTERS = 16_000_000;

const appSchema = z.object({ slug: z.string(), owner: z.object({ login: z.string().optional() }).nullable() });

export interface AppIdentity {
  slug: string;
  /** The login under which the App writes. */
  login: string;
  owner: string | undefined;
}

interface Options {
  settings: Settings;
  pacer: WritePacer;
  redact(text: string): string;
}

/** The GitHub App: who it is, its tokens, and a client for each repository. */
export function createGitHubApp({ settings, pacer, redact }: Options) {
  const transport = createTransport(settings.apiUrl);
  const auth = createAppAuth({ appId: settings.app.id, privateKey: settings.app.privateKey });
  const answers = new LRUCache<string, Answer>({
    maxSize: CACHED_ANSWER_CHARACTERS,
    sizeCalculation: (answer) => JSON.stringify(answer).length,
  });
  const jwt = remembered(JWT_KEPT_MS, async () => (await auth({ type: "app" })).token);

  /** A request made as the App itself, not as an installation. */
  function request(call: Call): Promise<Answer> {
    return withRetries(async () => transport(call, await jwt()));
  }

  const identity = remembered(0, async (): Promise<AppIdentity> => {
    const { slug, owner } = parseAnswer(appSchema, (await request({ method: "GET", path: "/app" })).data, "/app");
    return { slug, login: `${slug}[bot]`, owner: owner?.login };
  });

  /** The address that makes GitHub credit a commit to the App. */
  const commitEmail = remembered(0, async (api: RepoApi) => {
    const { login } = await identity();
    const { id } = await api.get(`/users/${encodeURIComponent(login)}`, z.object({ id: z.number() }));
    return `${id}+${login}@users.noreply.${new URL(settings.serverUrl).hostname}`;
  });

  /** A token for this one repository, so that no fault of Kody's can touch another. */
  async function mintToken(repo: RepoRef, permissions?: Record<string, "read" | "write">): Promise<string> {
    const path = `/app/installations/${repo.installationId}/access_tokens`;
    const { data } = await request({ method: "POST", path, body: { repository_ids: [repo.id], permissions } });
    return parseAnswer(z.object({ token: z.string() }), data, path).token;
  }

  const tokens = new LRUCache<string, string, RepoRef>({
    max: 10_000,
    ttl: TOKEN_KEPT_MS,
    ignoreFetchAbort: true,
    fetchMethod: (_key, _stale, { context }) => mintToken(context),
  });

  function forRepo(repo: RepoRef): RepoApi {
    return new RepoApi(repo, {
      transport,
      answers,
      pacer,
      redact,
      serverUrl: settings.serverUrl,
      token: ({ renew }) =>
        tokens.forceFetch(`${repo.installationId}/${repo.id}`, { context: repo, forceRefresh: renew }),
      identity,
      commitEmail,
    });
  }

  async function serves(owner: string): Promise<boolean> {
    const allowed = settings.allowedOwners ?? [(await identity()).owner?.toLowerCase()];
    return allowed.includes("*") || allowed.includes(owner.toLowerCase());
  }

  return { request, identity, mintToken, forRepo, serves };
}

export type GitHubApp = ReturnType<typeof createGitHubApp>;

/** Keeps the first result for `ttl` milliseconds, or for ever if that is 0. A failure is not kept. */
function remembered<Args extends unknown[], T extends {}>(ttl: number, load: (...args: Args) => Promise<T>) {
  const cache = new LRUCache<"value", T, Args>({
    max: 1,
    ttl,
    fetchMethod: (_key, _stale, { context }) => load(...context),
  });
  return (...args: Args): Promise<T> => cache.forceFetch("value", { context: args } as never);
}
