import { z } from "zod";
import { statusOf } from "./failure.ts";
import type { RepoApi } from "./repo-api.ts";
import { defuse, fitText } from "./safe-text.ts";
import { type Comment, commentSchema } from "./schemas.ts";

export const BODY_LIMIT = 65_536;

export interface Post {
  /** Markdown. Whoever wrote it, it can mention nobody, close nothing and forge no marker. */
  text: string;
  /** Kody's own markers and keywords. They follow the text, and are never cut. */
  trailer?: string;
  /** Where a reader finds all of a text that had to be cut. */
  runLink?: string;
}

/** The one way from text to a body on GitHub: redacted, defused and within the limit. */
export function renderPost(api: RepoApi, { text, trailer = "", runLink }: Post, limit = BODY_LIMIT): string {
  const note = `_Cut to fit.${runLink ? ` The full log is at ${runLink}.` : ""}_`;
  const tail = trailer && `\n\n${api.redact(trailer)}`;
  // What lies far past the limit is cut before it is parsed.
  return fitText(defuse(api.redact(text).slice(0, limit + 1)), limit - tail.length, note) + tail;
}

export function listComments(api: RepoApi, number: number): Promise<Comment[]> {
  return api.list(`issues/${number}/comments`, z.array(commentSchema));
}

/** Anyone can type a marker, so only what this App wrote counts. */
export async function findOwn<Item extends Pick<Comment, "user" | "body">>(
  api: RepoApi,
  items: Item[],
  matches: (body: string) => boolean,
): Promise<Item | undefined> {
  for (const item of items) {
    if (matches(item.body) && (await api.isKody(item.user))) return item;
  }
  return undefined;
}

/** An issue or pull request's conversation, or the thread under one of its inline comments. */
export interface CommentTarget {
  number: number;
  inlineThread?: number | undefined;
}

const commentsAt = ({ number, inlineThread }: CommentTarget) =>
  `${inlineThread ? "pulls" : "issues"}/${number}/comments`;

export async function findComment(api: RepoApi, place: CommentTarget, matches: (body: string) => boolean) {
  return findOwn(api, await api.list(commentsAt(place), z.array(commentSchema)), matches);
}

/** Posts a comment unless one of Kody's that `matches` is there. `lookFirst` says that one may be. */
export async function ensureComment(
  api: RepoApi,
  place: CommentTarget,
  post: Post,
  { matches, lookFirst }: { matches(body: string): boolean; lookFirst: boolean },
): Promise<Comment> {
  const path = commentsAt(place) + (place.inlineThread ? `/${place.inlineThread}/replies` : "");
  const look = () => findComment(api, place, matches);
  const existing = lookFirst ? await look() : undefined;
  return existing ?? api.create(path, { body: renderPost(api, post) }, commentSchema, look);
}

/** False when the comment is gone. */
export async function editComment(api: RepoApi, id: number, post: Post): Promise<boolean> {
  try {
    await api.send("PATCH", `issues/comments/${id}`, { body: renderPost(api, post) });
    return true;
  } catch (error) {
    if (statusOf(error) === 404) return false;
    throw error;
  }
}
