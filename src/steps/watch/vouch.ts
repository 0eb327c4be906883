import { z } from "zod";
import { forkOf } from "../../github/forks.ts";
import { canWrite } from "../../github/lookups.ts";
import { watchWords } from "../../thread/wording/steps/watch.ts";
import type { StepContext } from "../step.ts";
import type { TargetPull } from "../target-pull.ts";
import { pusherOf } from "./watchers.ts";

/**
 * Pauses the watch at a head that an outsider may have pushed, until a writer approves it. Only a fork can have one:
 * whoever pushes to a branch of the repository, a dependency bot included, was given write access to it.
 */
export async function expectVouchedHead(run: StepContext, pr: TargetPull): Promise<void> {
  if (!pr.isFork) return;
  const { sha } = pr.head;
  await run.durable.once(keyOf(sha), z.string(), async () => {
    const voucher = await whoVouches(run, pr);
    return voucher ?? run.durable.waitForApproval({ key: `watch ${sha}`, ...watchWords.paused(pr.number, sha) });
  });
}

const keyOf = (sha: string) => `vouched ${sha}`;

async function whoVouches(run: StepContext, { number, head }: TargetPull): Promise<string | undefined> {
  const { services, github, request, durable, work } = run;
  const [fork, task, pusher] = await Promise.all([
    forkOf(github, number),
    run.thread.task(),
    pusherOf(services, { repoId: request.repo.id, pull: number, head: head.sha }),
  ]);
  const first = await durable.once("first head", z.string(), () => head.sha);
  const wasSeen = first === head.sha && (!fork || fork.pushedAt <= (request.askedAt ?? work.attempt.createdAt));
  if (wasSeen) return request.by;
  if (pusher && pusher.type !== "Bot" && (await canWrite(github, pusher.login))) return pusher.login;
  // An outsider may have pushed during a round, whose own push then has their commits too.
  const builtOn = work.attempt.journal.all("checkout", "fetched").findLast(({ remote }) => remote)?.commit;
  const isOnVouched = builtOn === undefined || durable.recall(keyOf(builtOn), z.string()) !== undefined;
  return task.pushed === head.sha && isOnVouched ? request.by : undefined;
}
