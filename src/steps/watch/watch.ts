import { z } from "zod";
import { bindInputs } from "../../command/inputs.ts";
import { commandNameSchema } from "../../config/repo-config.ts";
import { hasCode } from "../../errors.ts";
import { labelSchema } from "../../github/labels.ts";
import { canWrite } from "../../github/lookups.ts";
import { getPull } from "../../github/pulls.ts";
import { profileFrom } from "../../profile/catalog.ts";
import { reportLater } from "../../runner/follow-up.ts";
import { outcomeFact, StepFailure } from "../../runner/step.ts";
import { type End, taskOf } from "../../store/run-record.ts";
import { costLine } from "../../thread/wording/endings.ts";
import { sections } from "../../thread/wording/markdown.ts";
import { watchWords } from "../../thread/wording/steps/watch.ts";
import { carriedOnIn } from "../../work/forks.ts";
import { watchCommit } from "../ci/wait-for-ci.ts";
import { leaveWork, recordChild } from "../flow/children.ts";
import { actionType, completed, defineStep, type StepContext } from "../step.ts";
import { loadPull, pullNumber } from "../target-pull.ts";
import { nextRound, type Round, roundSchema } from "./next-round.ts";
import { expectVouchedHead } from "./vouch.ts";
import { signOff, signUp, watchesOf } from "./watchers.ts";

const MOST_ROUNDS = 25;
/** A clean merge of the base needs no model, but each starts CI anew. */
const MOST_MERGES = 20;
/** Kody hears of no push to a base other than the default branch, nor of a draft that is marked as ready. */
const RECHECK_MS = 15 * 60_000;
const SOONEST_RECHECK_MS = 1000;

export const watchPull = defineStep({
  name: "watchPull",
  describe:
    "Until the pull request can be merged, runs the command `ci` when a check fails, `review` on writers' reviews and `base` when it is behind or conflicts. The argument `rounds` overrides `rounds`.",
  label: "Watch the pull request",
  traits: ["watches"],
  with: z.object({
    rounds: z.int().min(1).max(MOST_ROUNDS).default(5),
    ci: commandNameSchema.default("fix-ci"),
    review: commandNameSchema.default("fix"),
    base: commandNameSchema.default("resolve"),
  }),
  gives: { outcome: outcomeFact },
  async run(run, _facts, options) {
    const most = Number(run.args.rounds ?? options.rounds);
    if (!(most >= 1 && most <= MOST_ROUNDS)) throw watchWords.badRounds(MOST_ROUNDS);
    const commands = { ci: options.ci, review: options.review, conflict: options.base, behind: options.base };
    for (const name of Object.values(commands)) profileFrom(run.catalog, name);
    const end = await watch(run, most, commands);
    await signOff(run);
    const comment = sections(end.comment, !run.durable.isChild && costLine(run.thread.progress.current));
    if (end.status === "failed") throw new StepFailure({ ...end, comment });
    return { outcome: { ...end, comment } };
  },
});

/** One run, and so one budget. Each round is a child, whose choice is journalled before it begins. */
async function watch(run: StepContext, most: number, commands: Record<Round["reason"], string>) {
  const { durable } = run;
  const rounds: Round[] = [];
  for (;;) {
    const key = `round ${rounds.length + 1}`;
    const next = durable.recall(key, roundSchema) ?? (await lookOrWait(run, rounds, most));
    if ("status" in next) return next;
    const round = await durable.once(key, roundSchema, () => next);
    const command = commands[round.reason];
    const end = await play(run, `${command}#${rounds.length + 1}`, command, round);
    if (end?.status === "failed") return stopped(run, watchWords.roundFailed(round.pull, command, end));
    rounds.push(end?.status === "superseded" ? { ...round, about: [] } : round);
  }
}

/** Gives the next round or the watch's end. With nothing to do yet, the run parks. */
async function lookOrWait(run: StepContext, rounds: Round[], most: number): Promise<Round | End> {
  const { github, request, services } = run;
  const asked = await pullNumber(run);
  const number = (asked === request.task && (await carriedOnIn(run.work.attempt))) || asked;
  await replaceOlderWatch(run, number);
  // The run signs up before it looks, so that no event falls between the two.
  await signUp(run, { pull: number, isInRound: false });
  const pr = await loadPull(run, number).catch(async (error) => {
    const { state, merged_at } = await getPull(github, number);
    if (state === "open") throw error;
    return completed(run, "", { type: actionType(run, "CLOSED"), ...watchWords.over(number, merged_at !== null) });
  });
  if ("status" in pr) return pr;
  const { sha } = pr.head;
  await expectVouchedHead(run, pr);
  async function wait(label: string, isSoon: boolean): Promise<never> {
    const key = `${sha} ${label}`;
    // What should pass in a moment, and sends no event when it does, is looked at less often the longer it lasts.
    const age = services.now() - (await run.durable.once(`began ${key}`, z.number(), services.now));
    const recheckInMs = isSoon ? Math.min(Math.max(age, SOONEST_RECHECK_MS), RECHECK_MS) : RECHECK_MS;
    return run.durable.waitFor<never>({ kind: "pull", key, label, recheckInMs }, () => undefined);
  }

  const next = await nextRound(run, pr, rounds);
  if ("ready" in next) {
    const payload = { prUrl: pr.url, head: sha };
    return completed(run, "", { payload, ...watchWords.ready(number, next.ready) });
  }
  if ("waitsFor" in next) {
    await watchCommit(run, sha, "waiting");
    return wait(next.waitsFor, next.isSoon);
  }

  // What a person asked for goes first: it may be the very repair, or a merge that a push would block.
  // To park puts the watch behind what is queued.
  const others = (await services.store.runs.liveOfTask(taskOf(request))).filter(({ id }) => id !== run.durable.runId);
  const first = others.find(({ wait }) => wait?.kind !== "signal");
  if (first) return wait(watchWords.waitsForRun(first.request.command), true);

  const isMerge = next.round.reason === "behind";
  const taken = rounds.filter(({ reason }) => (reason === "behind") === isMerge).length;
  if (taken >= (isMerge ? MOST_MERGES : most)) return stopped(run, watchWords.usedUp(number, next.round.reason, taken));
  if (!request.by.endsWith("[bot]") && !(await canWrite(github, request.by)))
    return stopped(run, watchWords.mayNoLonger(number, request.by));
  return { ...next.round, pull: number };
}

function stopped(run: StepContext, words: { headline: string; comment: string }): End {
  return { status: "failed", type: actionType(run, "FAILED"), payload: { reason: words.headline }, ...words };
}

/** A watch lasts for days, so each round says what it did when it ends. One that fails is told with the watch's end. */
function play(run: StepContext, id: string, command: string, round: Round): Promise<End | undefined> {
  const { durable, thread } = run;
  const { progress } = thread;
  const { scope, step } = durable.at;
  return durable.child(id, async ({ hasBegun, run: execute }) => {
    const labels = await durable.once("labels", z.array(labelSchema), () => progress.current.labels);
    progress.expect([{ id: `${scope}${id}`, label: watchWords.rounds[round.reason] }], `${scope}${step}`);
    progress.step(`${scope}${id}`, "running");
    await signUp(run, { pull: round.pull, isInRound: true });
    if (!hasBegun) await leaveWork(run);
    const profile = profileFrom(run.catalog, command);
    const end = await execute(profile, bindInputs(profile.inputs, { pr: round.pull })).catch(ifRewritten);
    await recordChild(run, id, command, end);
    progress.step(`${scope}${id}`, end.status === "succeeded" ? "done" : "failed");
    if (end.status === "failed") return end;
    if (end.comment) await thread.say(id, end.comment);
    await leaveWork(run);
    for (const label of labels) progress.label(label);
    return end;
  });
}

/** Dependency bots rebase their branches as a matter of course. The round is void, and the watch looks again. */
function ifRewritten(error: unknown): End {
  if (!hasCode(error, "branch-moved")) throw error;
  return { status: "superseded", type: "SUPERSEDED", payload: {}, ...watchWords.rewritten(error.message) };
}

/** This run holds the task's lease, so no worker has the other. */
async function replaceOlderWatch({ services, request, durable }: StepContext, pull: number): Promise<void> {
  for (const older of await watchesOf(services, request.repo.id, pull)) {
    if (older.id === durable.runId) continue;
    const end = { status: "superseded", type: "SUPERSEDED", payload: {}, headline: watchWords.replaced } as const;
    if (await services.store.runs.endIdle(older.id, end)) await reportLater(services, older);
  }
}
