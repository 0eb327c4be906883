import { z } from "zod";
import type { RepoApi } from "../../github/repo-api.ts";
import type { Comment } from "../../github/schemas.ts";
import type { TaskRecord } from "../../state/task-record.ts";
import type { RunRecord } from "../../store/run-record.ts";
import type { Catalog } from "../catalog.ts";
import type { CommandEvent } from "../events.ts";
import type { WorkerServices } from "../services.ts";
import { say } from "../thread.ts";

/** A command that has passed the permission check, with all that is needed to act on it. */
export interface Command {
  services: WorkerServices;
  api: RepoApi;
  event: CommandEvent;
  catalog: Catalog;
  task: TaskRecord;
  /** The task's runs that have not ended, oldest first. */
  live: RunRecord[];
  comments(): Promise<Comment[]>;
}

type Heard = Pick<Command, "services" | "api" | "event">;

export function placeOf({ subject, source }: CommandEvent) {
  return { number: subject.number, inlineThread: source.type === "inline" ? source.thread : undefined };
}

export async function reply({ services, api, event }: Heard, text: string): Promise<void> {
  await say(services, api, `reply ${event.id}`, placeOf(event), { text });
}

const graphqlReactions = { eyes: "EYES", confused: "CONFUSED", "+1": "THUMBS_UP" };

/** A reaction is a courtesy: if GitHub refuses it, the command still counts. */
export async function react({ services, api, event }: Heard, content: keyof typeof graphqlReactions): Promise<void> {
  const { source, subject } = event;
  try {
    if (source.type === "review") {
      const query =
        "mutation($id: ID!, $content: ReactionContent!) { addReaction(input: {subjectId: $id, content: $content}) { clientMutationId } }";
      await api.graphql(query, { id: source.nodeId, content: graphqlReactions[content] }, z.unknown());
      return;
    }
    const folder = source.type === "inline" ? "pulls" : "issues";
    await api.send("POST", `${folder}/${"id" in source ? `comments/${source.id}` : subject.number}/reactions`, {
      content,
    });
  } catch (err) {
    services.log.warn({ err }, "could not react to a command");
  }
}
