import { once } from "node:events";
import {
  createServer,
  type IncomingHttpHeaders,
  type IncomingMessage,
  type Server,
  type ServerResponse,
  STATUS_CODES,
} from "node:http";
import type { Socket } from "node:net";
import { type Duplex, pipeline, Readable } from "node:stream";
import { TLSSocket } from "node:tls";
import { LRUCache } from "lru-cache";
import { PORTS_PATH, PROXY_PORT } from "../protocol.ts";
import type { NetworkOptions } from "../types.ts";
import { dial, type Route, request } from "./dial.ts";
import { authorityOf, describeTarget, parseWebUrl, type Target, targetOf } from "./hosts.ts";
import { type Outside, Policy, Refusal } from "./policy.ts";
import { asRead } from "./read-only.ts";
import { type Answer, RegistryClient } from "./registry-client.ts";

const MAX_CONNECTIONS = 512;
const HOP_HEADERS = /^(connection|keep-alive|proxy-.*|te|trailer|upgrade)$/;
const TLS_HANDSHAKE = 0x16;
/** An install asks one registry thousands of times. */
const ROUTE_KEPT_MS = 30_000;

const PROXY_URL = `http://127.0.0.1:${PROXY_PORT}`;
const OWN_LOOPBACK = "localhost,127.0.0.1,::1,0.0.0.0,sandbox";

/** Sends a sandbox's programs to the proxy, except for the servers that its tests start on its own loopback. */
export const PROXY_ENV = {
  http_proxy: PROXY_URL,
  https_proxy: PROXY_URL,
  no_proxy: OWN_LOOPBACK,
  HTTP_PROXY: PROXY_URL,
  HTTPS_PROXY: PROXY_URL,
  NO_PROXY: OWN_LOOPBACK,
  YARN_HTTP_PROXY: PROXY_URL,
  YARN_HTTPS_PROXY: PROXY_URL,
};

/**
 * One run's HTTP proxy. It opens tunnels and forwards plain requests, to what the run may reach and nowhere else.
 * A tunnel to a package registry ends here, so that each request in it can be judged.
 */
export function createProxy(options: NetworkOptions, outside: Outside): { server: Server; close(): void } {
  const { registries } = outside;
  const policy = new Policy(options, outside);
  const routes = new LRUCache<string, Route>({ max: 100, ttl: ROUTE_KEPT_MS });
  async function routeTo(target: Target): Promise<Route> {
    const route = routes.get(authorityOf(target)) ?? (await policy.routeTo(target));
    routes.set(authorityOf(target), route, { noUpdateTTL: true });
    return route;
  }
  const client = new RegistryClient({
    routeTo,
    tlsFor: (target) => registries.tlsFor(target),
    logins: () => options.registries?.logins() ?? {},
  });
  /** For each tunnel that ends here: the one origin that its requests go to, whatever host they name. */
  const origins = new WeakMap<Duplex, string>();

  /** The way for a tunnel that is passed on unread. */
  async function directRoute(target: Target): Promise<Route | undefined> {
    if (await policy.mirrorFor(target)) return undefined;
    const route = await routeTo(target);
    // Few proxies open a tunnel to port 80.
    if ("upstream" in route && target.port === 80) return undefined;
    return policy.isNamedRegistry(target) || (await policy.isReadOnly(target)) ? undefined : route;
  }

  async function tunnel(incoming: IncomingMessage, socket: Duplex, head: Buffer): Promise<void> {
    socket.on("error", () => socket.destroy());
    const signal = untilClosed(socket);
    try {
      const target = targetOf(requireUrl(`https://${incoming.url}`));
      const route = await directRoute(target);
      const remote = route && (await dial(target, route, signal));
      socket.write("HTTP/1.1 200 Connection Established\r\n\r\n");
      if (!remote) return void intercept(target, socket, head).catch(() => socket.destroy());
      policy.reached(target);
      remote.write(head);
      socket.on("close", () => remote.destroy()).pipe(remote);
      remote.on("error", () => socket.destroy()).pipe(socket);
    } catch (error) {
      const { status, text } = explain(error);
      socket.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\nConnection: close\r\n\r\n${text}`, () =>
        socket.destroy(),
      );
    }
  }

  async function intercept(target: Target, socket: Duplex, head: Buffer): Promise<void> {
    if (head.length === 0) await once(socket, "readable");
    const first: Buffer = head.length > 0 ? head : socket.read();
    const isSecure = first[0] === TLS_HANDSHAKE;
    const secureContext = isSecure ? await registries.certificateFor(target.name) : undefined;
    socket.unshift(first);
    const inner = secureContext ? new TLSSocket(socket as Socket, { isServer: true, secureContext }) : socket;
    origins.set(inner, `${isSecure ? "https" : "http"}://${authorityOf(target)}`);
    intercepted.emit("connection", inner);
  }

  async function serve(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const signal = untilClosed(response);
    try {
      const { url: path = "" } = incoming;
      const origin = origins.get(incoming.socket);
      if (!origin && path.startsWith(PORTS_PATH)) {
        const { name } = targetOf(requireUrl(`http://${path.slice(PORTS_PATH.length)}`));
        return void response.end(JSON.stringify(await policy.portsOf(name)));
      }
      const url = requireUrl(origin ? (path.startsWith("/") ? origin + path : "") : path);
      const { status, headers, body } = await answer(incoming, url, signal);
      policy.reached(targetOf(url));
      pipeline(body, response.writeHead(status, endToEnd(headers)), () => {});
    } catch (error) {
      const { status, text } = explain(error);
      if (response.headersSent) response.destroy();
      else response.writeHead(status, STATUS_CODES[status]).end(text);
    }
  }

  async function answer(incoming: IncomingMessage, url: URL, signal: AbortSignal): Promise<Omit<Answer, "url">> {
    const target = targetOf(url);
    // Trusted set-up that brings a login for the public registry wants packages that no mirror has.
    const mirror = options.allowPublic && incoming.headers.authorization ? undefined : await policy.mirrorFor(target);
    if (!mirror) await routeTo(target);
    const isReadOnly = mirror !== undefined || (await policy.isReadOnly(target));
    // What a step that publishes sends with a login of its own goes as it is.
    const wantsLogin = policy.isNamedRegistry(target) && incoming.method === "GET" && !incoming.headers.authorization;
    if (!isReadOnly && !wantsLogin) return forward(incoming, url, signal);

    const question = await asRead(incoming, url, signal);
    if (!question) {
      policy.refusedWrite(target);
      throw new Refusal(`Kody's sandbox may only download from ${describeTarget(target)}, so nothing was sent.`);
    }
    if (!mirror) return client.ask(url, question);
    // What is meant for the public registry is not for the mirror's eyes.
    const { authorization: _, ...headers } = question.headers;
    return mirror.answer(url, { ...question, headers }, (address, asked) => client.follow(address, asked));
  }

  async function forward(incoming: IncomingMessage, url: URL, signal: AbortSignal): Promise<Omit<Answer, "url">> {
    const route = await routeTo(targetOf(url));
    // The answer to TRACE, and a proxy's error page, can quote the request with the operator's login in it.
    const hasLogin = url.protocol === "http:" && "upstream" in route && route.upstream.username !== "";
    if (hasLogin && incoming.method === "TRACE") throw new Refusal("Kody's proxy does not forward TRACE.");
    const tls = url.protocol === "https:" ? await registries.tlsFor(targetOf(url)) : undefined;
    const sent = { method: incoming.method, headers: endToEnd(incoming.headers), signal };
    const outgoing = incoming.pipe(await request(url, route, sent, { tls }));
    const [body] = (await once(outgoing, "response")) as [IncomingMessage];
    outgoing.on("error", (error) => body.destroy(error));
    const status = body.statusCode ?? 502;
    return hasLogin && status >= 400
      ? { status, headers: {}, body: Readable.from([]) }
      : { status, headers: body.headers, body };
  }

  const sockets = new Set<Duplex>();
  // A package manager takes a connection that closes under it for a failure, so an idle one stays open.
  const intercepted = createServer({ requestTimeout: 0, keepAliveTimeout: 0 }, serve);
  const server = createServer({ requestTimeout: 0 }, serve)
    .on("connect", tunnel)
    .on("connection", (socket) => sockets.add(socket.on("close", () => sockets.delete(socket))));
  server.maxConnections = MAX_CONNECTIONS;
  return {
    server,
    close() {
      server.close();
      client.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}

function requireUrl(text: string): URL {
  const url = parseWebUrl(text);
  if (!url) throw new Refusal("Kody's proxy takes CONNECT requests and requests for whole http:// addresses.");
  return url;
}

function explain(error: unknown): { status: number; text: string } {
  if (error instanceof Refusal) return { status: 403, text: `${error.message}\n` };
  // The error's own message would give away addresses on the operator's network.
  const cause = (error as NodeJS.ErrnoException).code ?? (error as Error).message;
  return { status: 502, text: `Kody's proxy could not reach the host: ${cause}.\n` };
}

function untilClosed(stream: Duplex | ServerResponse): AbortSignal {
  const controller = new AbortController();
  stream.once("close", () => controller.abort());
  return controller.signal;
}

function endToEnd(headers: IncomingHttpHeaders): IncomingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !HOP_HEADERS.test(name)));
}
