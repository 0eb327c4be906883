import { verify } from "node:crypto";
import { z } from "zod";
import type { Hub } from "./hub.ts";
import { type Account, hasRole, type Permissions, type Repo, type Role, type Token } from "./model.ts";
import { Refusal } from "./reply.ts";

export type Actor =
  | { kind: "anonymous" }
  | { kind: "app" }
  | { kind: "installation"; user: Account; token: Token }
  | { kind: "person"; user: Account };

/** A permission and its level. Where `|` joins two names, either will do. */
export type Permission = `${string}:${"read" | "write"}`;

export const loginPattern = /^[a-z\d][a-z\d-]{0,38}(\[bot\])?$/i;

const claimsSchema = z.object({ iss: z.coerce.string(), iat: z.int(), exp: z.int() });

const unknownToken: Record<number, string> = {
  401: "Bad credentials",
  403: "Resource not accessible by integration",
  404: "Not Found",
};

/** A token keeps the permissions that it was made with. */
export function mayEditWorkflows(actor: Actor): boolean {
  return actor.kind !== "installation" || grants(actor.token.permissions, "workflows:write");
}

export function userOf(actor: Actor): Account | undefined {
  return "user" in actor ? actor.user : undefined;
}

/** The token or password in an `Authorization` header. */
export function credentialOf(header = ""): string {
  const [scheme = "", value = ""] = header.split(" ");
  return /^basic$/i.test(scheme)
    ? Buffer.from(value, "base64")
        .toString()
        .replace(/^[^:]*:/, "")
    : value;
}

/** Whether a credential, valid or not, is of a kind that only the App holds. */
export function isApps(credential: string): boolean {
  return /^(gh[su]_|eyJ.*\.)/.test(credential);
}

export function authenticate(hub: Hub, credential: string): Actor {
  if (!credential) return { kind: "anonymous" };
  if (/^eyJ.*\./.test(credential)) {
    checkJwt(hub, credential);
    return { kind: "app" };
  }
  const token = hub.tokens.get(credential);
  if (token && token.expiresAtMs > hub.nowMs()) {
    if (token.lag && token.lag.asks-- > 0) throw new Refusal(token.lag.status, unknownToken[token.lag.status] ?? "");
    if (token.installation.suspended) throw new Refusal(403, "This installation has been suspended");
    return { kind: "installation", user: hub.bot, token };
  }
  const session = hub.userTokens.get(credential);
  if (session && session.expiresAtMs > hub.nowMs()) return { kind: "person", user: session.user };
  if (loginPattern.test(credential)) return { kind: "person", user: hub.account(credential) };
  throw new Refusal(401, "Bad credentials");
}

/** On real time, because the client that signs the JWT cannot follow the simulator's clock. */
function checkJwt(hub: Hub, jwt: string): void {
  const [header, payload = "", signature = ""] = jwt.split(".");
  const signed = Buffer.from(`${header}.${payload}`);
  const claims =
    verify("RSA-SHA256", signed, hub.keys.publicKey, Buffer.from(signature, "base64url")) &&
    claimsSchema.safeParse(JSON.parse(Buffer.from(payload, "base64url").toString())).data;
  if (!claims) throw new Refusal(401, "A JSON web token could not be decoded");
  if (![String(hub.app.id), hub.clientId].includes(claims.iss)) throw new Refusal(404, "Integration not found");
  const now = Date.now() / 1000;
  if (claims.iat > now) {
    throw new Refusal(
      401,
      "'Issued at' claim ('iat') must be an Integer representing the time that the assertion was issued",
    );
  }
  if (claims.exp <= now) {
    throw new Refusal(
      401,
      "'Expiration time' claim ('exp') must be a numeric value representing the future time at which the assertion expires",
    );
  }
  if (claims.exp > now + 600) throw new Refusal(401, "'Expiration time' claim ('exp') is too far in the future");
}

export function grants(permissions: Permissions, needed: Permission): boolean {
  const [names = "", level] = needed.split(":");
  return names.split("|").some((name) => permissions[name] === "write" || permissions[name] === level);
}

/** Throws unless the actor may do this. A private repository that they cannot see does not exist. */
export function authorize(actor: Actor, repo: Repo, app: Permission, person: Role): void {
  if (actor.kind === "app") throw new Refusal(401, "Bad credentials");
  if (actor.kind === "installation") {
    const { installation, repos, permissions } = actor.token;
    const covered = installation.repos.has(repo) && (repos?.includes(repo) ?? true);
    if (covered && grants(permissions, app)) return;
    if (!covered && repo.private) throw new Refusal(404, "Not Found");
    if (!repo.private && app.endsWith(":read") && person === "read") return;
    const headers = { "x-accepted-github-permissions": app.replace(":", "=") };
    throw new Refusal(403, "Resource not accessible by integration", { headers });
  }
  if (!hasRole(repo, userOf(actor), "read")) throw new Refusal(404, "Not Found");
  if (hasRole(repo, userOf(actor), person)) return;
  if (actor.kind === "anonymous") throw new Refusal(401, "Requires authentication");
  throw new Refusal(403, `Must have ${person} access to this repository.`);
}
