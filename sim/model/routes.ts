import { crc32 } from "node:zlib";
import type { SeenRequest } from "./script.ts";
import type { WireEvent } from "./wire.ts";

/** How events are put on the wire. */
export interface Framing {
  contentType: string;
  frame(event: WireEvent): Buffer;
}

interface Route {
  provider: string;
  protocol: SeenRequest["protocol"];
  countsTokens: boolean;
  /** The fields of a request that a cloud takes from the path. */
  fields: object;
  framing: Framing;
}

const serverSentEvents: Framing = {
  contentType: "text/event-stream",
  frame(event) {
    if (typeof event === "string") return Buffer.from(`data: ${event}\n\n`);
    return Buffer.from(`${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`);
  },
};

function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

const withChecksum = (...parts: Buffer[]) => Buffer.concat([...parts, uint32(crc32(Buffer.concat(parts)))]);

/** Bedrock's binary frames: two lengths, headers of the string type (7), and a payload. */
const awsEventStream: Framing = {
  contentType: "application/vnd.amazon.eventstream",
  frame(event) {
    const error = typeof event === "object" && (event.error as { type: string } | undefined);
    const named = error
      ? { ":message-type": "exception", ":exception-type": error.type }
      : { ":message-type": "event", ":event-type": "chunk" };
    const headers = Buffer.concat(
      Object.entries(named).map(([name, value]) =>
        Buffer.from([name.length, ...Buffer.from(name), 7, 0, value.length, ...Buffer.from(value)]),
      ),
    );
    const payload = Buffer.from(
      JSON.stringify(error || { bytes: Buffer.from(JSON.stringify(event)).toString("base64") }),
    );
    const prelude = withChecksum(uint32(16 + headers.length + payload.length), uint32(headers.length));
    return withChecksum(prelude, headers, payload);
  },
};

const usual =
  /^(?:\/([^/]+))?(?:\/openai)?\/v1(?:\/projects\/[^/]+\/locations\/[^/]+\/endpoints\/openapi)?\/(chat\/completions|responses|messages)(\/count_tokens)?(?:\?|$)/;
const bedrock = /^\/bedrock\/model\/([^/]+)\/invoke-with-response-stream$/;
const vertex =
  /^\/vertex\/v1\/projects\/[^/]+\/locations\/[^/]+\/publishers\/anthropic\/models\/(.+):streamRawPredict$/;

export function routeOf(url: string): Route | undefined {
  for (const [provider, path, framing] of [
    ["bedrock", bedrock, awsEventStream],
    ["vertex", vertex, serverSentEvents],
  ] as const) {
    const model = decodeURIComponent(path.exec(url)?.[1] ?? "");
    if (model) return { provider, protocol: "messages", countsTokens: false, fields: { model, stream: true }, framing };
  }
  const [, provider = "", path, counting] = usual.exec(url) ?? [];
  if (!path) return undefined;
  const protocol = path === "messages" || path === "responses" ? path : "chat";
  return { provider, protocol, countsTokens: Boolean(counting), fields: {}, framing: serverSentEvents };
}
