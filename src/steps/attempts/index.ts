import { z } from "zod";
import { hasCode, type KodyError } from "../../errors.ts";
import { hasTrait } from "../../profile/plan.ts";
import { Durable } from "../../runner/durable.ts";
import { REVIEW_TRACK } from "../../runner/entries.ts";
import {
  attemptWords,
  type Compared,
  type ComparedAttempt,
  crossVerdictSchema,
} from "../../thread/wording/attempts.ts";
import { sections } from "../../thread/wording/markdown.ts";
import { shortfall } from "../../thread/wording/pull-request.ts";
import { replyFact } from "../../work/agent/session.ts";
import { type Branch, checkedOutBranch } from "../../work/branch.ts";
import { type Checks, checksSchema } from "../../work/gates.ts";
import type { Work } from "../../work/work.ts";
import { resultSchema } from "../facts.ts";
import { checkAndRepair } from "../implement/check-and-repair.ts";
import type { StepContext } from "../step.ts";
import { crossTest, newTestFiles } from "./cross-test.ts";
import { bestByGates, bestByTests, least } from "./rank.ts";
import { askReviewer, opinionSchema, reviewerProfile } from "./review.ts";

/** What one attempt's sandboxes are taken to need. */
const BYTES_PER_ATTEMPT = 2 ** 30;
const PATCH_KEPT = 200_000;
const SUMMARY_KEPT = 2000;

const RESULT = "attempt";
const resultOfAttempt = z.object({ reply: replyFact.schema, checks: checksSchema.optional() });
/** For each attempt, what stopped it short, if anything did. */
const stopsSchema = z.array(z.string().nullable());

type Entrant = ComparedAttempt & { checks: Checks | undefined };

/**
 * Lets the agent work on the prompt. With `--attempts`, the first change of a run is made several times, each on a
 * track of the journal, and the run goes on with the conversation and the files of the best.
 */
export async function workOn(run: StepContext, prompt: string): Promise<Record<string, unknown>> {
  const { request, profile, agent, durable, work } = run;
  const { attempts = 1 } = request;
  const isDue = attempts > 1 && work.attempt.journal.standing.chosen === undefined && !agent.hasBegun;
  const branch = isDue && hasTrait(profile, "repairsWork") && checkedOutBranch(work);
  if (branch) await makeAttempts(run, branch, prompt, attempts);
  // This asks the model only if the chosen attempt has not heard all that people have said.
  const reply = await agent.converse(durable, { key: "prompt", text: prompt });
  // An agent that gives up on a repair has still done the work before it.
  return reply.blocked ? (durable.recall(RESULT, resultOfAttempt)?.reply ?? reply) : reply;
}

async function makeAttempts(run: StepContext, branch: Branch, prompt: string, count: number): Promise<void> {
  const { work, durable } = run;
  await Promise.all([work.clones(), work.checkout.checkpoints.save()]);
  const attempts = Array.from({ length: count }, (_, index) => onTrack(run, index + 1));

  const stops = await durable.once("attempts", stopsSchema, async () => {
    const errors = await sideBySide(run, attempts, (attempt, index) => {
      const note = `This is attempt ${index + 1} of ${count}. They are independent, and the best is kept. Your new tests are also run on the others' code, so test only what the task asks for, through names that it or the repository has.`;
      return makeAttempt(attempt, branch, sections(prompt, note)).then(() => undefined, unlessStopped);
    });
    const hasWork = attempts.some((attempt) => attempt.durable.recall(RESULT, resultOfAttempt)?.checks);
    const stop = errors.find(Boolean);
    // With nothing to show, the run stops where `retry` lets the unfinished ones go on.
    if (stop && !hasWork) throw stop;
    return errors.map((error) => error?.message ?? null);
  });

  const entrants = await Promise.all(attempts.map((attempt, index) => entrantOf(attempt, index + 1, stops[index])));
  const { chosen, ...grounds } = await choose(run, branch, prompt, entrants);
  const compared = { ...grounds, attempts: entrants.map(({ checks: _, ...shown }) => shown) };
  run.thread.progress.notice(attemptWords.chosen(compared, chosen));
  await work.adopt(chosen, compared);
}

function onTrack(run: StepContext, track: number, profile = run.profile): StepContext {
  const work = run.work.onTrack(track);
  return {
    ...run,
    profile,
    work,
    agent: run.agent.in(work, profile),
    durable: new Durable(work.attempt, run.durable.at),
  };
}

/** One round of repair, so that a right change does not lose for a slip. The chosen one gets the usual rounds after it. */
async function makeAttempt(attempt: StepContext, branch: Branch, text: string): Promise<void> {
  const { agent, durable, work } = attempt;
  await durable.once(RESULT, resultOfAttempt, async () => {
    const first = await durable.once("first", replyFact.schema, () => agent.converse(durable, { key: "prompt", text }));
    if (first.blocked) return { reply: first };
    const { checks, reply } = await checkAndRepair(attempt, branch, { key: RESULT, rounds: 1 });
    return { checks, reply: reply && !reply.blocked ? reply : first };
  });
  await work.checkout.rest();
}

/** A failure that is one agent's own, and no reason to stop the others. */
function unlessStopped(error: unknown): KodyError {
  if (hasCode(error, "limit") || hasCode(error, "agent") || hasCode(error, "model")) return error;
  throw error;
}

/** As many at once as the worker has room for. A wait or a failure of one is thrown only once all have come to rest. */
async function sideBySide<Item, Result>(
  { services }: StepContext,
  items: Item[],
  each: (item: Item, index: number) => Promise<Result>,
): Promise<Result[]> {
  const room = Math.min(services.settings.concurrency, Math.ceil(process.availableMemory() / BYTES_PER_ATTEMPT));
  const [queue, results] = [items.entries(), [] as Promise<Result>[]];
  const takeTurns = async () => {
    for (const [index, item] of queue) {
      results[index] = each(item, index);
      await results[index].catch(() => {});
    }
  };
  await Promise.all(Array.from({ length: Math.max(1, room) }, takeTurns));
  return Promise.all(results);
}

function spentOn({ attempt: { journal } }: Work) {
  const own = journal.all("agent").filter(({ track }) => track === journal.track);
  const costs = own.flatMap(({ entry }) => (entry.type === "replied" ? [entry.usage.usd ?? 0] : []));
  return { turns: costs.length, usd: costs.reduce((sum, usd) => sum + usd, 0) };
}

async function entrantOf({ work, durable }: StepContext, number: number, stop?: string | null): Promise<Entrant> {
  const { reply, checks } = durable.recall(RESULT, resultOfAttempt) ?? {};
  await work.checkout.rest();
  const withoutChecks = !reply ? "stopped" : reply.blocked ? "blocked" : "unchanged";
  return {
    number,
    checks,
    outcome: !checks ? withoutChecks : shortfall(checks) ? "failed" : "passed",
    summary: (stop ?? resultSchema.parse(reply).summary).slice(0, SUMMARY_KEPT),
    gates: checks?.gates.map(({ name, passed }) => ({ name, passed })) ?? [],
    tests: [],
    patch: (await work.checkout.patch()).slice(0, PATCH_KEPT),
    ...spentOn(work),
  };
}

/** Each way of ranking costs more than the one before, and sees only those that are still level. */
async function choose(
  run: StepContext,
  branch: Branch,
  prompt: string,
  entrants: Entrant[],
): Promise<Omit<Compared, "attempts"> & { chosen: number }> {
  const firstOf = ([first]: Entrant[]) => first?.number ?? 1;
  const level = bestByGates(entrants);
  if (level.length === 1) return { by: "gates", chosen: firstOf(level) };
  const distinct = level.filter((one) => level.find(({ checks }) => checks?.tree === one.checks?.tree) === one);
  if (distinct.length === 1) return { by: "order", chosen: firstOf(distinct) };

  await runEachOthersTests(run, branch.baseCommit, distinct);
  const finalists = bestByTests(distinct);
  if (finalists.length === 1) return { by: "tests", chosen: firstOf(finalists) };

  const reviewer = onTrack(run, REVIEW_TRACK, reviewerProfile(run, finalists));
  const opinion = await run.durable.once("opinion", opinionSchema.nullable(), () =>
    askReviewer(reviewer, prompt, finalists).catch((error) => unlessStopped(error) && null),
  );
  if (opinion) {
    return { by: "review", chosen: opinion.best, review: { reason: opinion.reason, usd: spentOn(reviewer.work).usd } };
  }
  const sturdiest = least(finalists, ({ tests }) => tests.filter(({ verdict }) => verdict !== "passes").length);
  return { by: "size", chosen: firstOf(least(sturdiest, ({ patch }) => patch.length)) };
}

/** Fills in each entrant's `tests`. */
async function runEachOthersTests(run: StepContext, base: string, entrants: Entrant[]): Promise<void> {
  const { work, durable } = run;
  const pairs = [];
  for (const { number: of, checks: author } of entrants) {
    const files = author ? await newTestFiles(work, base, author) : [];
    for (const entrant of entrants) {
      const { number, checks: code } = entrant;
      if (author && code && files.length > 0 && number !== of) pairs.push({ entrant, of, base, code, author, files });
    }
  }
  const verdicts = await sideBySide(run, pairs, (pair) =>
    durable.once(`tests of ${pair.of} on ${pair.entrant.number}`, crossVerdictSchema, () => crossTest(work, pair)),
  );
  for (const [at, { entrant, of }] of pairs.entries()) entrant.tests.push({ of, verdict: verdicts[at] ?? "unknown" });
}
