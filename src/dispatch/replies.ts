import { z } from "zod";
import { toFailure } from "../errors.ts";
import { dequeue } from "../github/merging/queue.ts";
import type { RepoApi } from "../github/repo-api.ts";
import type { Comment } from "../github/schemas.ts";
import type { Catalog } from "../profile/catalog.ts";
import { reportOrThrow } from "../runner/follow-up.ts";
import { type CommandEvent, type EventOf, type Write, writeDue } from "../services/events.ts";
import type { WorkerServices } from "../services/services.ts";
import type { RunRecord } from "../store/run-record.ts";
import { say } from "../thread/say.ts";
import type { TaskRecord } from "../thread/tasks.ts";
import { checkPull } from "./check-pull.ts";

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

type Heard = Pick<Command, "services" | "event">;

export function placeOf({ subject, source }: CommandEvent) {
  return { number: subject.number, inlineThread: source.type === "inline" ? source.thread : undefined };
}

export function reply({ services, event }: Heard, text: string): Promise<void> {
  const { number, inlineThread } = placeOf(event);
  return writeNowOrLater(services, event, number, { type: "comment", key: `reply ${event.id}`, inlineThread, text });
}

/** A reaction is a courtesy: if GitHub refuses it, the command still counts. */
export async function react({ services, event }: Heard, content: "eyes" | "+1"): Promise<void> {
  const write = { type: "reaction", to: event.source, content } as const;
  await writeNowOrLater(services, event, event.subject.number, write).catch((err) => logRefusal(services, err));
}

/** Anyone can earn this reaction, so it must not use up the writes that maintainers' commands need. */
export async function refuse({ services, event }: Heard): Promise<void> {
  const { repo, subject, source } = event;
  if (!(await services.store.writeBudget.hasSpare(repo.installationId))) return;
  const write = { type: "reaction", to: source, content: "confused" } as const;
  await carryOut(services, { repo, number: subject.number, write }).catch((err) => logRefusal(services, err));
}

function logRefusal({ log }: WorkerServices, err: unknown): void {
  log.warn({ err }, "could not react to a command");
}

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
    case "dequeue":
      return dequeue(api, number);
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
