import { z } from "zod";
import { toFailure } from "../errors.ts";
import { runLink, type Services } from "../services/services.ts";
import { isLive, type RunRecord } from "../store/run-record.ts";
import { ownIssue, say } from "./say.ts";
import { runWords } from "./wording/endings.ts";
import { sections } from "./wording/markdown.ts";

/** A scheduled run has no thread, and nobody watches a dashboard for the night on which it fails or asks something. */

/** The others end by themselves. */
const waitsForPeople = ["answer", "approval", "takeover", "signal"];

const watchedKind = { name: "scheduled-runs", schema: z.array(z.string()), keptMs: 0 };
const WATCHED = "unreported";

export async function watchScheduledRun({ store }: Services, id: string): Promise<void> {
  await store.records(watchedKind).update(WATCHED, (ids = []) => [...new Set([...ids, id])]);
}

/** For the sweep. A run stays on the list until it has ended and all is told. */
export async function reportScheduledRuns(services: Services): Promise<void> {
  const { store, log } = services;
  const watched = store.records(watchedKind);
  for (const id of (await watched.get(WATCHED)) ?? []) {
    const run = await store.runs.get(id);
    try {
      if (run) await tell(services, run);
    } catch (err) {
      log.warn({ err, run: id }, "could not report a scheduled run");
      if (toFailure(err).retryable) continue;
    }
    if (!run || !isLive(run)) await watched.update(WATCHED, (ids = []) => ids.filter((other) => other !== id));
  }
}

async function tell(services: Services, run: RunRecord): Promise<void> {
  const news = newsOf(services, run);
  if (!news) return;
  const api = services.github.forRepo(run.request.repo);
  await say(services, api, news.key, () => ownIssue(services, api, "schedules"), news);
}

function newsOf(services: Services, { id, request: { command }, status, wait, end, endedAt = 0 }: RunRecord) {
  const link = runLink(services, id);
  if (wait && waitsForPeople.includes(wait.kind)) {
    const text = runWords.scheduledWaits(command, wait.label, wait.until, link);
    return { key: `${id} ${wait.key} ${wait.since}`, text };
  }
  if (status !== "failed") return undefined;
  // A headline's later paragraphs speak of `retry`, which needs the run's own thread.
  const [cause = ""] = (end?.headline ?? "").split("\n");
  const text = sections(...runWords.scheduledFailed(command, cause, link));
  return { key: `failed schedule ${command} ${new Date(endedAt).toISOString().slice(0, 10)}`, text };
}
