import { z } from "zod";
import { toFailure } from "../../errors.ts";
import { ensureOwnIssue } from "../../github/own-issue.ts";
import { sections } from "../../state/markdown.ts";
import { isLive, type RunRecord } from "../../store/run-record.ts";
import { runLink, type Services } from "../services.ts";
import { say } from "../thread.ts";

/** A scheduled run has no thread, and nobody watches a dashboard for the night on which it fails. */

const watchedKind = { name: "scheduled-runs", schema: z.array(z.string()), keptMs: 0 };
const WATCHED = "unreported";

export async function watchScheduledRun({ store }: Services, id: string): Promise<void> {
  await store.records(watchedKind).update(WATCHED, (ids = []) => [...new Set([...ids, id])]);
}

/** For the sweep. A run stays on the list until it has ended and any failure is told. */
export async function reportScheduledFailures(services: Services): Promise<void> {
  const { store, log } = services;
  const watched = store.records(watchedKind);
  for (const id of (await watched.get(WATCHED)) ?? []) {
    const run = await store.runs.get(id);
    if (run && isLive(run)) continue;
    try {
      if (run?.status === "failed") await tell(services, run);
    } catch (err) {
      log.warn({ err, run: id }, "could not report a scheduled run's failure");
      if (toFailure(err).retryable) continue;
    }
    await watched.update(WATCHED, (ids = []) => ids.filter((other) => other !== id));
  }
}

async function tell(services: Services, { id, request, end, endedAt = 0 }: RunRecord): Promise<void> {
  const { repo, command } = request;
  const api = services.github.forRepo(repo);
  const issue = {
    creator: (await services.github.identity()).login,
    marker: "<!-- kody:failed-schedules -->",
    title: "Scheduled commands that failed",
    text: "Kody notes here when a scheduled command fails, once a day at most for each. Close this when they work again.",
  };
  const place = await services.store.locks.with(`failed-schedules:${repo.id}`, () => ensureOwnIssue(api, issue));
  // A headline's later paragraphs speak of `retry`, which needs the run's own thread.
  const [cause] = (end?.headline ?? "").split("\n");
  const text = sections(
    `⚠️ **The scheduled \`${command}\` failed.** ${cause}`,
    `Its log is at ${runLink(services, id)}. Comment \`@kody ${command}\` to run it here.`,
  );
  const day = new Date(endedAt).toISOString().slice(0, 10);
  await say(services, api, `failed schedule ${place.number} ${command} ${day}`, place, { text });
}
