import { count } from "../../figures.ts";
import { likelyWrites } from "../../github/lookups.ts";
import type { RepoApi } from "../../github/repo-api.ts";
import type { InlineComment } from "../../github/reviews.ts";
import { fenced, fitText, inlineCode, stripHiddenText } from "../../github/safe-text.ts";
import type { User } from "../../github/schemas.ts";
import { createTrust, MOST_AUTHORS_CHECKED, markUntrusted } from "../../thread/discussion.ts";
import { sections } from "../../thread/wording/markdown.ts";

/** Inline threads, as a model may read them. */

const LATEST_COMMENTS = 8;
const COMMENT_LIMIT = 4000;
const HUNK_LINES = 8;
const HUNK_LIMIT = 1500;

interface Written {
  user: User;
  author_association: string;
}

/** Tells what Kody, the asker or a writer wrote. Each author costs a request, so the likeliest are looked up first. */
export async function trustAmong(
  github: RepoApi,
  posts: Written[],
  asker: string,
): Promise<(post: Written) => boolean> {
  const isLikely = ({ user, author_association }: Written) =>
    user.login === asker || user.type === "Bot" || likelyWrites(author_association);
  const likeliestFirst = [...posts.filter(isLikely), ...posts.toReversed()];
  const authors = new Map(likeliestFirst.map(({ user }) => [user.login, user]));
  const trust = createTrust(github, { [asker]: true });
  const checked = [...authors.values()].slice(0, MOST_AUTHORS_CHECKED);
  const trusted = new Set(await Promise.all(checked.map(async (user) => (await trust(user)) && user.login)));
  return ({ user }) => trusted.has(user.login);
}

export function excerpt(text: string, limit = COMMENT_LIMIT): string {
  return fitText(stripHiddenText(text).trim(), limit, "[the rest is left out]");
}

/** A thread's comments for the model: all in a private repository, else the writers' and those that a writer replied to. */
export async function readable(github: RepoApi, comments: InlineComment[], isTrusted: (post: Written) => boolean) {
  const byKody = await Promise.all(comments.map(({ user }) => github.isKody(user)));
  // Every reply is to the thread's first comment. Any other is answered only by a person who speaks next.
  function isAnswered({ updated_at }: InlineComment, index: number): boolean {
    const next = comments.findIndex((later, at) => at > index && isTrusted(later) && (index > 0 || !byKody[at]));
    return !byKody[next] && Date.parse(updated_at) <= Date.parse(comments[next]?.updated_at ?? "");
  }
  return comments.filter((comment, index) => github.repo.private || isTrusted(comment) || isAnswered(comment, index));
}

/** The first comment and the latest ones. */
export function showComments(comments: InlineComment[], isTrusted: (post: Written) => boolean): string {
  const say = (comment: InlineComment) =>
    `${comment.user.login} wrote:\n${markUntrusted(excerpt(comment.body), comment.user.login, isTrusted(comment))}`;
  const between = comments.length - 1 - LATEST_COMMENTS;
  if (between <= 0) return sections(...comments.map(say));
  const [first, latest] = [comments.slice(0, 1), comments.slice(-LATEST_COMMENTS)];
  return sections(...first.map(say), `[${count(between, "comment")} left out]`, ...latest.map(say));
}

export function showPlace({ path, line, start_line, original_line, side }: InlineComment): string {
  const file = inlineCode(path);
  if (!line) return original_line ? `${file}, once line ${original_line} (that code has changed since)` : file;
  const lines = start_line ? `lines ${start_line}-${line}` : `line ${line}`;
  return `${file}, ${lines}${side === "LEFT" ? " of the old version" : ""}`;
}

/** GitHub's hunk ends at the line that the comment is on. */
export function showCode({ diff_hunk }: InlineComment): string {
  return diff_hunk && fenced(diff_hunk.split("\n").slice(-HUNK_LINES).join("\n").slice(-HUNK_LIMIT), "diff");
}
