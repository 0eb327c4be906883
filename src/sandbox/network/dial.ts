import { lookup } from "node:dns/promises";
import { once, setMaxListeners } from "node:events";
import http, {
  type ClientRequest,
  type ClientRequestArgs,
  type IncomingMessage,
  type OutgoingHttpHeaders,
} from "node:http";
import https from "node:https";
import net, { type LookupFunction, type Socket } from "node:net";
import { unescape as decodeLeniently } from "node:querystring";
import type { Duplex } from "node:stream";
import tls, { type ConnectionOptions } from "node:tls";
import type { Environment } from "../../config/environment.ts";
import { KodyError } from "../../errors.ts";
import { authorityOf, isLoopback, parseWebUrl, type Target, targetOf } from "./hosts.ts";

/** How to get to a target: straight to addresses that have been checked, or through the operator's own proxy. */
export type Route = { addresses: string[] } | { upstream: URL };

export async function systemResolve(name: string): Promise<string[]> {
  return (await lookup(name, { all: true })).map(({ address }) => address);
}

/** Reads `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`, in either letter case. */
export function readUpstream(environment: Environment): (target: Target) => URL | undefined {
  const setting = (name: string) => (environment[name.toLowerCase()] || environment[name] || "").trim();
  const [secure, plain] = ["HTTPS_PROXY", "HTTP_PROXY"].map((name) => {
    const value = setting(name);
    const url = parseWebUrl(value.includes("://") ? value : `http://${value}`);
    if (value && !url) throw new KodyError("settings", `${name} must be an http:// or https:// address.`);
    return url;
  });
  const exempt = setting("NO_PROXY")
    .toLowerCase()
    .split(/[\s,]+/)
    .map((entry) => entry.replace(/^\*?\./, ""));
  return ({ name, port }) => {
    const isExempt = exempt.some(
      (entry) => entry === "*" || [name, `${name}:${port}`].some((own) => `.${own}`.endsWith(`.${entry}`)),
    );
    if (isExempt || isLoopback(name)) return undefined;
    return port === 80 ? plain : (secure ?? plain);
  };
}

/** An abort can come when nobody is using the connection any more, and an unheard error would end the process. */
function ignoreLateError(): void {}

/** A raw connection to the target. */
export async function dial(target: Target, route: Route, signal: AbortSignal): Promise<Socket> {
  if ("addresses" in route) {
    const socket = connectTo(target, route.addresses, signal);
    await once(socket.on("error", ignoreLateError), "connect");
    return socket;
  }
  const authority = authorityOf(target);
  const connect = askUpstream(route.upstream, {
    method: "CONNECT",
    path: authority,
    headers: { host: authority },
    signal,
  });
  const [response, socket, head] = (await once(connect.on("error", ignoreLateError).end(), "connect")) as [
    IncomingMessage,
    Socket,
    Buffer,
  ];
  if (response.statusCode !== 200) {
    socket.destroy();
    throw new Error(`the upstream proxy answered ${response.statusCode}`);
  }
  socket.unshift(head);
  return socket;
}

interface RequestOptions {
  method: string | undefined;
  headers: OutgoingHttpHeaders;
  signal: AbortSignal;
}

type Open = (signal: AbortSignal) => Promise<Socket>;

/** Keeps connections open between requests, since an install makes thousands. */
export class Pool extends http.Agent {
  readonly #closed = new AbortController();

  constructor() {
    super({ keepAlive: true });
    setMaxListeners(0, this.#closed.signal);
  }

  override getName({ origin }: ClientRequestArgs & { origin?: string }): string {
    return origin ?? "";
  }

  override createConnection(
    { open }: ClientRequestArgs & { open?: Open },
    done?: (error: Error | null, socket: Duplex) => void,
  ): undefined {
    open?.(this.#closed.signal).then(
      (socket) => done?.(null, socket),
      (error) => done?.(error, undefined as never),
    );
  }

  override destroy(): void {
    this.#closed.abort();
    super.destroy();
  }
}

/** One request. Without a pool, it has a connection of its own. */
export async function request(
  url: URL,
  route: Route,
  given: RequestOptions,
  { tls: trust, pool }: { tls?: ConnectionOptions; pool?: Pool } = {},
): Promise<ClientRequest> {
  const target = targetOf(url);
  const path = url.pathname + url.search;
  const options = { ...given, headers: { ...given.headers, host: url.host } };
  if (url.protocol === "http:" && "upstream" in route) {
    return askUpstream(route.upstream, { ...options, path: url.origin + path });
  }
  const open: Open = async (signal) => {
    const socket = await dial(target, route, signal);
    socket.allowHalfOpen = false;
    const servername = net.isIP(target.name) ? undefined : target.name;
    return url.protocol === "https:" ? tls.connect({ ...trust, socket, host: target.name, servername }) : socket;
  };
  if (pool) return http.request({ ...options, path, agent: pool, ...{ origin: url.origin, open } });
  const socket = await open(options.signal);
  return http.request({ ...options, path, createConnection: () => socket });
}

/** The name is not looked up again, so it cannot change its answer between the check and the connection. */
function connectTo({ name, port }: Target, addresses: string[], signal: AbortSignal): Socket {
  const checked = addresses.map((address) => ({ address, family: net.isIP(address) }));
  const lookup: LookupFunction = (_name, _options, done) => process.nextTick(done, null, checked);
  return net.connect({ host: name, port, lookup, autoSelectFamily: true, allowHalfOpen: true, noDelay: true, signal });
}

function askUpstream(upstream: URL, options: RequestOptions & { path: string }): ClientRequest {
  const { name, port } = targetOf(upstream);
  // Unlike `decodeURIComponent`, this takes a password with a bare % in it.
  const login = Buffer.from(decodeLeniently(`${upstream.username}:${upstream.password}`));
  const headers = {
    ...options.headers,
    ...(upstream.username && { "proxy-authorization": `Basic ${login.toString("base64")}` }),
  };
  const servername = net.isIP(name) ? "" : name;
  return (upstream.protocol === "https:" ? https : http).request({
    ...options,
    headers,
    host: name,
    port,
    servername,
    agent: false,
  });
}
