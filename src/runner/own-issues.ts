import { z } from "zod";
import { findOwn, type Place, renderPost } from "../github/posts.ts";
import type { RepoApi } from "../github/repo-api.ts";
import { issueSchema } from "../github/schemas.ts";
import type { Services } from "../services/services.ts";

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
export async function ownIssue(services: Services, api: RepoApi, name: keyof typeof ownIssues): Promise<Place> {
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
