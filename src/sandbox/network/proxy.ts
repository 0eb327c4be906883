import {
  createServer,
  type IncomingHttpHeaders,
  type IncomingMessage,
  type Server,
  type ServerResponse,
  STATUS_CODES,
} from "node:http";
import { isIP } from "node:net";
import { type Duplex, pipeline } from "node:stream";
import { PROXY_PORT } from "../protocol.ts";
import type { NetworkOptions } from "../types.ts";
import { dial, type Route, request, systemResolve } from "./dial.ts";
import { describeTarget, isPublicAddress, matchesAny, parseWebUrl, type Target, targetOf } from "./hosts.ts";

const MAX_CONNECTIONS = 512;
/** A program that tries thousands of hosts must not fill the run's report. */
const MAX_REPORTED_HOSTS = 100;
const HOP_HEADERS = /^(connection|keep-alive|proxy-.*|te|trailer|upgrade)$/;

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

interface Outside {
  isRegistry(target: Target): Promise<boolean>;
  upstreamFor(target: Target): URL | undefined;
}

class Refusal extends Error {}

/** One run's HTTP proxy. It opens tunnels and forwards plain requests, to what the run may reach and nowhere else. */
export function createProxy(options: NetworkOptions, outside: Outside): { server: Server; close(): void } {
  const refused = oncePerHost(options.onRefused);
  const reached = oncePerHost(options.onReached);
  const resolve = async (name: string) => (isIP(name) ? [name] : (options.resolve ?? systemResolve)(name));

  async function routeTo(target: Target): Promise<Route> {
    const upstream = outside.upstreamFor(target);
    const isOpenIfPublic = options.allowPublic || matchesAny(options.publicHosts ?? [], target);
    // A name that is not allowed is never looked up, since a look-up can carry data out by itself.
    if (isOpenIfPublic) {
      const addresses = await resolve(target.name).catch(() => []);
      // Behind a company's proxy, public names often do not resolve at all, while its own do.
      if (addresses.length === 0 && upstream && target.name.includes(".")) return { upstream };
      if (addresses.length > 0 && addresses.every(isPublicAddress)) return upstream ? { upstream } : { addresses };
    }
    if (matchesAny(options.hosts, target) || (await outside.isRegistry(target))) {
      if (upstream) return { upstream };
      const addresses = await resolve(target.name);
      if (addresses.length === 0) throw new Error("it has no address");
      return { addresses };
    }
    refused(target);
    const why = isOpenIfPublic ? "it has no public address" : "it is not a package registry or an allowed host";
    throw new Refusal(`Kody's sandbox may not reach ${describeTarget(target)}: ${why}.`);
  }

  async function tunnel(incoming: IncomingMessage, client: Duplex, head: Buffer): Promise<void> {
    client.on("error", () => client.destroy());
    const signal = untilClosed(client);
    try {
      const target = targetOf(requireUrl(`https://${incoming.url}`));
      const remote = await dial(target, await routeTo(target), signal);
      reached(target);
      client.write("HTTP/1.1 200 Connection Established\r\n\r\n");
      remote.write(head);
      client.on("close", () => remote.destroy()).pipe(remote);
      remote.on("error", () => client.destroy()).pipe(client);
    } catch (error) {
      const { status, text } = explain(error);
      client.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\nConnection: close\r\n\r\n${text}`, () =>
        client.destroy(),
      );
    }
  }

  async function forward(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const fail = (error: unknown) => {
      const { status, text } = explain(error);
      if (response.headersSent) response.destroy();
      else response.writeHead(status, STATUS_CODES[status]).end(text);
    };
    const signal = untilClosed(response);
    try {
      const url = requireUrl(incoming.url ?? "");
      const target = targetOf(url);
      const route = await routeTo(target);
      // The answer to TRACE, and a proxy's error page, can quote the request with the operator's login in it.
      const hasLogin = "upstream" in route && route.upstream.username !== "";
      if (hasLogin && incoming.method === "TRACE") throw new Refusal("Kody's proxy does not forward TRACE.");
      const outgoing = await request(url, route, {
        method: incoming.method,
        headers: endToEnd(incoming.headers),
        signal,
      });
      outgoing.on("error", fail).on("response", (answer) => {
        reached(target);
        const status = answer.statusCode ?? 502;
        try {
          if (hasLogin && status >= 400) response.writeHead(status).end();
          else pipeline(answer, response.writeHead(status, endToEnd(answer.headers)), () => {});
        } catch (error) {
          fail(error); // A status or a header that Node reads but will not write.
        }
      });
      incoming.pipe(outgoing);
    } catch (error) {
      fail(error);
    }
  }

  const clients = new Set<Duplex>();
  const server = createServer({ requestTimeout: 0 }, forward)
    .on("connect", tunnel)
    .on("connection", (client) => clients.add(client.on("close", () => clients.delete(client))));
  server.maxConnections = MAX_CONNECTIONS;
  return {
    server,
    close() {
      server.close();
      for (const client of clients) client.destroy();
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

function oncePerHost(tell: ((host: string) => void) | undefined): (target: Target) => void {
  const told = new Set<string>();
  return (target) => {
    const host = describeTarget(target);
    if (told.has(host) || told.size >= MAX_REPORTED_HOSTS) return;
    told.add(host);
    tell?.(host);
  };
}
