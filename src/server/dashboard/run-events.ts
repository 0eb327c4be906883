import { finished, Readable } from "node:stream";
import { setTimeout as delay } from "node:timers/promises";
import type { FastifyInstance, FastifyRequest } from "fastify";
import { LRUCache } from "lru-cache";
import { z } from "zod";
import type { Queues } from "../../queue/queues.ts";
import { type JournalEntry, journalEntrySchema } from "../../runner/journal.ts";
import type { Services } from "../../services/services.ts";
import { isLive } from "../../store/run-record.ts";
import { grounds } from "../../thread/wording/attempts.ts";
import type { RunEvents, TranscriptEntry } from "../api-types.ts";
import { maySee, type Viewers } from "../auth/viewers.ts";
import { refusal } from "../http.ts";
import { presentable } from "./presentable.ts";
import { positionSchema, requestedRun, viewRun } from "./run-view.ts";
import { readSituation, type Situation } from "./situation.ts";

/** A hint can be missed, access can be lost, and a proxy drops a silent connection. */
const LOOK_EVERY_MS = 10_000;
/** No hint tells of a live run's place in the queue, or of its worker's death. All streams share one look at those. */
const SITUATION_EVERY_MS = 1000;
/** Changes that come closer together than this are sent as one. */
const PAUSE_MS = 100;

/** A long journal is read, redacted and sent in parts, so that webhooks and leases do not wait for it. */
const ENTRIES_AT_ONCE = 200;
/** Each open tab has one, and each costs reads of Redis. */
const STREAMS_PER_PERSON = 100;

/** One run as server-sent events. An event's id is the place in the journal from which to go on. */
export function runEventRoutes(server: FastifyInstance, services: Services, queues: Queues, viewers: Viewers): void {
  const { runs, notifications } = services.store;
  const streams = new Set<FastifyRequest>();

  const situation = new LRUCache<"now", Situation>({
    max: 1,
    ttl: SITUATION_EVERY_MS,
    fetchMethod: () => readSituation(services, queues),
  });

  function frame<Name extends keyof RunEvents>(name: Name, data: RunEvents[Name]): string {
    return `event: ${name}\ndata: ${presentable(data, services.redact)}\n\n`;
  }

  async function* follow(
    request: FastifyRequest,
    id: string,
    from: number,
    closed: AbortSignal,
  ): AsyncGenerator<string, void, void> {
    const sent = { entries: from, view: "", patchVersion: 0 };
    while (!closed.aborted) {
      const changed = new AbortController();
      const stopListening = notifications.on("changed", id, () => changed.abort());
      try {
        const [viewer, run] = await Promise.all([viewers.identify(request), runs.get(id)]);
        if (!viewer || !run || !maySee(viewer, run.request.repo.id)) return yield frame("gone", true);
        const [view, patchVersion] = await Promise.all([
          situation.forceFetch("now").then(async (now) => frame("run", await viewRun(services, run, now))),
          runs.patchVersion(id),
        ]);
        for (let hasMore = true; hasMore; ) {
          const part = { from: sent.entries, most: ENTRIES_AT_ONCE };
          const { entries, next } = await runs.journalPart(id, journalEntrySchema, part);
          sent.entries += entries.length;
          if (entries.length > 0) yield `id: ${sent.entries}\n${frame("transcript", entries.flatMap(toTranscript))}`;
          hasMore = next !== undefined;
        }
        yield view === sent.view ? ":\n\n" : view;
        if (patchVersion !== sent.patchVersion) yield frame("patch", (await runs.patch(id)) ?? "");
        Object.assign(sent, { view, patchVersion });

        await delay(PAUSE_MS);
        const quietMs = Math.min(isLive(run) && !run.wait ? SITUATION_EVERY_MS : LOOK_EVERY_MS, viewers.trustMs);
        if (!closed.aborted) await delay(quietMs, undefined, { signal: changed.signal, ref: false }).catch(() => {});
      } finally {
        stopListening();
      }
    }
  }

  server.get("/api/runs/:id/events", { exposeHeadRoute: false }, async (request, reply) => {
    const { id } = await requestedRun(services, request);
    if ([...streams].filter(({ viewer }) => viewer.login === request.viewer.login).length >= STREAMS_PER_PERSON)
      throw refusal(429, `You are following ${STREAMS_PER_PERSON} runs already. Close some of them.`);
    const closed = new AbortController();
    streams.add(request);
    // Unlike a listener, this also hears of a client that has left already.
    finished(reply.raw, () => {
      streams.delete(request);
      closed.abort();
    });
    const { from } = z.object({ from: positionSchema }).parse(request.query);
    const position = Math.max(from, positionSchema.parse(request.headers["last-event-id"]));
    // Without that header, nginx holds events back until its buffer is full.
    reply.type("text/event-stream").header("x-accel-buffering", "no");
    return Readable.from(follow(request, id, position, closed.signal), { objectMode: false });
  });
}

function toTranscript(journalled: JournalEntry): TranscriptEntry[] {
  const { at } = journalled;
  if (journalled.type === "retried") return [{ type: "retried", at, scope: "" }];
  if (journalled.type === "turned-back")
    return [{ type: "turned-back", at, scope: "", to: journalled.turn, chosen: journalled.chosen }];
  if (journalled.type === "adopted")
    return [{ ...journalled, scope: "", why: journalled.compared && grounds[journalled.compared.by] }];
  if (journalled.type !== "agent") return [];
  const { entry, scope, track } = journalled;
  // A provider's own reasoning fields are large, and mostly encrypted.
  const shown = entry.type === "replied" ? { ...entry, message: { ...entry.message, native: undefined } } : entry;
  return [{ ...shown, at, scope, track }];
}
