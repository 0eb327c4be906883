import { z } from "zod";
import { toFailure } from "../../errors.ts";
import type { RepoApi } from "../../github/repo-api.ts";
import type { Comment } from "../../github/schemas.ts";
import type { TaskRecord } from "../../state/task-record.ts";
import type { RunRecord } from "../../store/run-record.ts";
import type { Catalog } from "../catalog.ts";
import type { Answer, CommandEvent } from "../events.ts";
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

export function reply(heard: Heard, text: string): Promise<void> {
  return answerNowOrLater(heard, { text });
}

/** A reaction is a courtesy: if GitHub refuses it, the command still counts. */
export async function react(heard: Heard, reaction: keyof typeof graphqlReactions): Promise<void> {
  try {
    await answerNowOrLater(heard, { reaction });
  } catch (err) {
    heard.services.log.warn({ err }, "could not react to a command");
  }
}

/** Anyone can earn this reaction, so it must not use up the writes that maintainers' commands need. */
export async function refuse(heard: Heard): Promise<void> {
  const { services, event } = heard;
  if (!(await services.store.writeBudget.hasSpare(event.repo.installationId))) return;
  await sendAnswer(heard, { reaction: "confused" }).catch((err) =>
    services.log.warn({ err }, "could not react to a command"),
  );
}

async function answerNowOrLater(heard: Heard, answer: Answer): Promise<void> {
  try {
    await sendAnswer(heard, answer);
  } catch (error) {
    if (!toFailure(error).retryable) throw error;
    const { format, id, delivery, repo } = heard.event;
    const envelope = {
      format,
      id: `${id}-${"text" in answer ? "reply" : answer.reaction}`,
      delivery,
      receivedAt: Date.now(),
    };
    await heard.services.scheduler.accept({ ...envelope, kind: "answer-due", repo, to: heard.event, answer });
  }
}

const graphqlReactions = { eyes: "EYES", confused: "CONFUSED", "+1": "THUMBS_UP" };

export async function sendAnswer({ services, api, event }: Heard, answer: Answer): Promise<void> {
  const { source, subject } = event;
  if ("text" in answer) {
    await say(services, api, `reply ${event.id}`, placeOf(event), answer);
  } else if (source.type === "review") {
    const query =
      "mutation($id: ID!, $content: ReactionContent!) { addReaction(input: {subjectId: $id, content: $content}) { clientMutationId } }";
    await api.graphql(query, { id: source.nodeId, content: graphqlReactions[answer.reaction] }, z.unknown());
  } else {
    const folder = source.type === "inline" ? "pulls" : "issues";
    const target = "id" in source ? `comments/${source.id}` : subject.number;
    await api.send("POST", `${folder}/${target}/reactions`, { content: answer.reaction });
  }
}
