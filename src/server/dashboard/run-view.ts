import { hash } from "node:crypto";
import type { FastifyRequest } from "fastify";
import { z } from "zod";
import type { Services } from "../../services/services.ts";
import { retention } from "../../store/keys.ts";
import { type RunRecord, taskOf, type Wait } from "../../store/run-record.ts";
import { currentRun, getTask } from "../../thread/tasks.ts";
import type { RunView } from "../api-types.ts";
import { maySee } from "../auth/viewers.ts";
import { refusal } from "../http.ts";

/** A place in a run's journal. */
export const positionSchema = z.coerce.number().pipe(z.int32().min(0)).catch(0);

/** The run that a request's path names. One that the viewer may not see is answered like one that does not exist. */
export async function requestedRun({ store }: Services, request: FastifyRequest): Promise<RunRecord> {
  const { id } = z.object({ id: z.string() }).parse(request.params);
  const run = /^\w+$/.test(id) ? await store.runs.get(id) : undefined;
  if (run && maySee(request.viewer, run.request.repo.id)) return run;
  throw refusal(404, "There is no such run.");
}

export function waitIdOf({ key, comment }: Wait): string {
  return hash("sha256", JSON.stringify([key, comment])).slice(0, 32);
}

/** As in the thread, only a task's current run can be retried: an older one would work against what came after it. */
export async function canRetry(services: Services, run: RunRecord): Promise<boolean> {
  if (run.status !== "failed" && run.status !== "cancelled") return false;
  const isKept = Date.now() - (run.endedAt ?? 0) < retention.journal;
  return isKept && (await currentRun(services, taskOf(run.request)))?.id === run.id;
}

async function linkedArtifact(services: Services, { wait, request }: RunRecord): Promise<string | undefined> {
  const task = wait?.kind === "approval" ? await getTask(services, taskOf(request)) : undefined;
  const artifacts = Object.values(task?.state.artifacts ?? {});
  return artifacts.find(({ commentId }) => wait?.comment?.includes(`#issuecomment-${commentId})`))?.content;
}

export async function viewRun(services: Services, run: RunRecord): Promise<RunView> {
  const mail = run.mailCount > 0 ? await services.store.runs.mail(run.id) : [];
  return {
    run,
    waitId: run.wait && waitIdOf(run.wait),
    artifact: await linkedArtifact(services, run),
    messages: mail.flatMap((letter) =>
      letter.type === "say" ? { id: letter.id, by: letter.by, text: letter.text } : [],
    ),
    canRetry: await canRetry(services, run),
  };
}
