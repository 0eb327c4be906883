import type { CookieSerializeOptions } from "@fastify/cookie";
import type { FastifyReply, FastifyRequest } from "fastify";
import { LRUCache } from "lru-cache";
import { statusOf } from "../../github/failure.ts";
import type { Services } from "../../services/services.ts";
import { originOf } from "../http.ts";
import { createGitHubUsers } from "./github-user.ts";
import { createSessions, type Session } from "./sessions.ts";
import { createTokenCheck } from "./token-check.ts";

const SESSION_COOKIE = "kody_session";
const LONGEST_TRUST_MS = 60_000;
const SWEEPS_TRUSTED = 6;
const RENEW_AT_MOST_EVERY_MS = 2000;

/** Whoever a request comes from. */
export interface Viewer {
  /** A GitHub login, or `admin` for whoever has the admin token. */
  login: string;
  isAdmin: boolean;
  /** Undefined for the operator, who sees every repository. */
  repoIds: ReadonlySet<number> | undefined;
  /** The same person, with their access as GitHub has it now. */
  renew?(): Promise<Viewer>;
}

export const admin: Viewer = { login: "admin", isAdmin: true, repoIds: undefined };

export function maySee({ repoIds }: Viewer, repoId: number): boolean {
  return repoIds?.has(repoId) ?? true;
}

export function bearerToken(request: FastifyRequest): string | undefined {
  return request.headers.authorization?.match(/^Bearer +(.+)$/i)?.[1];
}

/** Says who a request comes from and what they may see, and signs browsers in and out. */
export function createViewers(services: Services) {
  const { settings } = services;
  const sessions = createSessions(services);
  const users = createGitHubUsers(services);
  const isAdminToken = createTokenCheck(settings.adminToken);
  /** How long GitHub's word on a person's access is taken. Each renewal draws on that person's own rate limit. */
  const trustMs = Math.min(SWEEPS_TRUSTED * settings.sweepMs, LONGEST_TRUST_MS);
  const access = new LRUCache<string, ReadonlySet<number>>({
    max: 10_000,
    ttl: trustMs,
    ignoreFetchAbort: true,
    noDeleteOnFetchRejection: true,
    fetchMethod: (token) => users.writableRepos(token),
  });

  /** Renewed ahead of time, so that an open page does not wait for GitHub. Once out of date it is never used. */
  async function writableRepos(token: string): Promise<ReadonlySet<number>> {
    const known = access.get(token);
    if (!known) return access.forceFetch(token);
    if (access.getRemainingTTL(token) < trustMs / 2) access.fetch(token, { forceRefresh: true }).catch(() => {});
    return known;
  }

  async function member(login: string, token: string): Promise<Viewer> {
    const renew = async () => {
      const isRecent = trustMs - access.getRemainingTTL(token) < RENEW_AT_MOST_EVERY_MS;
      if (!isRecent) await access.fetch(token, { forceRefresh: true });
      return member(login, token);
    };
    const repoIds = await writableRepos(token);
    // A login can pass to a stranger, so the name alone makes no operator.
    if (repoIds.size > 0 && settings.operators.includes(login.toLowerCase())) return { ...admin, login };
    return { login, isAdmin: false, repoIds, renew };
  }

  /** `Lax`, so that the link in a state comment opens signed in. */
  function cookieOptions(request: FastifyRequest): CookieSerializeOptions {
    return { path: "/", httpOnly: true, sameSite: "lax", secure: originOf(request, settings).startsWith("https:") };
  }

  async function identify(request: FastifyRequest): Promise<Viewer | undefined> {
    const bearer = bearerToken(request);
    if (bearer) return isAdminToken(bearer, request.ip) ? admin : undefined;
    const secret = request.cookies[SESSION_COOKIE];
    const session = secret && (await sessions.find(secret));
    if (!session) return undefined;
    if (session.role === "admin") return admin;
    try {
      return await member(session.login, session.token);
    } catch (error) {
      // The person has revoked the App's authorisation, or their token has expired.
      if (statusOf(error) !== 401) throw error;
      await sessions.end(secret);
      return undefined;
    }
  }

  const endSession = (request: FastifyRequest) => sessions.end(request.cookies[SESSION_COOKIE] ?? "");

  async function signIn(reply: FastifyReply, session: Session, lifeMs: number): Promise<void> {
    await endSession(reply.request);
    const options = { ...cookieOptions(reply.request), maxAge: Math.floor(lifeMs / 1000) };
    reply.setCookie(SESSION_COOKIE, await sessions.start(session, lifeMs), options);
  }

  async function signOut(reply: FastifyReply): Promise<void> {
    await endSession(reply.request);
    reply.clearCookie(SESSION_COOKIE, cookieOptions(reply.request));
  }

  return { sessions, users, trustMs, writableRepos, isAdminToken, cookieOptions, identify, signIn, signOut };
}

export type Viewers = ReturnType<typeof createViewers>;
