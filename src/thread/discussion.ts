import { z } from "zod";
import type { RepoConfig } from "../config/repo-config.ts";
import { count } from "../figures.ts";
import { canWrite } from "../github/lookups.ts";
import type { RepoApi } from "../github/repo-api.ts";
import { stripHiddenText } from "../github/safe-text.ts";
import { type Comment, type Subject, subjectSchema, type User } from "../github/schemas.ts";
import { hasStateBlock } from "./state-block.ts";

/** Each author costs a request, so a thread with hundreds of them is read from its newest end only. */
export const MOST_AUTHORS_CHECKED = 50;

const entrySchema = z.object({ author: z.string(), trusted: z.boolean(), text: z.string() });

/** What a model may read of an issue or pull request. */
export const discussionSchema = z.object({
  subject: subjectSchema,
  /** Whether its author has write access. */
  trusted: z.boolean(),
  /** Oldest first. */
  comments: z.array(entrySchema),
  leftOut: z.number(),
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

/** Keeps the comments of people with write access, and those of the subject's author, marked if an outsider's. */
export async function readDiscussion({ subject, comments, trust, limits, asOf, before }: Reading): Promise<Discussion> {
  const earlier = comments.filter(
    (comment) =>
      comment.id < (before ?? Number.POSITIVE_INFINITY) &&
      !(comment.user.type === "Bot" && hasStateBlock(comment.body)),
  );
  const authors = new Set<string>();
  const kept: Discussion["comments"] = [];
  const trusted = trust(subject.author);
  trusted.catch(() => {});

  for (let end = earlier.length; end > 0 && kept.length < limits.commentLimit; end -= limits.commentLimit) {
    const batch = earlier
      .slice(Math.max(0, end - limits.commentLimit), end)
      .filter(
        ({ user }) => authors.has(user.login) || (authors.size < MOST_AUTHORS_CHECKED && authors.add(user.login)),
      );
    const verdicts = await Promise.all(batch.map(({ user }) => trust(user)));
    const usable = batch.flatMap(({ user, body, updated_at }, index) => {
      const vouchedFor = user.login === subject.author.login && Date.parse(updated_at) <= asOf;
      if (!verdicts[index] && !vouchedFor) return [];
      return [
        {
          author: user.login,
          trusted: verdicts[index] === true,
          text: cut(stripHiddenText(body), limits.commentMaxBytes),
        },
      ];
    });
    kept.unshift(...usable);
  }
  const shown = kept.slice(-limits.commentLimit);
  return {
    subject: { ...subject, title: stripHiddenText(subject.title), body: stripHiddenText(subject.body) },
    trusted: await trusted,
    comments: shown,
    leftOut: earlier.length - shown.length,
  };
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

export function formatComments({ comments, leftOut }: Discussion): string {
  const shown = comments.map(
    ({ author, trusted, text }) => `${author} wrote:\n${markUntrusted(text, author, trusted)}`,
  );
  const note = leftOut > 0 ? [`[${count(leftOut, "comment")} left out: older, or by people without write access]`] : [];
  return [...note, ...shown].join("\n\n");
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
  labelsFormatted: ({ subject }) => subject.labels.join(", "),
  commentsFormatted: formatComments,
} satisfies Record<string, (discussion: Discussion) => unknown>;
