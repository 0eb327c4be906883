import type { Profile } from "../../profile/types.ts";
import type { Attempt } from "../../runner/attempt.ts";
import { taskOf } from "../../store/run-record.ts";
import { type Discussion, discussionSchema, type Entry, outsideTexts } from "../../thread/discussion.ts";
import { readAsOf, snapshotOf } from "../../thread/snapshot.ts";
import { getTask, type TaskRecord } from "../../thread/tasks.ts";
import { commandWords } from "../../thread/wording/commands.ts";
import type { Work } from "../work.ts";
import { momentOf, readLinked } from "./linked.ts";
import { digestOf, noteOutsideText } from "./outside.ts";

/** The tokens that show an artifact whole, and how the comment that holds it begins. */
const artifacts = {
  plan: { token: /\{\{\s*(planBlock|earlierPlanBlock|artifacts\.plan)\b/, opening: "## Plan for issue #" },
  research: { token: /\{\{\s*(earlierResearchBlock|artifacts\.research)\b/, opening: "## Research for issue #" },
};

/** The artifacts that a profile's prompt has a place for, and that it need not be told of twice. */
export function artifactsShownBy({ files }: Profile) {
  return Object.entries(artifacts).flatMap(([name, { token, opening }]) =>
    token.test(files["prompt.md"] ?? "") ? [{ name, opening }] : [],
  );
}

/** A thread as it stood when the command was given. */
export async function threadAsSeen(attempt: Attempt, number: number): Promise<Discussion | undefined> {
  const snapshot = await snapshotOf(attempt.services, attempt.id);
  const thread =
    [snapshot, snapshot?.issue].find((thread) => thread?.subject.number === number) ??
    (await readAsOf(attempt.github, number, momentOf(attempt)));
  return thread && discussionSchema.parse(thread);
}

interface Reader {
  profile: Profile;
  scope: string;
  /** For a thread that is only background: no links are followed, and no outsider's comment calls for an approval. */
  isBrief?: boolean | undefined;
}

/** A thread as a profile's agent gets it, with what writers link to. */
export async function readThread(work: Work, number: number, { profile, scope, isBrief }: Reader): Promise<Discussion> {
  const { attempt } = work;
  const { request, services } = attempt;
  const [seen, task] = await Promise.all([threadAsSeen(attempt, number), getTask(services, taskOf(request))]);
  if (!seen) throw commandWords.editedSince(number);
  if (!profile.runsAgent) return seen;

  const shown = artifactsShownBy(profile);
  const isWanted = ({ byKody, text, trusted }: Entry) =>
    byKody ? !shown.some(({ opening }) => text.startsWith(opening)) : trusted || !isBrief || request.repo.private;
  const whole = {
    ...seen,
    comments: seen.comments.filter(isWanted),
    linked: isBrief ? [] : await readLinked(attempt, seen, [number, request.task, task?.pr]),
  };
  const thread = task?.approved ? afterApproval(whole, task.approved, request.task) : whole;
  const texts = outsideTexts(thread);
  if (texts.length > 0) await noteOutsideText(work, texts, scope);
  return thread;
}

/** The approved explanation stands in for outsiders' words, and for what Kody made of them. Their newer words stay. */
function afterApproval(thread: Discussion, approved: NonNullable<TaskRecord["approved"]>, task: number): Discussion {
  const { subject, comments, linked = [] } = thread;
  const isCovered = ({ trusted, text }: Entry) => !trusted && approved.covers.includes(digestOf(text));
  const isOpen = (entry: Entry) => !isCovered(entry) && !(entry.byKody && (entry.at ?? 0) <= approved.at);
  const rest = {
    ...thread,
    comments: comments.filter(isOpen),
    linked: linked
      .map((each) => ({ ...each, entries: each.entries.filter((entry) => !isCovered(entry)) }))
      .filter(({ entries }) => entries.length > 0),
  };
  // On Kody's pull request, the description has the explanation.
  if (subject.number !== task) return rest;
  const text = `A maintainer approved this account of the task, which stands in for what people outside the project wrote:\n\n${approved.explanations.join("\n\n")}`;
  // An outsider's pull request is their code too, which no explanation replaces.
  if (!thread.trusted && subject.type === "issue")
    return { ...rest, trusted: true, subject: { ...subject, title: approved.title, body: text } };
  return { ...rest, comments: [{ author: "Kody", trusted: true, byKody: true, text }, ...rest.comments] };
}
