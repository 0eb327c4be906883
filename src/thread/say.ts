import { hash } from "node:crypto";
import { z } from "zod";
import { isLockedOut, statusOf } from "../github/failure.ts";
import { ensureComment, findComment, type Place, type Post } from "../github/posts.ts";
import type { RepoApi } from "../github/repo-api.ts";
import { sections } from "../markdown.ts";
import { ownIssue } from "../runner/own-issues.ts";
import type { Services } from "../services/services.ts";
import { retention } from "../store/keys.ts";

const postedSchema = z.object({ id: z.number(), url: z.string(), at: z.string() });
/** A record without `posted` says that the comment was sent, and may or may not have arrived. */
const noteKind = { name: "note", schema: z.object({ posted: postedSchema.optional() }), keptMs: retention.run };

function noteFor(api: RepoApi, key: string) {
  const id = hash("sha256", `${api.repo.id} ${key}`).slice(0, 16);
  return { id, marker: `<!-- kody:note:${id} -->` };
}

/** When the comment of this `key` appeared, if it has. It takes no lock, so it never waits for whoever is posting it. */
export async function whenSaid(services: Services, api: RepoApi, key: string, place: Place) {
  const { id, marker } = noteFor(api, key);
  const known = await services.store.records(noteKind).get(id);
  if (!known || known.posted) return known?.posted?.at;
  return (await findComment(api, place, (body) => body.includes(marker)))?.created_at;
}

/** Posts a new comment, once for each `key` however often it is called. Where it cannot go, it goes to the next best place. */
export function say(services: Services, api: RepoApi, key: string, to: Place | (() => Promise<Place>), post: Post) {
  const { id, marker } = noteFor(api, key);
  const notes = services.store.records(noteKind);
  return services.store.locks.with(`note:${id}`, async () => {
    const known = await notes.get(id);
    if (known?.posted) return known.posted;
    const place = typeof to === "function" ? await to() : to;
    await notes.set(id, {});
    const options = { matches: (body: string) => body.includes(marker), lookFirst: known !== undefined };
    const postAt = (where: Place, text = post.text) =>
      ensureComment(api, where, { ...post, text, trailer: marker }, options);
    const comment = await postAt(place)
      .catch((error) => {
        // The inline thread was deleted.
        if (place.inlineThread && statusOf(error) === 404) return postAt({ number: place.number });
        throw error;
      })
      .catch(async (error) => {
        if (!isLockedOut(error)) throw error;
        const preface = `🔒 **For #${place.number}, which is locked.** Any command or answer belongs there, not here.`;
        return postAt(await ownIssue(services, api, "locked-threads"), sections(preface, post.text));
      });
    const posted = { id: comment.id, url: comment.html_url, at: comment.created_at };
    await notes.set(id, { posted });
    return posted;
  });
}
