import { z } from "zod";
import type { RepoApi } from "./repo-api.ts";

const edits = `lastEditedAt
  timelineItems(itemTypes: [RENAMED_TITLE_EVENT], last: 1) { nodes { ... on RenamedTitleEvent { createdAt } } }`;

const query = `query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) {
    issueOrPullRequest(number: $number) { ... on Issue { ${edits} } ... on PullRequest { ${edits} } }
  }
}`;

const editsSchema = z.object({
  lastEditedAt: z.string().nullable(),
  timelineItems: z.object({ nodes: z.array(z.object({ createdAt: z.string() })) }),
});
const answerSchema = z.object({ repository: z.object({ issueOrPullRequest: editsSchema }) });

/** Whether a thread's title or body changed after a time. REST cannot tell: a comment or a label moves `updated_at` too. */
export async function wasEditedAfter(api: RepoApi, number: number, time: number): Promise<boolean> {
  const { owner, name } = api.repo;
  const { repository } = await api.graphql(query, { owner, name, number }, answerSchema);
  const { lastEditedAt, timelineItems } = repository.issueOrPullRequest;
  return [lastEditedAt, timelineItems.nodes[0]?.createdAt].some((at) => at && Date.parse(at) > time);
}
