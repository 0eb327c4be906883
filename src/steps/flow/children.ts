import { z } from "zod";
import { bindInputs } from "../../command/inputs.ts";
import { count, spending } from "../../figures.ts";
import { collapsed, sections } from "../../markdown.ts";
import { profileFrom } from "../../profile/catalog.ts";
import { matchesRunWhen, renderTemplate } from "../../profile/templates.ts";
import type { Child } from "../../profile/types.ts";
import { keyAt } from "../../runner/attempt.ts";
import { contextOf } from "../../runner/execute.ts";
import { defineFact } from "../../runner/fact.ts";
import { Halt } from "../../runner/halt.ts";
import { defineStep, type StepRun } from "../../runner/step.ts";
import { type End, endSchema } from "../../store/run-record.ts";
import { recordResult } from "../../thread/tasks.ts";
import { actionType } from "../agent/agent.ts";
import { taskStateFact } from "../agent/context.ts";
import { outcomeFact } from "../facts.ts";
import { argsFor, recordFlow } from "./hand-off.ts";

const MOST_STEPS = 50;
const NOT_RUN = "AGENT_NOT_RUN";

/** One turn of a child. Its id is the child's name, numbered from the second turn. */
interface Visit {
  id: string;
  child: Child;
  /** Undefined if `runWhen` skipped it. */
  end: End | undefined;
}

/** Why a flow did not reach `done`. */
interface Failure {
  reason: string;
  hint?: string;
}

export const children = defineStep({
  name: "children",
  describe: "Runs a container's children, each chosen by the action of the one before. Kody adds it by itself.",
  gives: { outcome: outcomeFact },
  async run(run) {
    if (run.find(outcomeFact)?.status === "failed") return undefined;
    const visits: Visit[] = [];
    const ending = async (failure?: Failure) => {
      await showChecklist(run, visits, undefined);
      return { outcome: await conclude(run, visits, failure) };
    };

    for (let child = run.profile.children[0]; child; ) {
      const failure = boundReached(visits, child);
      if (failure) return ending(failure);
      const id = visitId(visits, child);
      const journalled = run.journal.finished(run.at.scope, id);
      const end = journalled ? endSchema.optional().parse(journalled.gave.end) : await visit(run, visits, child);
      if (end instanceof Halt) return end;
      visits.push({ id, child, end });

      const next: string | undefined = (end && child.next[end.type]) ?? child.next["*"];
      if (!next) return ending(noRoute(run, child, end));
      if (next === "abort") return ending(aborted(run, id, end));
      child = childNamed(run, next);
    }
    return ending();
  },
});

function childNamed({ profile }: StepRun, name: string | undefined): Child | undefined {
  return profile.children.find(({ exec }) => exec === name);
}

function visitId(visits: Pick<Visit, "child">[], child: Child): string {
  const before = visits.filter((visit) => visit.child === child).length;
  return before > 0 ? `${child.exec}#${before + 1}` : child.exec;
}

/** Runs a child, or goes on with it, and journals its result as a step of the container. */
async function visit(run: StepRun, visits: Visit[], child: Child): Promise<End | Halt | undefined> {
  const { journal, request, at } = run;
  const id = visitId(visits, child);
  const hasBegun = journal.all("began").some(({ scope }) => scope === `${at.scope}${id}/`);
  const context = await contextAfter(run, visits);
  let end: End | undefined;

  if (hasBegun || matchesRunWhen(child.runWhen, context)) {
    await showChecklist(run, visits, child);
    if (at.scope === "" && !request.flow?.table)
      await recordFlow(run, { id: run.id, step: child.exec, hops: visits.length + 1 });
    if (!hasBegun) run.checkout.leave();
    const result = await runChild(run, id, child, context);
    if (result instanceof Halt) return result;
    end = result;
    await run.beforeWrite();
    await recordResult(run.services, request, { key: `${run.id}:${keyAt(run, at, id)}`, command: child.exec, end });
  }
  journal.append({ type: "step", scope: at.scope, step: id, gave: { end } });
  return end;
}

async function runChild(run: StepRun, id: string, child: Child, context: object): Promise<End | Halt> {
  const profile = profileFrom(run.catalog, child.exec);
  const inherited = await argsFor(run, profile, child.target);
  if (!inherited) {
    const reason = `\`${child.exec}\` works on a pull request, and this task has none.`;
    return { status: "failed", type: NOT_RUN, payload: { reason }, headline: reason };
  }
  const given = Object.entries(child.with ?? {}).map(([name, value]) => [
    name,
    typeof value === "string" ? renderTemplate(value, context) : value,
  ]);
  return run.runChild({
    id,
    profile,
    args: bindInputs(profile.inputs, { ...inherited, ...Object.fromEntries(given) }),
  });
}

/** What a child's `runWhen` and `with` see: the task as it is now, and the last child's action as `data.action`. */
async function contextAfter(run: StepRun, visits: Visit[]) {
  const context = contextOf(run);
  const last = visits.findLast(({ end }) => end)?.end;
  const now = { ...taskStateFact.view((await run.task()).state), ...(last && outcomeFact.view(last)) };
  return { ...context, data: { ...context.data, ...now } };
}

/** Lists the children that have run, the current one, and those that follow if each takes its first route. */
async function showChecklist(run: StepRun, visits: Visit[], current: Child | undefined): Promise<void> {
  const { progress, at } = run;
  const context = await contextAfter(run, visits);
  const ahead: Child[] = [];
  for (let child = current; child && !ahead.includes(child); ) {
    ahead.push(child);
    child = childNamed(
      run,
      Object.values(child.next).find((next) => next !== "abort"),
    );
  }
  const rows = [
    ...visits.flatMap(({ id, end }) =>
      end ? [{ id, status: end.status === "failed" ? "failed" : "done" } as const] : [],
    ),
    ...ahead
      .filter((child) => child === current || matchesRunWhen(child.runWhen, context))
      .map((child) => ({ id: visitId(visits, child), status: child === current ? "running" : "pending" }) as const),
  ];

  // A route can leave the expected way, and `retry --from` takes children back.
  const isStale = (row: string) => {
    const [id = "", inner] = row.slice(at.scope.length).split("/");
    const status = rows.find((known) => known.id === id)?.status;
    const isChild = row.startsWith(at.scope) && childNamed(run, id.replace(/#\d+$/, ""));
    return isChild && (!status || (status === "pending" && (inner !== undefined || current !== undefined)));
  };
  progress.current.steps = progress.current.steps.filter(({ id }) => !isStale(id));
  progress.expect(
    rows.map(({ id }) => ({ id: `${at.scope}${id}`, label: at.scope === "" ? labelOf(id) : undefined })),
    `${at.scope}${at.step}`,
  );
  for (const { id, status } of rows) progress.step(`${at.scope}${id}`, status);
}

function labelOf(id: string): string {
  return id.replace(/^./, (letter) => letter.toUpperCase()).replace("#", ", round ");
}

function boundReached(visits: Visit[], child: Child): Failure | undefined {
  const last = visits.at(-1);
  const after = last?.end ? `\`${last.child.exec}\` gave \`${last.end.type}\`, and ` : "";
  if (visits.length >= MOST_STEPS)
    return { reason: `${after}the flow has taken ${MOST_STEPS} steps, the most that one may.` };
  if (visits.filter((visit) => visit.child === child).length < child.maxVisits) return undefined;
  return {
    reason: `${after}\`${child.exec}\` has had its ${count(child.maxVisits, "round")}.`,
    hint: `\`@kody ${child.exec}\` runs it once more.`,
  };
}

function noRoute({ profile }: StepRun, child: Child, end: End | undefined): Failure {
  return {
    reason: `\`${child.exec}\` ${end ? `gave \`${end.type}\`` : "was skipped"}, for which the flow has no route.`,
    hint: `Add \`${end?.type ?? "*"}\` to that child's \`next\` in ${profile.name}/profile.json.`,
  };
}

function aborted({ at }: StepRun, id: string, end: End | undefined): Failure {
  if (!end) return { reason: `\`${id}\` was skipped, and its \`*\` route is \`abort\`.` };
  if (end.type === NOT_RUN && end.status === "failed") return { reason: end.headline };
  return {
    reason: `\`${id}\` gave \`${end.type}\`.`,
    hint: at.scope === "" ? `\`@kody retry --from ${id}\` goes on with the flow from there.` : undefined,
  };
}

/** Children post nothing when they end, so the flow's one comment carries all that they had to say. */
async function conclude(run: StepRun, visits: Visit[], failure: Failure | undefined): Promise<End> {
  const { prUrl } = (await run.task()).state.core;
  const ran = visits.flatMap(({ id, end }) =>
    end && (end.type !== NOT_RUN || end.status !== "failed") ? [{ id, ...end }] : [],
  );
  const last = ran.pop();
  const lastWords = last?.comment ?? (last?.headline !== "Done." && last?.headline);
  const earlier = sections(...ran.map(({ id, comment }) => comment && `#### ${labelOf(id)}\n\n${comment}`));
  const pull = prUrl && `The pull request is ${prUrl}.`;
  const isTop = run.at.scope === "";
  const cost = isTop && !last?.comment?.includes("<sub>") && `<sub>${spending(run.progress.current)}</sub>`;
  const name = `\`${run.profile.name}\``;
  const opening = failure ? `⚠️ **${name} stopped.** ${failure.reason}` : `✅ **${name} is done.**`;
  return {
    status: failure ? "failed" : "succeeded",
    type: actionType(run, failure ? "FAILED" : "COMPLETED"),
    payload: { reason: failure?.reason, lastAction: last?.type, prUrl },
    headline: [failure?.reason, last?.headline, failure?.hint].filter(Boolean).join(" ") || "Done.",
    comment: sections(
      [opening, pull, failure?.hint].filter(Boolean).join(" "),
      lastWords,
      earlier && collapsed("What the earlier steps said", earlier),
      cost,
    ),
  };
}

export const loadPlanPolicy = defineStep({
  name: "loadPlanPolicy",
  describe:
    "Gives `approvePlan` for a child's `runWhen`: the argument `approve-plan`, else the config's `approvePlan`.",
  gives: { approvePlan: defineFact("approvePlan", z.boolean()) },
  run: async ({ args, config }) => ({ approvePlan: Boolean(args["approve-plan"] ?? config.approvePlan) }),
});
