import { z } from "zod";
import { hasCode } from "../../errors.ts";
import { readCi } from "../checks.ts";
import type { RepoApi } from "../repo-api.ts";
import { readStanding } from "./standing.ts";

/** GraphQL has the queue on every GitHub. Its mutations can fail although they took effect, so callers look afterwards. */

const enqueueMutation = `mutation($id: ID!, $sha: GitObjectID!) {
  enqueuePullRequest(input: {pullRequestId: $id, expectedHeadOid: $sha}) { clientMutationId }
}`;

const dequeueMutation = "mutation($id: ID!) { dequeuePullRequest(input: {id: $id}) { clientMutationId } }";

const removalQuery = `query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      timelineItems(last: 1, itemTypes: [REMOVED_FROM_MERGE_QUEUE_EVENT]) {
        nodes { ... on RemovedFromMergeQueueEvent { reason actor { login } beforeCommit { oid } } }
      }
    }
  }
}`;

const removalSchema = z.object({
  reason: z.string().nullable(),
  actor: z.object({ login: z.string() }).nullable(),
  beforeCommit: z.object({ oid: z.string() }).nullable(),
});

/** Gives GitHub's refusal, if it refuses. */
async function mutate(api: RepoApi, mutation: string, variables: object): Promise<string | undefined> {
  try {
    await api.graphql(mutation, variables, z.unknown());
    return undefined;
  } catch (error) {
    if (hasCode(error, "github") && !error.retryable) return error.message.replace(/^GitHub refused[^:]*: /, "");
    throw error;
  }
}

/** Gives GitHub's refusal, if it refuses. */
export function enqueue(api: RepoApi, id: string, sha: string): Promise<string | undefined> {
  return mutate(api, enqueueMutation, { id, sha });
}

export async function dequeue(api: RepoApi, number: number): Promise<void> {
  const { id, isInMergeQueue } = await readStanding(api, number);
  if (isInMergeQueue) await mutate(api, dequeueMutation, { id });
}

export interface Removal {
  /** GitHub's word for it, in lower case, such as `failed_checks`. */
  reason: string;
  by: string | undefined;
  /** The checks that failed on the queue's own commit. */
  failed: string[];
}

/** Why the pull request last left the queue. A merge is such a reason too. */
export async function lastRemoval(api: RepoApi, number: number): Promise<Removal | undefined> {
  const { owner, name } = api.repo;
  const pullRequest = z.object({ timelineItems: z.object({ nodes: z.array(removalSchema) }) });
  const answerSchema = z.object({ repository: z.object({ pullRequest }) });
  const { repository } = await api.graphql(removalQuery, { owner, name, number }, answerSchema);
  const [event] = repository.pullRequest.timelineItems.nodes;
  if (!event) return undefined;
  const checks = event.beforeCommit ? (await readCi(api, event.beforeCommit.oid)).checks : [];
  return {
    reason: event.reason?.toLowerCase() ?? "",
    by: event.actor?.login,
    failed: [...new Set(checks.filter(({ state }) => state === "failed").map(({ name }) => name))],
  };
}
