import type { RepoApi } from "../github/repo-api.ts";
import type { Comment } from "../github/schemas.ts";
import type { Catalog } from "../profile/catalog.ts";
import type { CommandEvent } from "../services/events.ts";
import type { WorkerServices } from "../services/services.ts";
import type { RunRecord } from "../store/run-record.ts";
import type { TaskRecord } from "../thread/task-record.ts";
import { carryOut, writeNowOrLater } from "./writes.ts";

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
