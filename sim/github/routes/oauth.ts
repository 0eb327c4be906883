import { createHash, randomBytes } from "node:crypto";
import { z } from "zod";
import type { Account } from "../model.ts";
import { formPage, loginSchema, redirectWith } from "../pages.ts";
import { found, Refusal, Reply } from "../reply.ts";
import { type Call, input, type Route, route } from "../route.ts";

const codeLifeMs = 600_000;
const tokenLifeSeconds = 28_800;
const refreshLifeSeconds = 15_897_600;

const authorizeSchema = z.object({
  client_id: z.string(),
  redirect_uri: z.url().optional(),
  state: z.string().optional(),
  code_challenge: z.string().length(43).optional(),
  code_challenge_method: z.literal("S256").optional(),
});

interface Grant {
  user: Account;
  redirect?: string;
  challenge?: string | undefined;
  expiresAtMs: number;
}

function checkAuthorize(call: Call) {
  const { clientId, callbackUrls } = call.hub;
  const request = input(call, authorizeSchema);
  found(request.client_id === clientId);
  const redirect = request.redirect_uri ?? callbackUrls?.[0];
  if (!redirect || (callbackUrls && !callbackUrls.includes(redirect))) {
    throw new Refusal(400, "The redirect_uri is not associated with this application.");
  }
  if (request.code_challenge && !request.code_challenge_method)
    throw new Refusal(400, "code_challenge_method must be S256.");
  return { ...request, redirect };
}

export function oauthRoutes(): Route[] {
  // Codes and refresh tokens alike, each good for one use.
  const grants = new Map<string, Grant>();

  function exchange(call: Call): Record<string, string | number> {
    const { hub } = call;
    const given = { ...Object.fromEntries(call.url.searchParams), ...input(call, z.record(z.string(), z.string())) };
    const failure = (error: string, error_description: string) => ({ error, error_description });
    if (given.client_id !== hub.clientId || given.client_secret !== hub.clientSecret) {
      return failure("incorrect_client_credentials", "The client_id and/or client_secret passed are incorrect.");
    }
    const key = given.refresh_token ?? given.code ?? "";
    const grant = grants.get(key);
    grants.delete(key);
    const proof = createHash("sha256")
      .update(given.code_verifier ?? "")
      .digest("base64url");
    if (!grant || grant.expiresAtMs < hub.nowMs() || (grant.challenge ?? proof) !== proof) {
      return failure(
        given.refresh_token ? "bad_refresh_token" : "bad_verification_code",
        "The code passed is incorrect or expired.",
      );
    }
    if (given.redirect_uri && grant.redirect && given.redirect_uri !== grant.redirect) {
      return failure(
        "redirect_uri_mismatch",
        "The redirect_uri MUST match the registered callback URL for this application.",
      );
    }
    const access_token = `ghu_${randomBytes(18).toString("hex")}`;
    const refresh_token = `ghr_${randomBytes(38).toString("hex")}`;
    hub.userTokens.set(access_token, { user: grant.user, expiresAtMs: hub.nowMs() + tokenLifeSeconds * 1000 });
    grants.set(refresh_token, { user: grant.user, expiresAtMs: hub.nowMs() + refreshLifeSeconds * 1000 });
    const lives = { expires_in: tokenLifeSeconds, refresh_token_expires_in: refreshLifeSeconds };
    return { access_token, refresh_token, ...lives, scope: "", token_type: "bearer" };
  }

  return [
    route("GET /login/oauth/authorize", (call) => {
      const { login, ...hidden } = Object.fromEntries(call.url.searchParams);
      checkAuthorize({ ...call, body: hidden });
      const field = { label: "Login", name: "login", value: login };
      return formPage({
        title: `Sign in to ${call.hub.app.name}`,
        action: call.url.pathname,
        hidden,
        field,
        button: "Authorize",
      });
    }),
    route("POST /login/oauth/authorize", (call) => {
      const { redirect, state, code_challenge: challenge } = checkAuthorize(call);
      const user = call.hub.account(input(call, z.object({ login: loginSchema })).login);
      const { isPrivate, owner } = call.hub.app;
      // The person is left on GitHub's page, and the App never hears of it.
      found(!isPrivate || user === owner || owner.members?.has(user));
      const code = randomBytes(10).toString("hex");
      grants.set(code, { user, redirect, challenge, expiresAtMs: call.hub.nowMs() + codeLifeMs });
      return redirectWith(redirect, { code, state });
    }),
    // A failure is a 200 too, and the answer is a form unless JSON is asked for.
    route("POST /login/oauth/access_token", (call) => {
      const answer = exchange(call);
      if (call.headers.accept?.includes("application/json")) return answer;
      const form = new URLSearchParams(
        Object.entries(answer).map(([name, value]): [string, string] => [name, String(value)]),
      );
      return new Reply(200, form.toString(), { "content-type": "application/x-www-form-urlencoded" });
    }),
  ];
}
