import { createHash } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import { buffer } from "node:stream/consumers";
import { gunzipSync } from "node:zlib";
import { type Actor, authenticate, credentialOf, isApps } from "./auth.ts";
import { type RequestFault, wait } from "./faults.ts";
import { gitPath, serveGit } from "./git/http.ts";
import type { Hub } from "./hub.ts";
import { primaryLimit, secondaryLimit } from "./limits.ts";
import { fullName } from "./model.ts";
import { found, Refusal, Reply, toJson } from "./reply.ts";
import type { Route } from "./route.ts";

const apiVersion = "2022-11-28";

interface Incoming {
  method: string;
  url: URL;
  /** Without Enterprise Server's prefix. */
  path: string;
  headers: IncomingMessage["headers"];
  content: Buffer;
  credential: string;
}

export function requestListener(hub: Hub, routes: Route[]) {
  // Longest first, so that `commits/{ref}/status` is tried before `commits/{ref}`, whose ref may hold slashes.
  const depth = (route: Route) => route.template.split("/").length;
  const ordered = routes.toSorted((a, b) => depth(b) - depth(a));

  async function serve(request: IncomingMessage, response: ServerResponse) {
    const { method = "GET", headers } = request;
    const url = new URL(hub.url + request.url);
    const path = url.pathname.replace(/^\/api(\/v3(?=\/)|(?=\/graphql$))/, "");
    const raw = await buffer(request);
    const content = headers["content-encoding"] === "gzip" ? gunzipSync(raw) : raw;
    const incoming = { method, url, path, headers, content, credential: credentialOf(headers.authorization) };
    const reply =
      hub.attachments.serve(url, headers.authorization !== undefined) ??
      redirectIfMoved(hub, incoming) ??
      (gitPath.test(path) ? await answerGit(hub, incoming) : await answerApi(hub, ordered, incoming));
    response.writeHead(reply.status, reply.headers).end(reply.body);
    if (method !== "GET" || isApps(incoming.credential)) for (const watcher of hub.watchers) watcher();
  }

  return (request: IncomingMessage, response: ServerResponse) => {
    serve(request, response).catch(() => response.destroy());
  };
}

function repoIn(path: string): [owner: string, name: string] {
  const [, owner = "", name = ""] = gitPath.exec(path) ?? /^\/repos\/([^/]+)\/([^/]+)/.exec(path) ?? [];
  return [owner, name];
}

/** A former name redirects: with 301 for a read, and with 307, which keeps the method and the body, for a write. */
function redirectIfMoved(hub: Hub, { method, url, path }: Incoming): Reply | undefined {
  const [owner, name] = repoIn(path);
  const repo = hub.movedFrom(owner, name);
  if (!repo) return undefined;
  const location = url.href.replace(`/${owner}/${name}`, `/${fullName(repo)}`);
  return new Reply(method === "GET" ? 301 : 307, undefined, { location });
}

async function answerGit(hub: Hub, incoming: Incoming): Promise<Reply> {
  const { url, headers, content, credential } = incoming;
  const reply = await withFaults(hub, incoming, () =>
    serveGit(hub, authenticate(hub, credential), url, headers, content),
  );
  if (reply.status === 200) return reply;
  const { message } = reply.body as { message: string };
  if (url.pathname.includes("/info/lfs/")) return new Reply(reply.status, JSON.stringify({ message }));
  return new Reply(reply.status, message, { "content-type": "text/plain", "www-authenticate": 'Basic realm="GitHub"' });
}

async function answerApi(hub: Hub, routes: Route[], incoming: Incoming): Promise<Reply> {
  const { method, url, path, headers, credential } = incoming;
  const route = routes.find((candidate) => candidate.method === method && candidate.pattern.test(path));
  const resource = path === "/graphql" ? "graphql" : "core";
  let actor = { kind: "anonymous" } as Actor;
  const body = parseBody(incoming);

  const reply = await withFaults(hub, incoming, async () => {
    if (body instanceof Refusal) throw body;
    if ((headers["x-github-api-version"] ?? apiVersion) !== apiVersion) {
      throw new Refusal(400, `The simulator speaks version ${apiVersion} of the API only.`);
    }
    actor = authenticate(hub, credential);
    if (actor.kind === "installation") {
      const writes =
        resource === "graphql" ? /"query":\s*"(\s|\\n)*mutation/.test(`${incoming.content}`) : /^P/.test(method);
      hub.limits.admit(actor.token.installation.id, resource, writes);
    }
    const params = { ...route?.pattern.exec(path)?.groups };
    const result = await found(route).handle({ hub, actor, url, headers, params, body });
    const reply = result instanceof Reply ? result : new Reply(200, result);
    if (!headers.accept?.includes(".full+json")) return reply;
    return new Reply(reply.status, hub.attachments.withHtml(reply.body), reply.headers);
  });

  const isJson = typeof reply.body === "object" && !Buffer.isBuffer(reply.body);
  const text = isJson ? toJson(reply.body) : (reply.body as string | Buffer | undefined);
  const etag =
    method === "GET" &&
    reply.status === 200 &&
    `W/"${createHash("sha1")
      .update(text ?? "")
      .digest("hex")}"`;
  const status = etag && etag === headers["if-none-match"] ? 304 : reply.status;
  const budget =
    actor.kind === "installation" && hub.limits.spend(actor.token.installation.id, resource, status === 304 ? 0 : 1);

  const byApp = isApps(credential);
  if (byApp) hub.requests.push({ method, path, status });
  for (const observer of hub.observers) {
    const answer = isJson && status !== 304 ? JSON.parse(String(text)) : undefined;
    observer({
      kind: "request",
      byApp,
      method,
      path,
      route: route?.template,
      query: url.searchParams,
      body,
      status,
      reply: answer,
    });
  }
  return new Reply(status, status === 304 ? undefined : text, {
    ...(isJson && { "content-type": "application/json; charset=utf-8" }),
    ...(etag && { etag }),
    ...budget,
    ...reply.headers,
  });
}

/** GitHub reads JSON whatever the content type says. Forms come from its own pages and from OAuth clients. */
function parseBody({ content, headers }: Incoming): unknown {
  const text = content.toString();
  if (!text) return undefined;
  if (headers["content-type"]?.includes("form-urlencoded") && !/^\s*[{[]/.test(text)) {
    return Object.fromEntries(new URLSearchParams(text));
  }
  try {
    return JSON.parse(text);
  } catch {
    return new Refusal(400, "Problems parsing JSON");
  }
}

/** Runs a request under whatever fault strikes it, and turns anything thrown into an answer. */
async function withFaults(hub: Hub, { method, path, credential }: Incoming, run: () => Promise<Reply>) {
  try {
    if (!isApps(credential)) return await run();
    const repo = hub.repo(...repoIn(path));
    const fault = hub.faults.forRequest(method, decodeURIComponent(path), gitPath.test(path), repo?.id);
    await wait({ ms: hub.faults.latencyMs + (fault?.ms ?? 0), until: fault?.until });
    if (!fault || fault.effect === "delay") return await run();
    if (fault.effect === "answer") return new Reply(fault.status ?? 200, fault.body ?? {}, fault.headers);
    if (fault.effect === "error-after") await run();
    return refusalFor(fault).reply;
  } catch (error) {
    if (error instanceof Refusal) return error.reply;
    if (error instanceof URIError) return new Refusal(400, "The path has a broken percent escape.").reply;
    return new Refusal(500, `The simulator failed: ${error instanceof Error ? error.stack : error}`).reply;
  }
}

function refusalFor({ effect, status, retryAfter = 1 }: RequestFault): Refusal {
  if (effect === "secondary-limit") return secondaryLimit(retryAfter, status);
  if (effect === "primary-limit") return primaryLimit(Date.now() + retryAfter * 1000, status);
  if (effect === "forbidden") return new Refusal(status ?? 403, "Resource not accessible by integration");
  return new Refusal(status ?? 502, "Server Error");
}
