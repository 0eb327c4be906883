import { lookup } from "node:dns/promises";
import { once } from "node:events";
import http, { type ClientRequest, type IncomingMessage, type OutgoingHttpHeaders } from "node:http";
import https from "node:https";
import net, { type LookupFunction, type Socket } from "node:net";
import { unescape as decodeLeniently } from "node:querystring";
import tls from "node:tls";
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

/** One request, on a connection of its own. */
export async function request(url: URL, route: Route, given: RequestOptions): Promise<ClientRequest> {
  const target = targetOf(url);
  const path = url.pathname + url.search;
  const options = { ...given, headers: { ...given.headers, host: url.host } };
  if (url.protocol === "http:" && "upstream" in route) {
    return askUpstream(route.upstream, { ...options, path: url.origin + path });
  }
  const socket = await dial(target, route, options.signal);
  const servername = net.isIP(target.name) ? undefined : target.name;
  const createConnection = () =>
    url.protocol === "https:" ? tls.connect({ socket, host: target.name, servername }) : socket;
  return http.request({ ...options, path, createConnection });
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
