import { z } from "zod";
import { findOwn, type Place, renderPost } from "./posts.ts";
import type { RepoApi } from "./repo-api.ts";
import { issueSchema } from "./schemas.ts";

interface OwnIssue {
  /** The App's login. */
  creator: string;
  marker: string;
  title: string;
  text: string;
}

/** Kody's open issue with this marker, or a new one. It is where work that has no thread reports. */
export async function ensureOwnIssue(api: RepoApi, { creator, marker, title, text }: OwnIssue): Promise<Place> {
  const look = async () =>
    findOwn(api, await api.list("issues", z.array(issueSchema), { state: "open", creator }), (body) =>
      body.includes(marker),
    );
  const issue = { title, body: renderPost(api, { text, trailer: marker }) };
  return { number: ((await look()) ?? (await api.create("issues", issue, issueSchema, look))).number };
}
