import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { parse } from "yaml";

export type Protocol = "chat" | "responses" | "messages";

export interface Recording {
  name: string;
  protocol: Protocol;
  /** The response's body, as the provider sent it. */
  body: string;
  events: Event[];
}

// biome-ignore lint/suspicious/noExplicitAny: read with no schema on purpose, so that it shares no mistake with Kody's
export type Event = any;

/** Every stream below a folder: VCR cassettes (`*.yaml`), and files with one event on each line (`*.chunks.txt`). */
export async function* recordingsIn(folder: string): AsyncGenerator<Recording> {
  for (const file of (await readdir(folder, { recursive: true })).sort()) {
    const read = file.endsWith(".yaml") ? cassetteStreams : file.endsWith(".chunks.txt") ? chunkStreams : undefined;
    if (!read) continue;
    try {
      for (const [index, body] of read(await readFile(join(folder, file), "utf8")).entries()) {
        const events = [...body.matchAll(/^data: ?(\{.*)$/gm)].map(([, json = ""]) => JSON.parse(json));
        const protocol = protocolOf(events[0]);
        if (protocol) yield { name: `${file}#${index + 1}`, protocol, body, events };
      }
    } catch (error) {
      console.log(`${file} is left out: ${error}`);
    }
  }
}

function protocolOf(first: Event): Protocol | undefined {
  if (first?.type === "message_start") return "messages";
  if (first?.type?.startsWith("response.")) return "responses";
  return first?.choices && first.object !== "text_completion" ? "chat" : undefined;
}

function cassetteStreams(text: string): string[] {
  if (!text.includes("text/event-stream")) return [];
  const interactions: Event[] = parse(text, { logLevel: "silent", maxAliasCount: -1 })?.interactions ?? [];
  return interactions.map(({ response }) => String(response.body?.string ?? ""));
}

/** Such a file may hold several replies, one after another. */
function chunkStreams(text: string): string[] {
  const streams = [""];
  for (const line of text.split("\n").filter((it) => it.startsWith("{"))) {
    const { type, choices } = JSON.parse(line);
    streams.push(`${streams.pop()}${type ? `event: ${type}\n` : ""}data: ${line}\n\n`);
    if (type === "message_stop" || type === "response.completed" || choices?.[0]?.finish_reason) streams.push("");
    // Usage may follow the finish reason, in a chunk of its own.
    else if (choices?.length === 0 && streams.length > 1) streams.push(streams.splice(-2).join(""), "");
  }
  return streams.filter(Boolean).map((body) => (body.startsWith("data:") ? `${body}data: [DONE]\n\n` : body));
}
