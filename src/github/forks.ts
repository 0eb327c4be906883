import { z } from "zod";
import type { RepoApi } from "./repo-api.ts";

const forkPullSchema = z.object({
  maintainer_can_modify: z.boolean(),
  head: z.object({
    /** Null once the fork is deleted. */
    repo: z.object({ full_name: z.string().regex(/^[\w.-]+\/[\w.-]+$/), pushed_at: z.string().nullish() }).nullable(),
  }),
});

/** The fork that a pull request comes from. `pushedAt` is of any of its branches: GitHub tells no more. */
export async function forkOf(api: RepoApi, pull: number) {
  const { head, maintainer_can_modify } = await api.get(`pulls/${pull}`, forkPullSchema);
  if (!head.repo) return undefined;
  const pushedAt = Date.parse(head.repo.pushed_at ?? "");
  // The token goes there, so the host is Kody's own setting and not the answer's.
  const url = new URL(`/${head.repo.full_name}.git`, api.webUrl).href;
  return { url, allowsEdits: maintainer_can_modify, pushedAt };
}
