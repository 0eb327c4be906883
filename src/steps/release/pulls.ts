import { z } from "zod";
import { statusOf } from "../../github/failure.ts";
import { BODY_LIMIT } from "../../github/posts.ts";
import { getReleasePull, pullsBetween, type ReleasePull } from "../../github/releases.ts";
import { issueSchema } from "../../github/schemas.ts";
import { releaseWords } from "../../thread/wording/steps/release.ts";
import type { StepContext } from "../step.ts";

/** A release's pull requests are not the task's own: they carry no task marker, so closing one cancels nothing. */

/** Leaves room in a body for what people add. */
export const NOTES_LIMIT = 50_000;

/**
 * The open pull request between two branches. `mine` is one that was opened since this step began, and so by an
 * earlier attempt at it, even if a person has merged or closed it since.
 */
export async function lookForPull(run: StepContext, branches: { head: string; base: string }) {
  const pulls = await pullsBetween(run.github, branches);
  const newestBefore = await run.durable.once("newest pull request", z.number(), () => pulls[0]?.number ?? 0);
  return { open: pulls.find(({ state }) => state === "open"), mine: pulls.find(({ number }) => number > newestBefore) };
}

export async function markIssue({ github, request, thread }: StepContext, pull: number): Promise<void> {
  if (request.task === 0) return;
  await github.edit(`issues/${request.task}`, issueSchema, ({ body }) => {
    const marked = withPullMarker(body, pull);
    // All that Kody sends is masked, which would alter a text that quotes something shaped like a token.
    if (marked === body || (marked.length <= BODY_LIMIT && github.redact(marked) === marked)) return { body: marked };
    thread.progress.notice(releaseWords.noMarker(pull));
    return {};
  });
}

/** The release pull request that the issue's marker names. The issue's author can edit that, so it only ever stops a run. */
export async function markedReleasePull(
  { github, request }: StepContext,
  base: string,
): Promise<ReleasePull | undefined> {
  const number = request.task > 0 && markedPull((await github.get(`issues/${request.task}`, issueSchema)).body);
  if (!number) return undefined;
  const pull = await getReleasePull(github, number).catch((error) => {
    if (statusOf(error) !== 404) throw error;
  });
  return pull?.base.ref === base && pull.head.ref.startsWith("release/v") ? pull : undefined;
}

/** What ties a release's issue and pull requests together. Around a marker, a person's text stays as it is. */

const pullMarker = /<!-- kody-release-pr: #(\d{1,10}) -->/;
const CHANGELOG_START = "<!-- kody-changelog-start -->";
const CHANGELOG_END = "<!-- kody-changelog-end -->";

const appended = (body: string, text: string) => (body ? `${body}\n\n${text}` : text);

function markedPull(issueBody: string): number | undefined {
  const number = pullMarker.exec(issueBody)?.[1];
  return number ? Number(number) : undefined;
}

export function withPullMarker(issueBody: string, pull: number): string {
  const marker = `<!-- kody-release-pr: #${pull} -->`;
  return pullMarker.test(issueBody) ? issueBody.replace(pullMarker, marker) : appended(issueBody, marker);
}

/** Links the issue without closing it. */
export function withTrackingLine(body: string, issue: number): string {
  const [line, existing] = [`Tracking-Issue: #${issue}`, /^Tracking-Issue: #\d+(?=\s*$)/m];
  return existing.test(body) ? body.replace(existing, line) : appended(body, line);
}

export function withChangelog(body: string, notes: string): string {
  const block = `${CHANGELOG_START}\n${notes}\n${CHANGELOG_END}`;
  const end = body.lastIndexOf(CHANGELOG_END);
  const start = end < 0 ? -1 : body.lastIndexOf(CHANGELOG_START, end);
  return start < 0 ? appended(body, block) : body.slice(0, start) + block + body.slice(end + CHANGELOG_END.length);
}
