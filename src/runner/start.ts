import { hash } from "node:crypto";
import { bindInputs } from "../command/inputs.ts";
import type { Profile } from "../profile/types.ts";
import type { Services } from "../services/services.ts";
import { type RunRequest, taskOf } from "../store/run-record.ts";
import type { Snapshot } from "../thread/snapshot.ts";

/** A run's id follows from what caused it, so that a cause seen twice starts one run. */
export function runIdFor(repoId: number, cause: string): string {
  return `r${hash("sha256", `${repoId} ${cause}`).slice(0, 15)}`;
}

interface Start {
  /** The identity of the comment, event or tick that asks for the run. */
  cause: string;
  profile: Profile;
  request: Omit<RunRequest, "command">;
  snapshot?: Snapshot | undefined;
}

/** Puts a run at the end of its task's list. Wrong arguments are a `KodyError`. */
export async function startRun(
  { store, scheduler, log }: Services,
  { cause, profile, request, snapshot }: Start,
): Promise<void> {
  const id = runIdFor(request.repo.id, cause);
  await store.runs.create(
    id,
    { ...request, command: profile.name, args: bindInputs(profile.inputs, request.args) },
    snapshot,
  );
  await scheduler.advance(taskOf(request));
  log.info({ run: id, command: profile.name }, "queued a run");
}

/** A parked run's timer. A run that has moved on since it was set is left alone. */
export async function wake({ store, scheduler }: Services, id: string, epoch: number): Promise<void> {
  const run = await store.runs.get(id);
  if (!run) return;
  if (run.epoch === epoch) await store.runs.deliver(id, { accept: ["parked"], wake: true });
  await scheduler.advance(taskOf(run.request));
}
