import type { IncomingHttpHeaders, IncomingMessage } from "node:http";
import { Collector } from "../collector.ts";
import type { Question } from "./registry-client.ts";

/** Questions that their protocols put as a POST: `npm audit`, and a fetch by git. */
const READING_POST = /\/-\/npm\/v1\/security\/(advisories\/bulk|audits|audits\/quick)$|\/git-upload-pack$/;
const READING_TYPE = /^application\/(json|x-git-upload-pack-request)\b/;
const MAX_QUESTION_BYTES = 16 * 2 ** 20;
/** What a download needs. Any other header might make a server take it for something else. */
const PASSED_HEADERS =
  /^(accept(-encoding)?|authorization|user-agent|range|if-.*|cache-control|git-protocol|private-token|npm-(command|scope))$/;

/** The request as it may go to a registry, or undefined if it could change something there. */
export async function asRead(incoming: IncomingMessage, url: URL, signal: AbortSignal): Promise<Question | undefined> {
  const { method = "" } = incoming;
  const only = (names: RegExp): IncomingHttpHeaders =>
    Object.fromEntries(Object.entries(incoming.headers).filter(([name]) => names.test(name)));
  if (url.searchParams.has("_method")) return undefined;
  if (method === "GET" || method === "HEAD") return { method, headers: only(PASSED_HEADERS), signal };

  const isPlain = url.search === "" && !/[;%]/.test(url.pathname);
  const type = incoming.headers["content-type"] ?? "";
  if (method !== "POST" || !isPlain || !READING_POST.test(url.pathname) || !READING_TYPE.test(type)) return undefined;
  const body = new Collector(MAX_QUESTION_BYTES);
  for await (const chunk of incoming) if (!body.add(chunk)) return undefined;
  const headers = { ...only(PASSED_HEADERS), ...only(/^content-(type|encoding)$/) };
  return { method, headers, body: body.bytes, signal };
}
