import { z } from "zod";
import { statusOf } from "./failure.ts";
import { branchTip } from "./lookups.ts";
import type { RepoApi } from "./repo-api.ts";
import { type Pull, pullSchema } from "./schemas.ts";

export function getPull(api: RepoApi, number: number): Promise<Pull> {
  return api.get(`pulls/${number}`, pullSchema);
}

/** A pull request follows its branch in the background, so just after a push only the branch tells its head. */
export async function withCurrentHead<P extends Pull>(api: RepoApi, pull: P): Promise<P> {
  if (pull.state !== "open" || pull.head.repo?.id !== api.repo.id) return pull;
  return { ...pull, head: { ...pull.head, sha: (await branchTip(api, pull.head.ref)) ?? pull.head.sha } };
}

export async function findOpenPull(api: RepoApi, head: string, base?: string): Promise<Pull | undefined> {
  const query = { head: `${api.repo.owner}:${head}`, state: "open", ...(base && { base }) };
  return (await api.get("pulls", z.array(pullSchema), query))[0];
}

interface NewPull {
  head: string;
  base: string;
  title: string;
  /** From `renderPost`. */
  body: string;
  draft: boolean;
}

/** Opens a pull request, or gives the one that is open from that branch. */
export async function ensurePullRequest(api: RepoApi, pull: NewPull): Promise<Pull> {
  const look = () => findOpenPull(api, pull.head, pull.base);
  try {
    return await api.create("pulls", pull, pullSchema, look);
  } catch (error) {
    if (statusOf(error) !== 422) throw error;
    const existing = await look();
    if (existing) return existing;
    // Some plans have no drafts in private repositories. The title and the body still say that it is not ready.
    if (pull.draft && /draft/i.test(String(error))) return ensurePullRequest(api, { ...pull, draft: false });
    throw error;
  }
}

/** REST cannot change this. */
export async function setDraft(api: RepoApi, pull: Pull, draft: boolean): Promise<void> {
  if (pull.draft === draft) return;
  const mutation = draft ? "convertPullRequestToDraft" : "markPullRequestReadyForReview";
  const query = `mutation($id: ID!) { ${mutation}(input: {pullRequestId: $id}) { clientMutationId } }`;
  await api.graphql(query, { id: pull.node_id }, z.unknown());
}
