import { createAppAuth } from "@octokit/auth-app";
import { LRUCache } from "lru-cache";
import type { Logger } from "pino";
import { z } from "zod";
import type { Settings } from "../config/settings.ts";
import { RepoApi, type WritePacer } from "./repo-api.ts";
import type { RepoRef } from "./schemas.ts";
import { Token } from "./tokens.ts";
import { type Answer, type Call, createTransport, parseAnswer, withRetries } from "./transport.ts";

/** A token lives for an hour. The margin leaves a long clone or push the time to finish. */
const TOKEN_KEPT_MS = 45 * 60_000;
const JWT_KEPT_MS = 5 * 60_000;
const CACHED_ANSWER_CHARACTERS = 16_000_000;

const appSchema = z.object({ slug: z.string(), owner: z.object({ login: z.string().optional() }).nullable() });
const tokenSchema = z.object({ token: z.string(), permissions: z.record(z.string(), z.string()).default({}) });

export interface AppIdentity {
  slug: string;
  /** The login under which the App writes. */
  login: string;
  owner: string | undefined;
}

type Permissions = Record<string, "read" | "write">;

interface Options {
  settings: Settings;
  pacer: WritePacer;
  log: Logger;
  redact(text: string): string;
}

/** The GitHub App: who it is, its tokens, and a client for each repository. */
export function createGitHubApp({ settings, pacer, log, redact }: Options) {
  const transport = createTransport(settings.apiUrl, log);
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
  async function mint(repo: RepoRef, permissions?: Permissions): Promise<Token> {
    const path = `/app/installations/${repo.installationId}/access_tokens`;
    const scope = repo.id ? { repository_ids: [repo.id] } : { repositories: [repo.name] };
    const { data } = await request({ method: "POST", path, body: { ...scope, permissions } });
    const minted = parseAnswer(tokenSchema, data, path);
    return new Token(minted.token, minted.permissions);
  }

  /** A token that is not kept, for a program that Kody runs. */
  const mintToken = async (...scope: Parameters<typeof mint>) => (await mint(...scope)).value;

  const tokens = new LRUCache<string, Token, Parameters<typeof mint>>({
    max: 10_000,
    ttl: TOKEN_KEPT_MS,
    ignoreFetchAbort: true,
    fetchMethod: (_key, _stale, { context }) => mint(...context),
  });

  /** With `permissions`, its tokens have only those. */
  function forRepo(repo: RepoRef, permissions?: Permissions): RepoApi {
    const key = `${repo.installationId}/${repo.id || repo.name} ${JSON.stringify(permissions)}`;
    return new RepoApi(repo, {
      transport,
      answers,
      pacer,
      redact,
      serverUrl: settings.serverUrl,
      tokens: ({ renew }) => tokens.forceFetch(key, { context: [repo, permissions], forceRefresh: renew }),
      identity,
      commitEmail,
    });
  }

  /** A client for a repository of which only the name is known, good for asking GitHub for the rest. */
  function forName(repo: Pick<RepoRef, "installationId" | "owner" | "name">, permissions?: Permissions): RepoApi {
    return forRepo({ ...repo, id: 0, defaultBranch: "", private: true }, permissions);
  }

  async function serves(owner: string): Promise<boolean> {
    const allowed = settings.allowedOwners ?? [(await identity()).owner?.toLowerCase()];
    return allowed.includes("*") || allowed.includes(owner.toLowerCase());
  }

  return { request, identity, mintToken, forRepo, forName, serves };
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
