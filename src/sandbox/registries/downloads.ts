import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { text } from "node:stream/consumers";
import type { ConnectionOptions } from "node:tls";
import { request, systemResolve } from "../network/dial.ts";
import { type Target, targetOf } from "../network/hosts.ts";
import type { Registry, Visit } from "./manager.ts";

const VISIT_TIMEOUT_MS = 8000;
const MAX_REDIRECTS = 5;

/**
 * The addresses that a download from the registry passes through. Kody asks with no credential, so a private
 * registry may send it to a sign-in page. That leads to no file, and so gives no address.
 */
export async function findDownloads(
  registry: Registry,
  upstreamFor: (target: Target) => URL | undefined,
  tlsFor: (target: Target) => Promise<ConnectionOptions>,
): Promise<string[]> {
  const passed: string[] = [];
  const visit: Visit = async (start, method) => {
    const signal = AbortSignal.timeout(VISIT_TIMEOUT_MS);
    const trail: string[] = [];
    for (let url = new URL(start); trail.push(url.href) <= MAX_REDIRECTS + 1; ) {
      const target = targetOf(url);
      const upstream = upstreamFor(target);
      const route = upstream ? { upstream } : { addresses: await systemResolve(target.name) };
      const tls = url.protocol === "https:" ? await tlsFor(target) : undefined;
      const outgoing = await request(url, route, { method, headers: { "user-agent": "kody" }, signal }, { tls });
      const [response] = (await once(outgoing.end(), "response")) as [IncomingMessage];
      outgoing.on("error", (error) => response.destroy(error));
      const body = await text(response);
      const { statusCode = 0, headers } = response;
      // 501 is for good: the host does not take HEAD.
      if ((statusCode >= 500 && statusCode !== 501) || statusCode === 429) throw new Error(`it answered ${statusCode}`);
      if (statusCode >= 300 && statusCode < 400 && headers.location) {
        url = new URL(headers.location, url);
        continue;
      }
      const isPage = statusCode !== 404 && headers["content-type"]?.startsWith("text/html");
      if (method === "HEAD" && isPage) return { url: start, text: "" };
      passed.push(...trail);
      return { url: url.href, text: body };
    }
    throw new Error("it redirects too often");
  };
  const found = (await registry.downloads?.(visit)) ?? [];
  return found.length > 0 ? [...found, ...passed] : [];
}
