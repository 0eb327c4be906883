import { z } from "zod";
import { bindInputs } from "../../command/inputs.ts";
import { count } from "../../figures.ts";
import { profileFrom } from "../../profile/catalog.ts";
import { matchesRunWhen, renderTemplate } from "../../profile/templates.ts";
import type { Child } from "../../profile/types.ts";
import { defineFact, outcomeFact, StepFailure, tokensOf, variablesFact } from "../../runner/step.ts";
import type { End } from "../../store/run-record.ts";
import { recordResult } from "../../thread/tasks.ts";
import { costLine } from "../../thread/wording/endings.ts";
import { collapsed, sections } from "../../thread/wording/markdown.ts";
import { flowWords } from "../../thread/wording/steps/flows.ts";
import { taskStateFact } from "../agent/context.ts";
import { actionType, completed, defineStep, type StepContext } from "../step.ts";
import { foreseePush } from "./foresee.ts";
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

type Container = StepContext & { variables: { data: object } | undefined };

/** Why a flow did not reach `done`. */
interface Failure {
  reason: string;
  hint?: string;
}

export const children = defineStep({
  name: "children",
  describe: "Runs a container's children, each chosen by the action of the one before. Kody adds it by itself.",
  uses: { variables: variablesFact },
  gives: { outcome: outcomeFact },
  async run(context, { variables }) {
    const run = { ...context, variables };
    await foreseePush(run);
    const visits: Visit[] = [];
    const ending = async (failure?: Failure) => {
      await showChecklist(run, visits, undefined);
      const end = await conclude(run, visits, failure);
      if (failure) throw new StepFailure(end);
      return { outcome: completed(run, end.headline, end) };
    };

    for (let child = run.profile.children[0]; child; ) {
      const failure = boundReached(visits, child);
      if (failure) return ending(failure);
      const id = visitId(visits, child);
      const end = await visit(run, visits, child);
      visits.push({ id, child, end });

      const next: string | undefined = (end && child.next[end.type]) ?? child.next["*"];
      if (!next) return ending(noRoute(run, child, end));
      if (next === "abort") return ending(aborted(run, id, end));
      child = childNamed(run, next);
    }
    return ending();
  },
});

function childNamed({ profile }: StepContext, name: string | undefined): Child | undefined {
  return profile.children.find(({ exec }) => exec === name);
}

function visitId(visits: Pick<Visit, "child">[], child: Child): string {
  const before = visits.filter((visit) => visit.child === child).length;
  return before > 0 ? `${child.exec}#${before + 1}` : child.exec;
}

/** Runs a child, or goes on with it. Undefined if its `runWhen` skips it. */
function visit(run: Container, visits: Visit[], child: Child): Promise<End | undefined> {
  const { durable, request } = run;
  const id = visitId(visits, child);
  return durable.child(id, async ({ hasBegun, run: execute }) => {
    const variables = await contextAfter(run, visits);
    if (!hasBegun && !matchesRunWhen(child.runWhen, variables)) return undefined;
    await showChecklist(run, visits, child);
    if (!durable.isChild && !request.flow?.table)
      await recordFlow(run, { id: durable.runId, step: child.exec, hops: visits.length + 1 });
    if (!hasBegun) await leaveWork(run);

    const profile = profileFrom(run.catalog, child.exec);
    const inherited = await argsFor(run, profile, child.target);
    const given = Object.entries(child.with ?? {}).map(([name, value]) => [
      name,
      typeof value === "string" ? renderTemplate(value, variables) : value,
    ]);
    const reason = flowWords.needsPull(child.exec);
    const end: End = inherited
      ? await execute(profile, bindInputs(profile.inputs, { ...inherited, ...Object.fromEntries(given) }))
      : { status: "failed", type: NOT_RUN, payload: { reason }, headline: reason };
    await recordChild(run, id, child.exec, end);
    return end;
  });
}

/** The patch is otherwise stored only now and then, and the next child may have no changes to take it from. */
export async function leaveWork({ work, services }: StepContext): Promise<void> {
  await work.keepPatch().catch((err) => services.log.warn({ err }, "could not store a flow's patch"));
  work.checkout.leave();
}

export async function recordChild({ durable, services, request }: StepContext, id: string, command: string, end: End) {
  await durable.beforeWrite();
  await recordResult(services, request, { key: `${durable.runId}:${durable.key(id)}`, command, end });
}

/** What a child's `runWhen` and `with` see: the task as it is now, and the last child's action as `data.action`. */
async function contextAfter(run: Container, visits: Visit[]) {
  const last = visits.findLast(({ end }) => end)?.end;
  const now = { ...tokensOf(taskStateFact, (await run.thread.task()).state), ...(last && tokensOf(outcomeFact, last)) };
  return { ...run.variables, data: { ...run.variables?.data, ...now } };
}

/** Lists the children that have run, the current one, and those that follow if each takes its first route. */
async function showChecklist(run: Container, visits: Visit[], current: Child | undefined): Promise<void> {
  const { progress } = run.thread;
  const { at } = run.durable;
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
    hint: flowWords.oneMoreRound(child.exec),
  };
}

function noRoute({ profile }: StepContext, child: Child, end: End | undefined): Failure {
  return {
    reason: `\`${child.exec}\` ${end ? `gave \`${end.type}\`` : "was skipped"}, for which the flow has no route.`,
    hint: `Add \`${end?.type ?? "*"}\` to that child's \`next\` in ${profile.name}/profile.json.`,
  };
}

function aborted({ durable }: StepContext, id: string, end: End | undefined): Failure {
  if (!end) return { reason: `\`${id}\` was skipped, and its \`*\` route is \`abort\`.` };
  if (end.type === NOT_RUN && end.status === "failed") return { reason: end.headline };
  return {
    reason: `\`${id}\` gave \`${end.type}\`.`,
    hint: !durable.isChild ? flowWords.goOnFrom(id) : undefined,
  };
}

/** Children post nothing when they end, so the flow's one comment carries all that they had to say. */
async function conclude(run: StepContext, visits: Visit[], failure: Failure | undefined) {
  const { prUrl } = (await run.thread.task()).state.core;
  const ran = visits.flatMap(({ id, end }) =>
    end && (end.type !== NOT_RUN || end.status !== "failed") ? [{ id, ...end }] : [],
  );
  const last = ran.pop();
  const lastWords = last?.comment ?? (last?.headline !== "Done." && last?.headline);
  const earlier = sections(...ran.map(({ id, comment }) => comment && `#### ${labelOf(id)}\n\n${comment}`));
  const pull = prUrl && `The pull request is ${prUrl}.`;
  const isTop = !run.durable.isChild;
  const cost = isTop && !last?.comment?.includes("<sub>") && costLine(run.thread.progress.current);
  const name = `\`${run.profile.name}\``;
  const opening = failure ? `⚠️ **${name} stopped.** ${failure.reason}` : `✅ **${name} is done.**`;
  return {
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
