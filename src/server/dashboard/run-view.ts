import { hash } from "node:crypto";
import type { FastifyRequest } from "fastify";
import { z } from "zod";
import type { Services } from "../../services/services.ts";
import { isJournalKept, isLive, type RunRecord, taskOf, type Wait } from "../../store/run-record.ts";
import { currentRun, getTask } from "../../thread/tasks.ts";
import type { RunView } from "../api-types.ts";
import { maySee } from "../auth/viewers.ts";
import { refusal } from "../http.ts";
import { retriesOf } from "./retries.ts";
import type { Situation } from "./situation.ts";

/** A place in a run's journal. */
export const positionSchema = z.coerce.number().pipe(z.int32().min(0)).catch(0);

/** The run that a request's path names. One that the viewer may not see is answered like one that does not exist. */
export async function requestedRun({ store }: Services, request: FastifyRequest): Promise<RunRecord> {
  const { id } = z.object({ id: z.string() }).parse(request.params);
  const run = /^\w+$/.test(id) ? await store.runs.get(id) : undefined;
  // The repository may be newer than what Kody last heard of this person's access.
  if (run && !maySee(request.viewer, run.request.repo.id))
    request.viewer = (await request.viewer.renew?.()) ?? request.viewer;
  if (run && maySee(request.viewer, run.request.repo.id)) return run;
  throw refusal(404, "There is no such run.");
}

export function waitIdOf({ key, comment }: Wait): string {
  return hash("sha256", JSON.stringify([key, comment])).slice(0, 32);
}

/** As in the thread, only a task's current run can be retried: an older one would work against what came after it. */
export async function canRetry(services: Services, run: RunRecord): Promise<boolean> {
  return run.status !== "succeeded" && canRewind(services, run);
}

/** One that has succeeded can be taken back to one of its turns too. */
export async function canRewind(services: Services, run: RunRecord): Promise<boolean> {
  if (isLive(run) || run.status === "superseded") return false;
  return isJournalKept(run) && (await currentRun(services, taskOf(run.request)))?.id === run.id;
}

export async function viewRun(services: Services, run: RunRecord, situation: Situation): Promise<RunView> {
  const [mail, task, mayRewind] = await Promise.all([
    run.mailCount > 0 ? services.store.runs.mail(run.id) : [],
    getTask(services, taskOf(run.request)),
    canRewind(services, run),
  ]);
  const mayRetry = mayRewind && run.status !== "succeeded";
  const artifacts = run.wait?.kind === "approval" ? Object.values(task?.state.artifacts ?? {}) : [];
  // Once a later command has run, the task's pull request may be another.
  const isCurrent = isLive(run) || task?.recorded.at(-1)?.startsWith(`${run.id}:`);
  return {
    run: situation.show(run),
    pullUrl: z.string().safeParse(run.end?.payload.prUrl).data ?? (isCurrent ? task?.state.core.prUrl : undefined),
    waitId: run.wait && waitIdOf(run.wait),
    artifact: artifacts.find(({ commentId }) => run.wait?.comment?.includes(`#issuecomment-${commentId})`))?.content,
    messages: mail.flatMap((letter) =>
      letter.type === "say" ? { id: letter.id, by: letter.by, text: letter.text } : [],
    ),
    canRetry: mayRetry,
    canRewind: mayRewind,
    retries: mayRetry ? retriesOf(run) : [],
  };
}
