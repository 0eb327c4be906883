import { z } from "zod";
import { toFailure } from "../errors.ts";
import type { RepoApi } from "../github/repo-api.ts";
import { reportOrThrow } from "../runner/report.ts";
import { type EventOf, type Write, writeDue } from "../services/events.ts";
import type { WorkerServices } from "../services/services.ts";
import { say } from "../thread/say.ts";
import { checkPull } from "./check-pull.ts";

/** A write can have to wait an hour for GitHub's allowance, and the event behind it may be a `cancel`. */

type Due = Pick<EventOf<"write-due">, "repo" | "number" | "write">;

/** Tries a write at once, and puts it off if GitHub will not take it yet. */
export async function writeNowOrLater(
  services: WorkerServices,
  cause: Pick<EventOf<"command">, "id" | "repo" | "delivery">,
  number: number,
  write: Write,
): Promise<void> {
  try {
    await carryOut(services, { repo: cause.repo, number, write });
  } catch (error) {
    if (!toFailure(error).retryable) throw error;
    await services.scheduler.accept(writeDue(cause.id, cause, number, write));
  }
}

export async function carryOut(services: WorkerServices, { repo, number, write }: Due): Promise<void> {
  const api = services.github.forRepo(repo);
  switch (write.type) {
    case "comment":
      await say(services, api, write.key, { number, inlineThread: write.inlineThread }, { text: write.text });
      return;
    case "reaction":
      return addReaction(api, number, write);
    case "report":
      return reportOrThrow(services, { id: write.run, epoch: write.epoch });
    case "check":
      return checkPull(services, write.update);
  }
}

const graphqlReactions = { eyes: "EYES", confused: "CONFUSED", "+1": "THUMBS_UP" };

async function addReaction(api: RepoApi, number: number, { to, content }: Extract<Write, { type: "reaction" }>) {
  if (to.type === "review") {
    const query =
      "mutation($id: ID!, $content: ReactionContent!) { addReaction(input: {subjectId: $id, content: $content}) { clientMutationId } }";
    await api.graphql(query, { id: to.nodeId, content: graphqlReactions[content] }, z.unknown());
  } else {
    const folder = to.type === "inline" ? "pulls" : "issues";
    await api.send("POST", `${folder}/${"id" in to ? `comments/${to.id}` : number}/reactions`, { content });
  }
}
