import type { IncomingHttpHeaders } from "node:http";
import type { z } from "zod";
import { describeIssues } from "../../src/errors.ts";
import { type Actor, authorize, type Permission, userOf } from "./auth.ts";
import type { Hub } from "./hub.ts";
import type { Account, Entity, Repo, Role } from "./model.ts";
import { found, Refusal, Reply } from "./reply.ts";

export interface Call {
  hub: Hub;
  actor: Actor;
  url: URL;
  headers: IncomingHttpHeaders;
  params: Record<string, string>;
  body: unknown;
}

export interface RepoCall extends Call {
  repo: Repo;
}

export interface Route {
  method: string;
  template: string;
  pattern: RegExp;
  /** Gives a `Reply`, or the JSON of a 200. */
  handle(call: Call): unknown;
}

function patternOf(name: string): string {
  if (/_(id|number)$/.test(name)) return "\\d+";
  return ["path", "ref", "branch", "basehead", "tag"].includes(name) ? ".*" : "[^/]+";
}

/** `spec` is a method and a path, spelled as in GitHub's description. */
export function route(spec: string, handle: Route["handle"]): Route {
  const [method = "", template = ""] = spec.split(" ");
  const source = template.replace(/\{(\w+)\}/g, (_, name) => `(?<${name}>${patternOf(name)})`);
  // An empty path, which names the root folder, may come without its slash.
  const pattern = new RegExp(`^${source.replace("/(?<path>", "(?:/|$)(?<path>")}$`);
  return { method, template, pattern, handle };
}

/** A route below `/repos/{owner}/{repo}`, with what the App and what a person need in order to call it. */
export function repoRoute(spec: string, app: Permission, person: Role, handle: (call: RepoCall) => unknown): Route {
  const [method, path = ""] = spec.split(" ");
  return route(`${method} /repos/{owner}/{repo}${path}`, (call) => {
    const repo = found(call.hub.repo(param(call, "owner"), param(call, "repo")));
    authorize(call.actor, repo, app, person);
    return handle({ ...call, repo });
  });
}

/** A route for the App's JWT alone. */
export function appRoute(spec: string, handle: Route["handle"]): Route {
  return route(spec, (call) => {
    if (call.actor.kind !== "app") throw new Refusal(401, "A JSON web token could not be decoded");
    return handle(call);
  });
}

export function param(call: Call, name: string): string {
  return decodeURIComponent(call.params[name] ?? "");
}

export function query(call: Call, name: string): string | undefined {
  return call.url.searchParams.get(name) ?? undefined;
}

export function input<T>(call: Call, schema: z.ZodType<T>): T {
  const parsed = schema.safeParse(call.body ?? {});
  if (!parsed.success) throw new Refusal(422, `Invalid request.\n\n${describeIssues(parsed.error).join("\n")}`);
  return parsed.data;
}

/** Who a write is made by: a person, or the App's bot. */
export function sender(call: Call): Account {
  const user = userOf(call.actor);
  if (!user) throw new Refusal(401, "Requires authentication");
  return user;
}

export function signedIn(call: Call): Account {
  if (call.actor.kind === "installation") throw new Refusal(403, "Resource not accessible by integration");
  return sender(call);
}

export function entity<K extends Entity["kind"]>(call: RepoCall, kind: K, name: string) {
  const item = call.hub.entities.get(Number(param(call, name)));
  const fits = item?.kind === kind && "repo" in item && item.repo === call.repo;
  return found(fits && item) as Extract<Entity, { kind: K }>;
}

export function pageSize(call: Call): number {
  return Math.min(Math.max(Number(query(call, "per_page")) || 30, 1), 100);
}

export function link(call: Call, rel: string, name: string, value: unknown): string {
  const url = new URL(call.url);
  url.searchParams.set(name, String(value));
  return `<${url}>; rel="${rel}"`;
}

/** One page of a list. With `wrap`, the page goes inside an object. */
export function paged<T, V>(call: Call, items: T[], view: (item: T) => V, wrap?: (page: V[]) => object): Reply {
  const size = pageSize(call);
  const page = Math.max(Number(query(call, "page")) || 1, 1);
  const last = Math.ceil(items.length / size);
  const rels = { ...(page > 1 && { prev: page - 1, first: 1 }), ...(page < last && { next: page + 1, last }) };
  const links = Object.entries(rels).map(([rel, number]) => link(call, rel, "page", number));
  const views = items.slice((page - 1) * size, page * size).map((item) => view(item));
  return new Reply(200, wrap ? wrap(views) : views, links.length > 0 ? { link: links.join(", ") } : {});
}

export function counted<T>(call: Call, key: string, items: T[], view: (item: T) => unknown): Reply {
  return paged(call, items, view, (page) => ({ total_count: items.length, [key]: page }));
}
