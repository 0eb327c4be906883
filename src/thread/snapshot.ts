import { z } from "zod";
import { wasEditedAfter } from "../github/edits.ts";
import { listComments } from "../github/posts.ts";
import type { RepoApi } from "../github/repo-api.ts";
import { issueSchema, toSubject } from "../github/schemas.ts";
import type { Services } from "../services/services.ts";
import { type Discussion, discussionSchema, type Reading, readDiscussion } from "./discussion.ts";

/** What a person saw when they gave a command: its thread, and more. A run keeps it, and hands it to those that it queues. */
const snapshotSchema = discussionSchema.extend({
  /** The task's issue, if the command was given on its pull request and an outsider could change it. */
  issue: discussionSchema.optional(),
  /** The commit that the run may merge, until it reads or pushes another. */
  head: z.string().optional(),
});

export type Snapshot = z.infer<typeof snapshotSchema>;

type Moment = Pick<Reading, "trust" | "limits" | "asOf">;

export async function takeSnapshot(api: RepoApi, task: number, reading: Reading): Promise<Snapshot> {
  const [thread, issue] = await Promise.all([
    readDiscussion(api, reading),
    task === reading.subject.number ? undefined : outsidersIssue(api, task, reading),
  ]);
  return { ...thread, issue };
}

async function outsidersIssue(api: RepoApi, number: number, moment: Moment): Promise<Discussion | undefined> {
  const issue = await api.find(`issues/${number}`, issueSchema);
  return issue && !(await moment.trust(issue.user)) ? readAsOf(api, number, moment) : undefined;
}

/** Undefined for a scheduled run, which has no thread. */
export async function snapshotOf({ store }: Services, runId: string): Promise<Snapshot | undefined> {
  return (await store.runs.discussion(runId, snapshotSchema.nullable())) ?? undefined;
}

/** Reads a thread from GitHub. Undefined if it is an outsider's, and its text is no longer what it was at `asOf`. */
export async function readAsOf(api: RepoApi, number: number, { trust, limits, asOf }: Moment) {
  const [issue, comments] = await Promise.all([api.get(`issues/${number}`, issueSchema), listComments(api, number)]);
  const discussion = await readDiscussion(api, { subject: toSubject(issue), comments, trust, limits, asOf });
  return discussion.trusted || !(await wasEditedAfter(api, number, asOf)) ? discussion : undefined;
}
