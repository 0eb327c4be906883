import { KodyError } from "../errors.ts";
import { commandsWithin } from "../profile/flows.ts";
import { type PlannedStep, planSteps, type StepCatalog } from "../profile/plan.ts";
import { matchesRunWhen } from "../profile/templates.ts";
import type { Profile } from "../profile/types.ts";
import { outcomeFact, skipAgentFact } from "../steps/facts.ts";
import { type End, type RunRequest, taskOf } from "../store/run-record.ts";
import { say } from "../thread/say.ts";
import { getTask, updateTask } from "../thread/tasks.ts";
import { AgentSession } from "../work/agent/session.ts";
import { type Attempt, keyAt, pendingTakeover } from "./attempt.ts";
import type { Fact } from "./fact.ts";
import { Halt } from "./halt.ts";
import type { StepRun } from "./step.ts";

interface Execution {
  profile: Profile;
  args: RunRequest["args"];
  scope: string;
  steps: StepCatalog;
}

/** Runs a profile's steps in order, passing over those that the journal has as finished. It knows no command by name. */
export async function executeProfile(attempt: Attempt, execution: Execution): Promise<End | Halt> {
  const { profile, scope } = execution;
  const { journal, progress } = attempt;
  const plan = planSteps(profile, execution.steps);
  if (scope === "") commandsWithin(profile, attempt.catalog);
  begin(attempt, execution, plan);
  const facts = new Map<Fact, unknown>();
  const agent = new AgentSession(attempt, profile, scope);

  for (const [index, planned] of plan.entries()) {
    const row = `${scope}${planned.id}`;
    let finished: { gave: Record<string, unknown>; last?: boolean } | undefined = journal.finished(scope, planned.id);
    if (!finished) {
      attempt.signal.throwIfAborted();
      if (pendingTakeover(attempt)) return new Halt({ yield: true });
      const run = stepRun(attempt, execution, { step: planned.id, facts, agent });
      const wanted = matchesRunWhen(planned.runWhen, contextOf(run));
      progress.step(row, wanted ? "running" : "skipped");
      if (wanted && planned.step.label) progress.activity(planned.step.label);
      const result = wanted ? await runStep(run, planned) : { gave: {} };
      if (result instanceof Halt) return result;
      finished = result;
      journal.append({ type: "step", scope, step: planned.id, ...finished });
      const failedBefore = run.find(outcomeFact)?.status === "failed";
      const failed = outcomeFact.schema.safeParse(finished.gave.outcome).data?.status === "failed" && !failedBefore;
      if (wanted) progress.step(row, failed ? "failed" : "done");
    } else if (!progress.hasEnded(row)) {
      // Progress is saved less often than the journal, so a crash can leave it behind.
      const wanted = matchesRunWhen(
        planned.runWhen,
        contextOf(stepRun(attempt, execution, { step: planned.id, facts, agent })),
      );
      progress.step(row, wanted ? "done" : "skipped");
    }
    for (const fact of Object.values(planned.step.gives)) {
      if (fact.name in finished.gave) facts.set(fact, fact.schema.parse(finished.gave[fact.name]));
    }
    if (!finished.last) continue;
    for (const rest of plan.slice(index + 1)) progress.step(`${scope}${rest.id}`, "skipped");
    break;
  }

  const done = {
    status: "succeeded",
    type: `${profile.actionStem}_COMPLETED`,
    payload: {},
    headline: "Done.",
  } as const;
  const end: End = (facts.get(outcomeFact) as End | undefined) ?? done;
  return { ...end, phase: profile.phase ?? end.phase };
}

/** An upgrade of Kody can change a built-in profile under a run, whose journal then no longer fits. */
function begin({ journal, progress }: Attempt, { profile, scope }: Execution, plan: PlannedStep[]): void {
  const steps = plan.map(({ id }) => id);
  const before = journal.all("began").find((entry) => entry.scope === scope)?.steps;
  if (before && before.join() !== steps.join()) {
    const only = (these: string[], those: string[]) =>
      these
        .filter((id) => !those.includes(id))
        .map((id) => `\`${id}\``)
        .join(", ");
    const changes = [
      only(steps, before) && `added: ${only(steps, before)}`,
      only(before, steps) && `removed: ${only(before, steps)}`,
    ];
    const what = changes.filter(Boolean).join("; ") || "their order differs";
    throw new KodyError("profile", `The steps of \`${profile.name}\` changed while this run was under way (${what}).`, {
      hint: "`@kody retry --fresh` starts again with the new steps.",
    });
  }
  if (!before) journal.append({ type: "began", scope, steps });
  // A flow's checklist has a line for each child, not for each of their steps.
  const rows = plan.map(({ id, step }) => ({ id: `${scope}${id}`, label: scope === "" ? step.label : undefined }));
  const known = progress.current.steps;
  progress.expect(rows, scope === "" ? undefined : known[known.findIndex(({ id }) => `${id}/` === scope) + 1]?.id);
}

async function runStep(run: StepRun, { step, options }: PlannedStep) {
  const needs = Object.entries(step.needs).map(([name, fact]) => {
    const value = run.find(fact);
    if (value !== undefined) return [name, value];
    throw new KodyError(
      "profile",
      `The step \`${step.name}\` needs the ${fact.name}, and the step that gives it was skipped.`,
      {
        hint: "Give both steps the same `runWhen`.",
      },
    );
  });
  const result = await step.run(run, Object.fromEntries(needs), options);
  if (result instanceof Halt) return result;
  const gave = Object.entries(step.gives).flatMap(([name, fact]) =>
    result?.[name] === undefined ? [] : [[fact.name, result[name]]],
  );
  return { gave: Object.fromEntries(gave), last: result?.last };
}

/** What `runWhen` paths are rooted at. */
export function contextOf(run: StepRun) {
  const data = run.view();
  const outcome = run.find(outcomeFact);
  const exitCode = outcome?.status === "failed" ? outcome.payload.exitCode || 1 : 0;
  const output = { exitCode, prUrl: data.prUrl, reason: outcome?.payload.reason };
  return { args: run.args, config: run.config, data, output, skipAgent: run.find(skipAgentFact) };
}

function stepRun(
  attempt: Attempt,
  { profile, args, scope, steps }: Execution,
  { step, facts, agent }: { step: string; facts: Map<Fact, unknown>; agent: AgentSession },
): StepRun {
  const { services, request, api } = attempt;
  const at = { scope, step };
  return {
    ...attempt,
    at,
    profile,
    args,
    agent,
    config: attempt.catalog.config,
    find: <T>(fact: Fact<T>) => facts.get(fact) as T | undefined,
    view: () => Object.assign({}, ...[...facts].map(([fact, value]) => fact.view(value))),
    once: (key, schema, work) => attempt.journal.once({ ...at, key }, schema, work),
    async say(key, text, place = request.place) {
      if (!place)
        throw new KodyError(
          "profile",
          `The step \`${step}\` has a comment to post, but a scheduled run has no thread.`,
        );
      return say(services, api, `${attempt.id} ${keyAt(attempt, at, key)}`, place, { text, runLink: attempt.runLink });
    },
    task: async () => (await getTask(services, taskOf(request))) ?? updateTask(services, request, (task) => task),
    async updateTask(change) {
      await attempt.beforeWrite();
      return updateTask(services, request, change);
    },
    runChild: ({ id, ...child }) => executeProfile(attempt, { ...child, scope: `${scope}${id}/`, steps }),
  };
}
