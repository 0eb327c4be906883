import { z } from "zod";
import type { RepoConfig } from "../config/repo-config.ts";
import { count } from "../figures.ts";
import { canWrite } from "../github/lookups.ts";
import type { RepoApi } from "../github/repo-api.ts";
import { stripHiddenText } from "../github/safe-text.ts";
import { type Comment, type Subject, subjectSchema, type User } from "../github/schemas.ts";
import { withoutReport } from "./pull-body.ts";
import { answeredBy } from "./references.ts";
import { hasStateBlock } from "./state-block.ts";

/** Each author costs a request, so a thread with hundreds of them is read from its newest end only. */
export const MOST_AUTHORS_CHECKED = 50;

const entrySchema = z.object({
  id: z.number().optional(),
  author: z.string(),
  trusted: z.boolean(),
  text: z.string(),
  byKody: z.boolean().optional(),
  /** When Kody wrote it. */
  at: z.number().optional(),
});
const linkedSchema = z.object({ heading: z.string(), entries: z.array(entrySchema) });

export type Entry = z.infer<typeof entrySchema>;
export type Linked = z.infer<typeof linkedSchema>;

/** What a model may read of an issue or pull request. */
export const discussionSchema = z.object({
  subject: subjectSchema,
  /** Whether its author has write access. */
  trusted: z.boolean(),
  byKody: z.boolean().optional(),
  /** Of Kody's pull request: its body without the gates and the cost. */
  description: z.string().optional(),
  /** Oldest first. */
  comments: z.array(entrySchema),
  leftOut: z.number(),
  /** The threads and posts that writers link to. */
  linked: z.array(linkedSchema).optional(),
});

export type Discussion = z.infer<typeof discussionSchema>;
export type Trust = (user: User) => Promise<boolean>;

/** Says who has write access, asking once for each person. Kody counts as one of them. */
export function createTrust(api: RepoApi, known: Record<string, boolean> = {}): Trust {
  const answers = new Map(Object.entries(known).map(([login, trusted]) => [login, Promise.resolve(trusted)]));
  return (user) => {
    const answer = answers.get(user.login) ?? api.isKody(user).then((isKody) => isKody || canWrite(api, user.login));
    answers.set(user.login, answer);
    return answer;
  };
}

export interface Reading {
  subject: Subject;
  comments: Comment[];
  trust: Trust;
  limits: RepoConfig["issueContext"];
  /** When the command was given. What an outsider wrote or changed after that, nobody has vouched for. */
  asOf: number;
  /** The comment that carried the command. It and those after it are not part of the background. */
  before?: number | undefined;
}

/** Kody's reports of how a run went. The task's history has what a model needs of them. */
const isReport = (body: string) => hasStateBlock(body) || /^(✅|❌|⚠️|⏸️|🛑|↪️|🔎|🤝)/u.test(body);

/**
 * Keeps every comment in a private repository. In a public one it keeps those of people with write access, those of
 * the subject's author, and those that a writer answers. An outsider's are marked.
 */
export async function readDiscussion(api: RepoApi, reading: Reading): Promise<Discussion> {
  const { subject, comments, trust, limits, asOf, before = Number.POSITIVE_INFINITY } = reading;
  const trusted = trust(subject.author);
  trusted.catch(() => {});
  const kodys = await Promise.all(comments.map(({ user }) => api.isKody(user)));
  const earlier = comments
    .map((comment, index) => ({ ...comment, byKody: kodys[index] === true }))
    .filter(
      ({ id, body, user, byKody }) =>
        id < before && !(byKody ? isReport(body) : user.type === "Bot" && hasStateBlock(body)),
    );
  const authors = new Set<string>();
  const isChecked = ({ login }: User) =>
    authors.has(login) || (authors.size < MOST_AUTHORS_CHECKED && authors.add(login));
  const answerOf = ({ body, updated_at }: Comment) => ({ at: Date.parse(updated_at), isTo: answeredBy(body) });
  const answers = comments.filter(({ id }) => id === before).map(answerOf);
  const kept: Entry[] = [];

  // From the newest back, so that an answer is known before what it answers.
  for (let end = earlier.length; end > 0 && kept.length < limits.commentLimit; end -= limits.commentLimit) {
    const batch = earlier.slice(Math.max(0, end - limits.commentLimit), end).reverse();
    const verdicts = await Promise.all(batch.map(({ user }) => (isChecked(user) ? trust(user) : false)));
    for (const [index, comment] of batch.entries()) {
      const { id, user, body, byKody } = comment;
      const [trusted, at] = [verdicts[index] === true, Date.parse(comment.updated_at)];
      const isVouchedFor = () =>
        (user.login === subject.author.login && at <= asOf) ||
        answers.some((answer) => at <= answer.at && answer.isTo(comment));
      if (!trusted && !api.repo.private && !isVouchedFor()) continue;
      if (trusted && !byKody) answers.push(answerOf(comment));
      const text = cut(
        stripHiddenText(byKody ? body.replace(/^<sub>.*<\/sub>$/gm, "") : body).trim(),
        limits.commentMaxBytes,
      );
      kept.push({ id, author: user.login, trusted, text, ...(byKody && { byKody, at }) });
    }
  }
  const shown = kept.slice(0, limits.commentLimit).reverse();
  const byKody = await api.isKody(subject.author);
  const description = byKody ? withoutReport(subject.body) : undefined;
  return {
    subject: { ...subject, title: stripHiddenText(subject.title), body: stripHiddenText(subject.body) },
    trusted: await trusted,
    ...(byKody && { byKody, description: description && stripHiddenText(description).trim() }),
    comments: shown,
    leftOut: earlier.length - shown.length,
  };
}

/** The words in it that are not a writer's. */
export function outsideTexts({ subject, trusted, comments, linked = [] }: Discussion): string[] {
  const entries = [{ trusted, text: subject.body }, ...comments, ...linked.flatMap(({ entries }) => entries)];
  return entries.flatMap(({ trusted, text }) => (trusted ? [] : text));
}

const cutNote = /\n\[\d+ more characters left out\]$/;

function cut(text: string, limit: number): string {
  return text.length > limit ? `${text.slice(0, limit)}\n[${text.length - limit} more characters left out]` : text;
}

/** Sets an outsider's text apart, in a way that the text itself cannot undo. */
export function markUntrusted(text: string, author: string, trusted: boolean): string {
  if (trusted) return text;
  return `<untrusted author="${author}">\n${text.replace(/<(?=\s*\/?\s*untrusted)/gi, "&lt;")}\n</untrusted>`;
}

export function formatComments({ comments, leftOut, linked = [] }: Discussion): string {
  const show = ({ author, trusted, text }: Entry) => `${author} wrote:\n${markUntrusted(text, author, trusted)}`;
  const links = linked.flatMap(({ heading, entries }) => [`## Linked: ${heading}`, ...entries.map(show)]);
  const note = leftOut > 0 ? [`[${count(leftOut, "comment")} left out: older, or by people without write access]`] : [];
  return [...note, ...comments.map(show), ...links].join("\n\n");
}

/** For the people in a thread: what of it a model that is shown its comments does not see. */
export function describeUnseen({ subject, comments, leftOut }: Discussion): string | undefined {
  const cutShort = comments.filter(({ text }) => cutNote.test(text)).length;
  const gaps = [
    leftOut > 0 &&
      `${leftOut} left out, as older than \`issueContext.commentLimit\` allows or by people without write access`,
    cutShort > 0 && `${cutShort} cut short at \`issueContext.commentMaxBytes\``,
  ].filter(Boolean);
  if (gaps.length === 0) return undefined;
  return `The agent was shown ${count(comments.length, "comment")} of #${subject.number}: ${gaps.join("; ")}.`;
}

/** A discussion's parts as the model may see them. */
export const shownParts = {
  number: ({ subject }) => subject.number,
  title: ({ subject, trusted }) => markUntrusted(subject.title, subject.author.login, trusted).replaceAll("\n", ""),
  body: ({ subject, trusted }) => markUntrusted(subject.body || "(no description)", subject.author.login, trusted),
  description: ({ subject, description = subject.body, trusted }) =>
    markUntrusted(description || "(no description)", subject.author.login, trusted),
  labelsFormatted: ({ subject }) => subject.labels.join(", "),
  commentsFormatted: formatComments,
} satisfies Record<string, (discussion: Discussion) => unknown>;
