import { unzipSync } from "node:zlib";
import { runAlone } from "../../sandbox/alone.ts";
import { looksLikeImage } from "../../sandbox/images.ts";
import { type Download, getThrough } from "../../sandbox/network/get.ts";
import { authorityOf, parseWebUrl, targetOf } from "../../sandbox/network/hosts.ts";
import type { NetworkOptions, SandboxHost } from "../../sandbox/types.ts";

const MAX_BYTES = 10 * 2 ** 20;
const MOST_REDIRECTS = 5;
const TIMEOUT_MS = 30_000;
const PARSE_MS = 20_000;
const ACCEPT = "text/markdown, text/html;q=0.9, text/plain;q=0.8, */*;q=0.5";

export type Page = { url: URL; text: string } | { url: URL; image: Buffer };

/** The proxy did not let the request out. */
export class NotOpen extends Error {}

interface Reach {
  host: SandboxHost;
  /** What the run's sandboxes reach. */
  network: Pick<NetworkOptions, "hosts" | "publicHosts" | "resolve">;
  /** A writer gave the address, so no model has had a say in it, or in where its server sends Kody on. */
  isGiven: boolean;
}

/** Downloads a page through a proxy like a sandbox's, with no login and no cookie. */
export async function readPage(first: URL, reach: Reach, stop: AbortSignal): Promise<Page> {
  const signal = AbortSignal.any([stop, AbortSignal.timeout(TIMEOUT_MS)]);
  let url = first;
  for (let redirects = 0; redirects <= MOST_REDIRECTS; redirects++) {
    const { status, headers, body } = await get(url, reach, signal);
    if (status >= 300 && status < 400 && headers.location) {
      const next = URL.canParse(headers.location, url.href) && parseWebUrl(new URL(headers.location, url).href);
      if (!next) throw new Error("It redirects to something that is no web address.");
      url = next;
      continue;
    }
    // An error page's text would reach the model unmarked.
    if (status >= 300) throw new Error(`It could not be read (HTTP ${status}).`);
    if (!body) throw new Error(`It is larger than ${MAX_BYTES / 2 ** 20} MB.`);
    // Some servers have only a compressed copy.
    const bytes = headers["content-encoding"] === "gzip" ? unzipSync(body, { maxOutputLength: MAX_BYTES }) : body;
    return looksLikeImage(bytes)
      ? { url, image: bytes }
      : { url, text: await toText(reach.host, { url, bytes, type: headers["content-type"] ?? "" }, stop) };
  }
  throw new Error(`It redirects more than ${MOST_REDIRECTS} times.`);
}

async function get(url: URL, { host, network, isGiven }: Reach, signal: AbortSignal): Promise<Download> {
  let isRefused = false;
  const proxy = await host.openNetwork({
    ...network,
    downloadHosts: isGiven ? [authorityOf(targetOf(url))] : [],
    allowPublic: false,
    onRefused: () => {
      isRefused = true;
    },
  });
  try {
    const answer = await getThrough(proxy, url, { accept: ACCEPT, maxBytes: MAX_BYTES, signal });
    if (isRefused) throw new NotOpen();
    return answer;
  } catch (error) {
    throw signal.aborted ? new Error(`It did not answer within ${TIMEOUT_MS / 1000} s.`) : error;
  } finally {
    await proxy.close();
  }
}

async function toText(
  host: SandboxHost,
  { url, bytes, type }: { url: URL; bytes: Buffer; type: string },
  signal: AbortSignal,
): Promise<string> {
  const start = bytes.toString("latin1", 0, 2048);
  const isHtml = type ? /html/i.test(type) : /<(!doctype html|html)/i.test(start);
  const text = decode(bytes, /charset=["']?([\w-]+)/i.exec(`${type} ${isHtml ? start : ""}`)?.[1]);
  if (start.startsWith("%PDF") || text.slice(0, 8000).includes("\0"))
    throw new Error("It is neither text nor an image.");
  if (!isHtml) return text;
  // Deep nesting takes an HTML parser quadratic time, which must not hold the worker up.
  const limits = { timeoutMs: PARSE_MS, maxBytes: 4 * MAX_BYTES, signal };
  const { exitCode, stdout } = await runAlone(host, {
    script: "page-text.cjs",
    stdin: text,
    env: { PAGE_URL: url.href },
    ...limits,
  });
  if (exitCode !== 0) throw new Error("Its HTML is too large or too deeply nested to read.");
  return stdout.toString();
}

function decode(bytes: Buffer, charset = "utf-8"): string {
  try {
    return new TextDecoder(charset).decode(bytes);
  } catch {
    return bytes.toString();
  }
}
