import { hash } from "node:crypto";
import { z } from "zod";
import { KodyError } from "../../errors.ts";
import { inlineCode } from "../../github/safe-text.ts";
import { sections } from "../../markdown.ts";
import { keyAt } from "../../runner/attempt.ts";
import { expired, park, WAIT_FOR_PERSON_MS, waitForApproval } from "../../runner/durable.ts";
import { defineFact } from "../../runner/fact.ts";
import { Halt } from "../../runner/halt.ts";
import { defineStep, type StepRun } from "../../runner/step.ts";
import { showPatch } from "../../thread/wording/endings.ts";
import { describeGates } from "../../thread/wording/pull-request.ts";
import { handOver } from "../../work/takeover.ts";
import { checksFact, outcomeFact } from "../facts.ts";

/** Steps that wait for a person. */

const timeoutMinutes = z.number().positive().max(43_200).optional();

/** What an approval is bound to: the named artifact, else the changes so far, else the task's last pushed commit. */
async function whatIsShown(run: StepRun, artifactName: string | undefined) {
  const task = await run.task();
  const { checkout } = run;
  const candidate = !artifactName && checkout.isWritable ? await checkout.candidate() : undefined;
  if (candidate?.changes.length) {
    const diff = await (await checkout.store()).diff(candidate.parents[0] ?? "", candidate.tree);
    return {
      what: "this change",
      identity: candidate.tree,
      shows: sections(describeGates(run.find(checksFact)), showPatch("The change", diff)),
    };
  }
  const name = artifactName ?? "plan";
  const artifact = artifactName || !task.pushed ? task.state.artifacts[name] : undefined;
  if (artifact) {
    const link =
      artifact.commentId &&
      `It is in [this comment](${run.api.webUrl}/issues/${task.number}#issuecomment-${artifact.commentId}).`;
    return {
      name,
      what: `the ${name}`,
      identity: hash("sha256", artifact.content ?? ""),
      shows: link || (artifact.content ?? ""),
    };
  }
  if (artifactName) {
    throw new KodyError("input", `This task has no artifact ${inlineCode(artifactName)} to approve.`, {
      hint: "Run the command that makes it first. If this one does, list `persistArtifacts` before `approval`.",
    });
  }
  return {
    what: task.pushed ? `commit \`${task.pushed.slice(0, 7)}\`` : "the next step",
    identity: task.pushed ?? "",
    shows: "",
  };
}

/** A denied plan stays on the task for the next one to learn from, and is not followed. */
async function markDenied(run: StepRun, name: string, denied: string | undefined): Promise<void> {
  await run.updateTask((task) => {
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
  gives: { approvedBy: defineFact("approvedBy", z.string()), outcome: outcomeFact },
  async run(run, _needs, options) {
    const outcome = run.find(outcomeFact);
    if (outcome?.status === "failed") return undefined;
    const { name, what, identity, shows } = await whatIsShown(run, options.artifact);
    const decision = await waitForApproval(run, run.at, {
      key: keyAt(run, run.at, identity),
      what,
      shows: sections(options.message, shows),
      timeoutMs: options.timeoutMinutes && options.timeoutMinutes * 60_000,
    });
    const stop = decision instanceof Halt && "stop" in decision.why ? decision.why.stop : undefined;
    if (name && stop?.status === "cancelled") await markDenied(run, name, stop.reason);
    if (decision instanceof Halt) return decision;
    if (name) await markDenied(run, name, undefined);
    return { ...decision, outcome: outcome && { ...outcome, payload: { ...outcome.payload, ...decision } } };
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
  async run(run, _needs, { name, timeoutMinutes }) {
    const taken = run.journal.memo({ ...run.at, key: "signal" })?.value;
    const found = taken ?? (await run.task()).signals.find((signal) => signal.name === name);
    if (!found) {
      const timeoutMs = timeoutMinutes ? timeoutMinutes * 60_000 : WAIT_FOR_PERSON_MS;
      const label = `the signal ${inlineCode(name)}`;
      const comment = `⏸️ Kody waits for ${label}. Comment \`@kody signal ${name}\` to send it.`;
      const halt = await park(run, run.at, {
        kind: "signal",
        key: keyAt(run, run.at, name),
        label,
        comment,
        timeoutMs,
      });
      return halt === "expired" ? expired(label, timeoutMs) : halt;
    }
    const signal = await run.once("signal", signalSchema, () => signalSchema.parse(found));
    await run.updateTask((task) => ({ ...task, signals: task.signals.filter(({ id }) => id !== signal.id) }));
    run.progress.notice(`${inlineCode(signal.by)} sent the signal ${inlineCode(name)}.`);
    return { signal };
  },
});

export const takeover = defineStep({
  name: "takeover",
  describe: "Pushes the work so far and waits for `@kody resume`. Later steps work on top of the person's commits.",
  label: "Hand over to a person",
  run: (run) => handOver(run, run.at, keyAt(run, run.at, "takeover")),
});
