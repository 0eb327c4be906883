import { z } from "zod";
import type { RepoApi } from "./repo-api.ts";
import { fullName, issueSchema } from "./schemas.ts";

const kinds = ["is:issue", "is:pull-request"];
const namesKind = /(?<!\S)(is|type):(issue|pr|pull-request)(?!\S)/i;
const namesPlace = /(?<![\w"])-?(repo|org|user|owner):\S*/gi;

const foundSchema = z.object({
  total_count: z.number(),
  items: z.array(issueSchema.extend({ repository_url: z.string() })),
});

/** The best matches among this repository's issues, then among its pull requests. `query` is in GitHub's own syntax. */
export async function searchIssues(api: RepoApi, query: string, mostOfEach: number) {
  const repo = fullName(api.repo);
  const terms = query.replace(namesPlace, "").trim();
  // GitHub refuses some tokens a search for both kinds at once.
  const searches = (namesKind.test(terms) ? [""] : kinds).map((kind) =>
    api.get("/search/issues", foundSchema, {
      q: [`repo:${repo}`, kind, terms].filter(Boolean).join(" "),
      per_page: mostOfEach,
    }),
  );
  const answers = await Promise.all(searches);
  // A token can search every public repository, and an OR can lead out of this one.
  const isOwn = ({ repository_url }: { repository_url: string }) =>
    repository_url.toLowerCase().endsWith(`/repos/${repo}`.toLowerCase());
  return {
    issues: answers.flatMap(({ items }) => items.filter(isOwn)),
    hasMore: answers.some(({ total_count, items }) => total_count > items.length),
  };
}
