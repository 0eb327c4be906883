import { z } from "zod";
import type { RepoApi } from "./repo-api.ts";

const query = `query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) {
    issue(number: $number) { closedByPullRequestsReferences(first: 10) { nodes { url state viewerDidAuthor } } }
  }
}`;

const pullsSchema = z.object({
  nodes: z.array(z.object({ url: z.string(), state: z.string(), viewerDidAuthor: z.boolean() }).nullable()),
});
const answerSchema = z.object({
  repository: z.object({ issue: z.object({ closedByPullRequestsReferences: pullsSchema.nullable() }) }),
});

/** The addresses of others' open pull requests whose merge would close an issue, by a keyword or by a link made by hand. */
export async function openPullsClosing(api: RepoApi, number: number): Promise<string[]> {
  const { owner, name } = api.repo;
  const { repository } = await api.graphql(query, { owner, name, number }, answerSchema);
  const pulls = repository.issue.closedByPullRequestsReferences?.nodes ?? [];
  return pulls.flatMap((pull) => (pull?.state === "OPEN" && !pull.viewerDidAuthor ? pull.url : []));
}
