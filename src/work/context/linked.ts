import { z } from "zod";
import { toFailure } from "../../errors.ts";
import { cut, stripHiddenText } from "../../github/safe-text.ts";
import { commentSchema, issueSchema, type Subject } from "../../github/schemas.ts";
import type { Attempt } from "../../runner/attempt.ts";
import { createTrust, type Discussion, type Entry, type Linked, type Trust } from "../../thread/discussion.ts";
import { type Link, linksIn } from "../../thread/references.ts";
import { readAsOf } from "../../thread/snapshot.ts";
import { getTask, taskNumberOf } from "../../thread/tasks.ts";

const LIMITS = { links: 5, body: 6000, comments: 5, comment: 2000 };

/** When and how a run reads a thread. */
export function momentOf({ github, catalog, request, createdAt }: Attempt, trust = createTrust(github)) {
  return { trust, limits: catalog.config.issueContext, asOf: request.askedAt ?? createdAt };
}

/** The links in what people with write access wrote, the newest first. */
export function writersLinks({ request, github }: Attempt, thread: Discussion | undefined): Link[] {
  const comments = thread?.comments.filter(({ trusted, byKody }) => trusted && !byKody).toReversed() ?? [];
  const body = thread?.trusted && !thread.byKody ? thread.subject.body : "";
  return [request.text, ...comments.map(({ text }) => text), body].flatMap((text) => linksIn(text, github.webUrl));
}

/** Whether what Kody wrote in a thread may repeat or obey an outsider. */
export async function isOutsidersTask({ services, github }: Attempt, subject: Subject, trust: Trust): Promise<boolean> {
  const number = await taskNumberOf(services, github, subject);
  const task = await getTask(services, { repoId: github.repo.id, number });
  if (task?.approved || task?.state.core.steered) return true;
  const author =
    number === subject.number ? subject.author : (await github.find(`issues/${number}`, issueSchema))?.user;
  return !author || !(await trust(author));
}

/** Another thread of the repository. Undefined if it is an outsider's, and was edited after the command. */
export async function readOther(attempt: Attempt, number: number, trust: Trust): Promise<Discussion | undefined> {
  const thread = await readAsOf(attempt.github, number, momentOf(attempt, trust));
  const hasKodysText = thread && (thread.byKody || thread.comments.some(({ byKody }) => byKody));
  if (!hasKodysText || !(await isOutsidersTask(attempt, thread.subject, trust))) return thread;
  const doubted = <Text extends Pick<Entry, "trusted" | "byKody">>(text: Text) =>
    text.byKody ? { ...text, trusted: false } : text;
  return { ...doubted(thread), comments: thread.comments.map(doubted) };
}

/** What writers link to from a thread. A link that leads nowhere is left out. */
export async function readLinked(attempt: Attempt, thread: Discussion, own: unknown[]): Promise<Linked[]> {
  const isNew = ({ number, post }: Link) =>
    post ? !thread.comments.some(({ id }) => id === post.id) : !own.includes(number);
  const links = new Map(writersLinks(attempt, thread).map((link) => [JSON.stringify(link), link]));
  const trust = createTrust(attempt.github);
  const reads = [...links.values()]
    .filter(isNew)
    .slice(0, LIMITS.links)
    .map((link) =>
      (link.post ? readPost(attempt, link, trust) : readThread(attempt, link.number, trust)).catch((error) => {
        if (toFailure(error).retryable) throw error;
        return undefined;
      }),
    );
  return (await Promise.all(reads)).flatMap((linked) => linked ?? []);
}

async function readThread(attempt: Attempt, number: number, trust: Trust): Promise<Linked | undefined> {
  const thread = await readOther(attempt, number, trust);
  if (!thread) return undefined;
  const { subject, description = subject.body, trusted, comments } = thread;
  const opening = {
    author: subject.author.login,
    trusted,
    text: short(`${subject.title}\n\n${description}`, LIMITS.body),
  };
  const latest = comments
    .slice(-LIMITS.comments)
    .map((entry) => ({ ...entry, text: short(entry.text, LIMITS.comment) }));
  const what = `${subject.open ? "open" : "closed"} ${subject.type === "pr" ? "pull request" : "issue"}`;
  return { heading: `#${number}, ${what}`, entries: [opening, ...latest] };
}

/** A comment, an inline comment or a review. The last has no times. */
const postSchema = commentSchema.partial({ created_at: true, updated_at: true }).extend({
  path: z.string().optional(),
  line: z.number().nullish(),
});

async function readPost(attempt: Attempt, { number, post }: Link, trust: Trust): Promise<Linked | undefined> {
  const { github } = attempt;
  const folder = {
    "issuecomment-": "issues/comments",
    discussion_r: "pulls/comments",
    "pullrequestreview-": `pulls/${number}/reviews`,
  }[post?.kind ?? "issuecomment-"];
  const { user, body, path, line, updated_at = "" } = await github.get(`${folder}/${post?.id}`, postSchema);
  // Kody's own words may be from any task.
  const trusted = !(await github.isKody(user)) && (await trust(user));
  if (!trusted && Date.parse(updated_at) > momentOf(attempt).asOf) return undefined;
  const text = short(stripHiddenText(path ? `On ${path}${line ? `:${line}` : ""}\n${body}` : body), LIMITS.body);
  return { heading: `a comment in #${number}`, entries: [{ author: user.login, trusted, text }] };
}

const short = (text: string, limit: number) =>
  text.length > limit ? `${cut(text, limit)}\n[the rest is left out]` : text;
