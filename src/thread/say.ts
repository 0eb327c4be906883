import { hash } from "node:crypto";
import { z } from "zod";
import { isLockedOut, statusOf } from "../github/failure.ts";
import { type CommentTarget, ensureComment, findComment, findOwn, type Post, renderPost } from "../github/posts.ts";
import type { RepoApi } from "../github/repo-api.ts";
import { issueSchema } from "../github/schemas.ts";
import type { Services } from "../services/services.ts";
import { retention } from "../store/keys.ts";
import { commandWords } from "./wording/commands.ts";
import { sections } from "./wording/markdown.ts";

const postedSchema = z.object({ id: z.number(), url: z.string(), at: z.string() });
/** A record without `posted` says that the comment was sent, and may or may not have arrived. */
const noteKind = { name: "note", schema: z.object({ posted: postedSchema.optional() }), keptMs: retention.run };

function noteFor(api: RepoApi, key: string) {
  const id = hash("sha256", `${api.repo.id} ${key}`).slice(0, 16);
  return { id, marker: `<!-- kody:note:${id} -->` };
}

/** When the comment of this `key` appeared, if it has. It takes no lock, so it never waits for whoever is posting it. */
export async function whenSaid(services: Services, api: RepoApi, key: string, place: CommentTarget) {
  const { id, marker } = noteFor(api, key);
  const known = await services.store.records(noteKind).get(id);
  if (!known || known.posted) return known?.posted?.at;
  return (await findComment(api, place, (body) => body.includes(marker)))?.created_at;
}

/** Posts a new comment, once for each `key` however often it is called. Where it cannot go, it goes to the next best place. */
export function say(
  services: Services,
  api: RepoApi,
  key: string,
  to: CommentTarget | (() => Promise<CommentTarget>),
  post: Post,
) {
  const { id, marker } = noteFor(api, key);
  const notes = services.store.records(noteKind);
  return services.store.locks.with(`note:${id}`, async () => {
    const known = await notes.get(id);
    if (known?.posted) return known.posted;
    const place = typeof to === "function" ? await to() : to;
    await notes.set(id, {});
    const options = { matches: (body: string) => body.includes(marker), lookFirst: known !== undefined };
    const postAt = (where: CommentTarget, text = post.text) =>
      ensureComment(api, where, { ...post, text, trailer: sections(post.trailer, marker) }, options);
    const comment = await postAt(place)
      .catch((error) => {
        // The inline thread was deleted.
        if (place.inlineThread && statusOf(error) === 404) return postAt({ number: place.number });
        throw error;
      })
      .catch(async (error) => {
        if (!isLockedOut(error)) throw error;
        const preface = commandWords.forLockedThread(place.number);
        return postAt(await ownIssue(services, api, "locked-threads"), sections(preface, post.text));
      });
    const posted = { id: comment.id, url: comment.html_url, at: comment.created_at };
    await notes.set(id, { posted });
    return posted;
  });
}

/** The issues that Kody opens for what has no thread to go to, by the name in their marker. */
const ownIssues = {
  "stale-prs": {
    title: "Idle pull requests",
    text: "Kody lists idle pull requests here. `watch.stalePrs` in kody.config.json turns this on and off.",
  },
  schedules: {
    title: "Scheduled commands that need a person",
    text: "Kody notes here when a scheduled command waits for someone, or fails. Close this when all is well again.",
  },
  "locked-threads": {
    title: "Kody's replies to locked conversations",
    text: "GitHub lets no App comment in a locked conversation, so Kody writes here instead. Close this once you have read it.",
  },
};

/** That issue if it is open and takes comments, else a new one. */
export async function ownIssue(services: Services, api: RepoApi, name: keyof typeof ownIssues): Promise<CommentTarget> {
  const { title, text } = ownIssues[name];
  const marker = `<!-- kody:${name} -->`;
  const query = { state: "open", creator: (await services.github.identity()).login };
  async function look() {
    const open = await api.list("issues", z.array(issueSchema), query);
    const usable = open.filter(({ locked, pull_request }) => !locked && !pull_request);
    return findOwn(api, usable, (body) => body.includes(marker));
  }
  const issue = { title, body: renderPost(api, { text, trailer: marker }) };
  const { number } = await services.store.locks.with(
    `own-issue:${api.repo.id}:${name}`,
    async () => (await look()) ?? api.create("issues", issue, issueSchema, look),
  );
  return { number };
}
