import { hash } from "node:crypto";
import { z } from "zod";
import { hasCode } from "../../errors.ts";
import { inlineCode } from "../../github/safe-text.ts";
import { defineFact, outcomeFact } from "../../runner/step.ts";
import { agentWords } from "../../thread/wording/agent.ts";
import { showPatch } from "../../thread/wording/endings.ts";
import { sections } from "../../thread/wording/markdown.ts";
import { describeGates } from "../../thread/wording/pull-request.ts";
import { waitWords } from "../../thread/wording/waits.ts";
import type { Checks } from "../../work/gates.ts";
import { handOver } from "../../work/takeover.ts";
import { checksFact } from "../facts.ts";
import { defineStep, type StepContext } from "../step.ts";

/** Steps that wait for a person. */

const timeoutMinutes = z.number().positive().max(43_200).optional();

/** What an approval is bound to: the named artifact, else the changes so far, else the task's last pushed commit. */
async function whatIsShown(run: StepContext, artifactName: string | undefined, checks: Checks | undefined) {
  const task = await run.thread.task();
  const { work } = run;
  const candidate = !artifactName && work.checkout.isWritable ? await work.checkout.candidate() : undefined;
  if (candidate?.changes.length) {
    const diff = await (await work.store()).diff(candidate.parents[0] ?? "", candidate.tree);
    return {
      what: "this change",
      identity: candidate.tree,
      shows: sections(describeGates(checks), showPatch("The change", diff)),
    };
  }
  const name = artifactName ?? "plan";
  const artifact = artifactName || !task.pushed ? task.state.artifacts[name] : undefined;
  if (artifact) {
    const link =
      artifact.commentId &&
      `It is in [this comment](${run.github.webUrl}/issues/${task.number}#issuecomment-${artifact.commentId}).`;
    return {
      name,
      what: `the ${name}`,
      identity: hash("sha256", artifact.content ?? ""),
      shows: link || (artifact.content ?? ""),
    };
  }
  if (artifactName) {
    throw agentWords.noArtifactToApprove(artifactName);
  }
  return {
    what: task.pushed ? `commit \`${task.pushed.slice(0, 7)}\`` : "the next step",
    identity: task.pushed ?? "",
    shows: "",
  };
}

/** A denied plan stays on the task for the next one to learn from, and is not followed. */
async function markDenied(run: StepContext, name: string, denied: string | undefined): Promise<void> {
  await run.thread.updateTask((task) => {
    const { artifacts } = task.state;
    const marked = artifacts[name] && { [name]: { ...artifacts[name], denied } };
    return { ...task, state: { ...task.state, artifacts: { ...artifacts, ...marked } } };
  });
}

export const approval = defineStep({
  name: "approval",
  describe: "Waits for `@kody approve` or `@kody deny`, bound to the `artifact`, change or commit that it shows.",
  label: "Wait for approval",
  with: z.object({ artifact: z.string().optional(), message: z.string().optional(), timeoutMinutes }),
  traits: ["showsNoAnswer"],
  uses: { outcome: outcomeFact, checks: checksFact },
  gives: { approvedBy: defineFact("approvedBy", z.string()), outcome: outcomeFact },
  async run(run, { outcome, checks }, { artifact, message, timeoutMinutes }) {
    const { name, what, identity, shows } = await whatIsShown(run, artifact, checks);
    const request = {
      key: run.durable.key(identity),
      what,
      shows: sections(message, shows),
      timeoutMs: timeoutMinutes && timeoutMinutes * 60_000,
    };
    const approvedBy = await run.durable.waitForApproval(request).catch(async (error) => {
      if (name && hasCode(error, "denied")) await markDenied(run, name, error.message);
      throw error;
    });
    if (name) await markDenied(run, name, undefined);
    return { approvedBy, outcome: outcome && { ...outcome, payload: { ...outcome.payload, approvedBy } } };
  },
});

const signalSchema = z.object({ id: z.string(), name: z.string(), by: z.string() });

export const waitForSignal = defineStep({
  name: "waitForSignal",
  describe: "Waits for `@kody signal <name>` or the same over HTTP. A signal that came early counts, once.",
  label: "Wait for a signal",
  with: z.object({
    name: z
      .string()
      .regex(/^[\w.:-]{1,100}$/)
      .toLowerCase(),
    timeoutMinutes,
  }),
  gives: { signal: defineFact("signal", signalSchema) },
  traits: ["showsNoAnswer"],
  afterFailure: (_facts, _options, isAsked) => isAsked,
  async run(run, _facts, { name, timeoutMinutes }) {
    const { durable, thread } = run;
    const wait = {
      kind: "signal",
      key: durable.key(name),
      timeoutMs: timeoutMinutes && timeoutMinutes * 60_000,
      ...waitWords.signal(name),
    } as const;
    const look = async () => (await thread.task()).signals.find((signal) => signal.name === name);
    const signal = await durable.once("signal", signalSchema, () => durable.waitFor(wait, look));
    await run.thread.updateTask((task) => ({ ...task, signals: task.signals.filter(({ id }) => id !== signal.id) }));
    run.thread.progress.notice(`${inlineCode(signal.by)} sent the signal ${inlineCode(name)}.`);
    return { signal };
  },
});

export const takeover = defineStep({
  name: "takeover",
  describe: "Pushes the work so far and waits for `@kody resume`. Later steps work on top of the person's commits.",
  label: "Hand over to a person",
  afterFailure: (_facts, _options, isAsked) => isAsked,
  run: async ({ work, durable }) => void (await handOver(work, durable, durable.key("takeover"))),
});
