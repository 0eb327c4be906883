import { commandsWithin } from "../profile/flows.ts";
import { currentStepId } from "../profile/original/steps.ts";
import { matchesRunWhen } from "../profile/templates.ts";
import type { Fact, PlannedStep } from "../profile/types.ts";
import type { End } from "../store/run-record.ts";
import { runWords } from "../thread/wording/endings.ts";
import { type Attempt, pendingTakeover } from "./attempt.ts";
import { Durable, type Invocation } from "./durable.ts";
import type { EntryOf } from "./journal.ts";
import { outcomeFact, type Step, StepFailure, tokensOf, variablesFact } from "./step.ts";
import { Interruption } from "./supervise.ts";

/** All that the engine knows of steps. */
export interface Program<Context> {
  steps: ReadonlyMap<string, Step<Context>>;
  /** Called once for each invocation. Gives what makes the context of each of its steps. */
  contextFor(invocation: Invocation): (durable: Durable) => Context;
}

type Finished = Pick<EntryOf<"step">, "gave" | "last" | "skipped">;

/** Runs a profile's steps in order, passing over those that the journal has as finished. */
export async function executeProfile<Context>(
  attempt: Attempt,
  program: Program<Context>,
  invocation: Invocation,
): Promise<End> {
  const { journal, progress, catalog } = attempt;
  const { profile, args, scope } = invocation;
  if (scope === "") commandsWithin(profile, catalog);
  const plan = begin(attempt, invocation);
  const contextOf = program.contextFor(invocation);
  const facts = new Map<Fact, unknown>();
  const outcome = () => facts.get(outcomeFact) as End | undefined;
  /** The first step that failed. */
  let failed: PlannedStep | undefined;

  function variables() {
    const data = Object.assign({}, ...[...facts].map(([fact, value]) => tokensOf(fact, value)));
    const { status, payload } = outcome() ?? {};
    const output = {
      exitCode: status === "failed" ? payload?.exitCode || 1 : 0,
      prUrl: data.prUrl,
      reason: payload?.reason,
    };
    return { args, config: catalog.config, data, output, skipAgent: data.skipAgent };
  }

  async function runStep({ id, step: { name }, options, runWhen = {}, isPreflight }: PlannedStep): Promise<Finished> {
    const step = program.steps.get(name) as Step<Context>;
    const read = (fact: Fact) => (fact === variablesFact ? variables() : facts.get(fact));
    const reads = Object.fromEntries(
      Object.entries({ ...step.uses, ...step.needs }).map(([key, fact]) => [key, read(fact)]),
    );
    const missing = Object.values(step.needs).find((fact) => !facts.has(fact));
    const { afterFailure } = step;
    const isAsked = Object.keys(runWhen).some((path) => /^(output|data\.action)\./.test(path));
    const mayFollowFailure = () =>
      !missing &&
      (isPreflight || !failed?.isPreflight) &&
      (afterFailure === true || afterFailure?.(reads, options, isAsked));
    if (!matchesRunWhen(runWhen, variables()) || (failed && !mayFollowFailure())) return { gave: {}, skipped: true };
    if (missing) throw runWords.factSkipped(name, missing.name);

    progress.step(`${scope}${id}`, "running");
    if (step.label) progress.activity(step.label);
    const runChild = (child: Invocation) => executeProfile(attempt, program, child);
    const named = (given: Record<string, unknown> = {}) =>
      Object.fromEntries(
        Object.entries(step.gives).flatMap(([key, fact]) =>
          given[key] === undefined ? [] : [[fact.name, given[key]]],
        ),
      );
    try {
      const given = await step.run(contextOf(new Durable(attempt, { scope, step: id }, runChild)), reads, options);
      return { gave: named(given), last: given?.last, skipped: given?.skipped };
    } catch (error) {
      if (!(error instanceof StepFailure)) throw error;
      const payload = { ...outcome()?.payload, ...error.end.payload };
      return { gave: { ...named(error.facts), outcome: { ...error.end, status: "failed", payload } } };
    }
  }

  let isOver = false;
  for (const planned of plan) {
    const row = `${scope}${planned.id}`;
    let finished: Finished | undefined = journal.finished(scope, planned.id);
    const isNew = !finished && !isOver && !planned.isPassed;
    if (isNew) {
      attempt.signal.throwIfAborted();
      if (pendingTakeover(attempt)) throw new Interruption("takeover");
      finished = await runStep(planned);
      journal.append({ type: "step", scope, step: planned.id, ...finished });
    }
    const { gave = {}, last = false, skipped = !finished } = finished ?? {};
    for (const fact of [...Object.values(planned.step.gives), outcomeFact]) {
      if (fact.name in gave) facts.set(fact, fact.schema.parse(gave[fact.name]));
    }
    if (outcome()?.status === "failed") failed ??= planned;
    // Progress is saved less often than the journal, so a crash can leave it behind.
    if (isNew || isOver || !progress.hasEnded(row))
      progress.step(row, skipped ? "skipped" : failed === planned ? "failed" : "done");
    isOver ||= last;
  }

  const end = outcome() ?? {
    status: "succeeded",
    type: `${profile.actionStem}_COMPLETED`,
    payload: {},
    headline: runWords.done,
  };
  return { ...end, phase: profile.phase ?? end.phase };
}

/**
 * An upgrade of Kody can change a built-in profile under a run. A step that was renamed keeps the id that the journal
 * has, and a new one is passed over if the run is beyond it. Any other change stops the run.
 */
function begin(
  { journal, progress }: Attempt,
  { profile, scope }: Invocation,
): (PlannedStep & { isPassed: boolean })[] {
  const ids = profile.steps.map(({ id }) => id);
  const before = journal.all("began").find((entry) => entry.scope === scope)?.steps;
  if (!before) journal.append({ type: "began", scope, steps: ids });
  const known = [...new Set((before ?? ids).map(currentStepId))];
  const present = ids.map(currentStepId);
  if (present.filter((id) => known.includes(id)).join() !== known.join()) {
    const only = (these: string[], those: string[]) => these.filter((id) => !those.includes(id));
    throw runWords.stepsChanged(profile.name, only(present, known), only(known, present));
  }
  const journalled = present.map((id, index) => before?.find((old) => currentStepId(old) === id) ?? ids[index] ?? id);
  const reached = journalled.findLastIndex((id) => journal.finished(scope, id));
  const plan = profile.steps.map((planned, index) => ({
    ...planned,
    id: journalled[index] ?? planned.id,
    isPassed: index < reached,
  }));

  // A flow's checklist has a line for each child, not for each of their steps.
  const rows = plan.map(({ id, step }) => ({ id: `${scope}${id}`, label: scope === "" ? step.label : undefined }));
  const listed = progress.current.steps;
  progress.expect(rows, scope === "" ? undefined : listed[listed.findIndex(({ id }) => `${id}/` === scope) + 1]?.id);
  return plan;
}
