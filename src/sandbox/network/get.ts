import { once } from "node:events";
import { open } from "node:fs/promises";
import { type IncomingHttpHeaders, type IncomingMessage, request } from "node:http";
import { basename, dirname } from "node:path";
import { Collector } from "../collector.ts";
import type { Network } from "../types.ts";

export interface Download {
  status: number;
  headers: IncomingHttpHeaders;
  /** Undefined if it is longer than `maxBytes`. */
  body: Buffer | undefined;
}

/** One GET by the host through a network's proxy, which judges it as it would a sandbox's. It follows no redirect. */
export async function getThrough(
  { socketPath }: Network,
  url: URL,
  { accept, maxBytes, signal }: { accept: string; maxBytes: number; signal: AbortSignal },
): Promise<Download> {
  // A socket's path may have 107 bytes at most. Through a descriptor, it is short wherever the data folder lies.
  const folder = await open(dirname(socketPath));
  const outgoing = request({
    socketPath: `/proc/self/fd/${folder.fd}/${basename(socketPath)}`,
    path: url.origin + url.pathname + url.search,
    headers: { host: url.host, accept, "accept-encoding": "identity", "user-agent": "kody" },
    agent: false,
    signal,
  });
  try {
    const [response] = (await once(outgoing.on("error", () => {}).end(), "response")) as [IncomingMessage];
    const head = { status: response.statusCode ?? 502, headers: response.headers };
    const body = new Collector(maxBytes);
    for await (const chunk of response) if (!body.add(chunk)) return { ...head, body: undefined };
    return { ...head, body: body.bytes };
  } finally {
    outgoing.destroy();
    await folder.close();
  }
}
