import { z } from "zod";
import { statusOf } from "../../github/failure.ts";
import { BODY_LIMIT } from "../../github/posts.ts";
import { getReleasePull, pullsBetween, type ReleasePull } from "../../github/releases.ts";
import { issueSchema } from "../../github/schemas.ts";
import type { StepRun } from "../../runner/step.ts";
import { markedPull, withPullMarker } from "./markers.ts";

/** A release's pull requests are not the task's own: they carry no task marker, so closing one cancels nothing. */

/** Leaves room in a body for what people add. */
export const NOTES_LIMIT = 50_000;

/**
 * The open pull request between two branches. `mine` is one that was opened since this step began, and so by an
 * earlier attempt at it, even if a person has merged or closed it since.
 */
export async function lookForPull(run: StepRun, branches: { head: string; base: string }) {
  const pulls = await pullsBetween(run.api, branches);
  const newestBefore = await run.once("newest pull request", z.number(), () => pulls[0]?.number ?? 0);
  return { open: pulls.find(({ state }) => state === "open"), mine: pulls.find(({ number }) => number > newestBefore) };
}

/** The body is read right before the write, since GitHub has no conditional edit and a person may be changing it. */
export async function markIssue({ api, request, progress }: StepRun, pull: number): Promise<void> {
  if (request.task === 0) return;
  const path = `issues/${request.task}`;
  const { body } = await api.get(path, issueSchema);
  const marked = withPullMarker(body, pull);
  if (marked === body) return;
  // All that Kody sends is masked, which would alter a text that quotes something shaped like a token.
  if (marked.length <= BODY_LIMIT && api.redact(marked) === marked) await api.send("PATCH", path, { body: marked });
  else progress.notice(`The issue's text has no marker for #${pull}, since Kody could not add one and keep the rest.`);
}

/** The release pull request that the issue's marker names. The issue's author can edit that, so it only ever stops a run. */
export async function markedReleasePull({ api, request }: StepRun, base: string): Promise<ReleasePull | undefined> {
  const number = request.task > 0 && markedPull((await api.get(`issues/${request.task}`, issueSchema)).body);
  if (!number) return undefined;
  const pull = await getReleasePull(api, number).catch((error) => {
    if (statusOf(error) !== 404) throw error;
  });
  return pull?.base.ref === base && pull.head.ref.startsWith("release/v") ? pull : undefined;
}
