import { z } from "zod";
import { KodyError } from "../errors.ts";
import { pushedAt } from "../github/checks.ts";
import { canMerge } from "../profile/flows.ts";
import type { Profile } from "../profile/types.ts";
import { shortSha } from "../steps/names.ts";
import type { Command } from "./conversation.ts";

const repoSchema = z.object({ id: z.number(), pushed_at: z.string().nullish() });
const headSchema = z.object({ head: z.object({ sha: z.string(), repo: repoSchema.nullable() }) });

/** An order to merge is about the commit that the person saw, however long it then waits for its turn. */
export async function headAsSeen({ api, event, catalog, task }: Command, profile: Profile) {
  const pr = event.subject.type === "pr" ? event.subject.number : task.pr;
  if (!pr || !canMerge(profile, catalog)) return undefined;
  const { sha, repo } = (await api.get(`pulls/${pr}`, headSchema)).head;
  // A comment's webhook names no commit, and after an outage it arrives late. Of a fork, GitHub tells only the last push.
  const isFork = repo?.id !== api.repo.id;
  const at = isFork ? Date.parse(repo?.pushed_at ?? "") : await pushedAt(api, sha);
  if (!at || at <= Date.parse(event.at)) return sha;
  const what = isFork ? "Something was pushed to the fork" : `${shortSha(sha)} was pushed`;
  throw new KodyError("input", `${what} after this command, so nothing was merged.`, {
    hint: "Look at what is new, then repeat the command.",
  });
}
