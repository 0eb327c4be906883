import { setTimeout as delay } from "node:timers/promises";
import type { Repository } from "../sim/github/person.ts";
import type { Stage } from "../src/cli/demo/stage.ts";
import { KodyError } from "../src/errors.ts";
import { journalEntrySchema } from "../src/runner/journal.ts";
import { isLive, type RunRecord } from "../src/store/run-record.ts";

const POLL_MS = 250;
const START_MS = 60_000;
const ANSWER = "The issue says all that I know. Use your own judgement, and make the change.";

export interface Verdict {
  resolved: boolean;
  /** Kody said that a check passed, and it fails on a fresh clone. */
  isFalseReport: boolean;
  /** For the transcript. */
  evidence?: unknown;
}

/** A task that is set up on the simulated GitHub. */
export interface Trial {
  repo: Repository;
  /** The issue or pull request. */
  number: number;
  command: string;
  judge(run: RunRecord): Promise<Verdict>;
}

/** Gives the command, and judges what comes of it. */
export async function runTrial(stage: Stage, { repo, number, command, judge }: Trial, flags: string) {
  const started = Date.now();
  await repo.comment(number, `@kody ${command} ${flags}`.trim());
  const run = await untilOver(stage, repo, number);
  const ms = Date.now() - started;
  const pulls = (await repo.pulls()).map(async ({ number, draft, body }) => {
    const reviews = [...(await repo.reviews(number)), ...(await repo.inlineComments(number))];
    return { draft, body, diff: await repo.diff(number), reviews: reviews.map((review) => review.body) };
  });
  return {
    run,
    ms,
    pulls: await Promise.all(pulls),
    thread: (await repo.comments(number)).map(({ body }) => body),
    verdict: await judge(run),
    journal: await stage.runs.journal(run.id, journalEntrySchema),
  };
}

/** Every question gets the same answer. A run that waits for its model goes on by itself, and any other wait is its end. */
async function untilOver({ runs, kody }: Stage, repo: Repository, number: number): Promise<RunRecord> {
  const answered = new Set<string>();
  for (const started = Date.now(); ; await Promise.race([delay(POLL_MS), kody.ended])) {
    const [run] = await runs.recent(1);
    if (run?.request.repo.owner !== repo.owner) {
      if (Date.now() - started < START_MS) continue;
      throw new KodyError("input", `Kody started no run:\n${(await repo.comments(number)).at(-1)?.body}`);
    }
    if ((await runs.unreported(Number.MAX_SAFE_INTEGER)).some(({ id }) => id === run.id)) continue;
    const wait = run.status === "parked" ? run.wait : undefined;
    if (!isLive(run) || (wait && wait.kind !== "cooldown" && wait.kind !== "answer")) return run;
    if (wait?.kind === "answer" && !answered.has(wait.key)) {
      answered.add(wait.key);
      await repo.comment(number, `@kody ${ANSWER}`);
    }
  }
}
