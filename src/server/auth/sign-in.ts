import { hash } from "node:crypto";
import rateLimit from "@fastify/rate-limit";
import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import { z } from "zod";
import type { Services } from "../../services/services.ts";
import { DAY_MS } from "../../store/keys.ts";
import type { SignInProblem } from "../api-types.ts";
import { originOf, refusal } from "../http.ts";
import { requireAdmin } from "./guard.ts";
import { sendPage } from "./page.ts";
import { randomSecret } from "./sessions.ts";
import type { Viewers } from "./viewers.ts";

/** The App's callback URL is this path at Kody's public address. */
export const CALLBACK_PATH = "/auth/github/callback";

export const ADMIN_SESSION_MS = 14 * DAY_MS;
const CALLBACKS_PER_MINUTE = 20;
/** One for each sign-in, since two tabs may be at it together. */
const flowCookie = (state: string) => `kody_sign_in_${hash("sha256", state).slice(0, 12)}`;
const FLOW_SECONDS = 600;

/** Where to go after signing in: a path of Kody's own, and nothing that a browser could read as another host. */
const nextSchema = z
  .string()
  .regex(/^\/(?!\/)[\w/?&=%.+*~-]{0,1000}$/)
  .catch("/");
const textSchema = z.string().catch("");

/** The routes that are open to anyone. */
export async function signInRoutes(server: FastifyInstance, services: Services, viewers: Viewers): Promise<void> {
  const { settings } = services;
  // Link checkers send HEAD, which must spend nothing.
  const onlyGet = { exposeHeadRoute: false };
  const callbackUrl = (request: FastifyRequest) =>
    `${settings.publicUrl ?? originOf(request, settings)}${CALLBACK_PATH}`;
  const turnBack = (reply: FastifyReply, problem: SignInProblem, next: string) =>
    reply.redirect(`/sign-in?${new URLSearchParams({ problem, next })}`);

  server.get("/sign-in", (_request, reply) => sendPage(reply, settings, viewers, undefined));

  server.post("/auth/token", { onRequest: server.csrfProtection }, async (request, reply) => {
    const { token, next } = z.object({ token: z.string(), next: nextSchema }).parse(request.body);
    if (!viewers.isAdminToken(token, request.ip)) throw refusal(403, "That is not the admin token.");
    await viewers.signIn(reply, { role: "admin" }, ADMIN_SESSION_MS);
    return { next };
  });

  // It is open, so that a member can sign out while GitHub cannot say who they are.
  server.post("/auth/sign-out", { onRequest: server.csrfProtection }, async (_request, reply) => {
    await viewers.signOut(reply);
    return {};
  });

  server.get("/auth/link", onlyGet, async (request, reply) => {
    const { code, next } = z.object({ code: textSchema, next: nextSchema }).parse(request.query);
    if (await viewers.sessions.spendLink(code)) await viewers.signIn(reply, { role: "admin" }, ADMIN_SESSION_MS);
    else if (!(await viewers.identify(request))) return turnBack(reply, "link", next);
    return reply.redirect(next);
  });

  const { clientId, clientSecret } = settings.app;
  if (!clientId || !clientSecret) return;

  server.get("/auth/github", onlyGet, async (request, reply) => {
    const { next } = z.object({ next: nextSchema }).parse(request.query);
    const [state, verifier] = [randomSecret(), randomSecret()];
    const options = { ...viewers.cookieOptions(request), signed: true, maxAge: FLOW_SECONDS };
    const query = new URLSearchParams({
      client_id: clientId,
      redirect_uri: callbackUrl(request),
      state,
      code_challenge: hash("sha256", verifier, "base64url"),
      code_challenge_method: "S256",
    });
    reply.setCookie(flowCookie(state), [state, verifier, next].join(" "), options);
    return reply.redirect(`${settings.serverUrl}/login/oauth/authorize?${query}`);
  });

  // Each of these can cost a request to GitHub in the App's name.
  await server.register(rateLimit, { global: false });
  const limited = { ...onlyGet, config: { rateLimit: { max: CALLBACKS_PER_MINUTE, timeWindow: 60_000 } } };
  server.get(CALLBACK_PATH, limited, async (request, reply) => {
    const answer = z.object({ code: textSchema, state: textSchema }).parse(request.query);
    const [state, verifier, next = "/"] =
      request.unsignCookie(request.cookies[flowCookie(answer.state)] ?? "").value?.split(" ") ?? [];
    reply.clearCookie(flowCookie(answer.state), viewers.cookieOptions(request));
    if (!verifier || answer.state !== state) return turnBack(reply, "expired", next);
    if (!answer.code) return turnBack(reply, "declined", next);
    try {
      const grant = { code: answer.code, code_verifier: verifier, redirect_uri: callbackUrl(request) };
      const { login, token, lifeMs } = await viewers.users.exchange(grant);
      if ((await viewers.writableRepos(token)).size === 0) return turnBack(reply, "no-access", next);
      await viewers.signIn(reply, { role: "member", login, token }, lifeMs);
      return reply.redirect(next);
    } catch (err) {
      request.log.warn({ problem: services.redact(String(err)) }, "a sign-in with GitHub failed");
      return turnBack(reply, "github", next);
    }
  });
}

/** The routes of someone who is signed in. */
export function sessionRoutes(server: FastifyInstance, { settings }: Services, viewers: Viewers): void {
  server.post("/api/sign-in-links", { onRequest: requireAdmin }, async (request) => {
    const { next } = z.object({ next: nextSchema }).parse(request.body ?? {});
    const query = new URLSearchParams({ code: await viewers.sessions.makeLink(), ...(next !== "/" && { next }) });
    return { url: `${originOf(request, settings)}/auth/link?${query}` };
  });
}
