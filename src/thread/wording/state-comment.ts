import { count, duration, moment } from "../../figures.ts";
import { inlineCode } from "../../github/safe-text.ts";
import { askedAt, type Progress, type RunRecord, type RunStatus, type StepProgress } from "../../store/run-record.ts";
import { spending } from "./endings.ts";
import { bullets, sections } from "./markdown.ts";

const statusWords: Record<RunStatus, string> = {
  queued: "🕒 Queued",
  running: "⚙️ Running",
  parked: "⏸️ Waiting",
  succeeded: "✅ Succeeded",
  failed: "❌ Failed",
  cancelled: "🛑 Cancelled",
  superseded: "↪️ Superseded",
};

export interface TaskView {
  /** The run to describe in full. */
  run: RunRecord;
  /** The task's other runs that have not ended. */
  others: RunRecord[];
  prUrl: string | undefined;
  runUrl: string | undefined;
  /** Markdown. */
  runLink: string;
}

/** The part of the state comment that people read, which is also the answer to `status`. */
export function describeTask({ run, others, prUrl, runLink }: TaskView): string {
  const { progress, request } = run;
  const elapsed = run.startedAt && duration((run.endedAt ?? Date.now()) - askedAt(run));
  const queued = others.filter((other) => other.status === "queued");
  const headline = run.end?.headline ?? describeWait(run);
  const namesPull = prUrl !== undefined && headline?.includes(prUrl);
  const steps = progress.steps.filter(({ label, status }) => label && status !== "skipped");
  // Beside a pull request that is ready, a list of ticks says nothing more.
  const isPlainSuccess = namesPull && run.status === "succeeded" && steps.every(({ status }) => status === "done");
  const details = [
    run.status === "running" && progress.activity && `**Now:** ${inlineCode(progress.activity)}`,
    prUrl && !namesPull && `**Pull request:** ${prUrl}`,
    progress.gates && `**Gates:** ${describeGates(progress.gates)}`,
    progress.models.length > 0 && `**Model:** ${progress.models.map(inlineCode).join(" → ")}`,
    `**Used:** ${[spending(progress), elapsed].filter(Boolean).join(" · ")}`,
    progress.refusedHosts.length > 0 && `**Refused hosts:** ${progress.refusedHosts.map(inlineCode).join(", ")}`,
    ...others.map((other) => other.wait && `**${inlineCode(other.request.command)}:** ${describeWait(other)}`),
    queued.length > 0 &&
      `**Next:** ${count(queued.length, "command")}, first ${inlineCode(queued[0]?.request.command ?? "")}`,
    `**Log:** ${runLink}, asked by ${inlineCode(request.by)}`,
  ];
  return sections(
    `### ${statusWords[run.status]} · ${inlineCode(request.command)}`,
    headline,
    !isPlainSuccess && steps.map(checklistLine).join("\n"),
    bullets(details),
    progress.notices.map((notice) => `> ${notice}`).join("\n>\n"),
  );
}

function checklistLine({ label, status }: StepProgress): string {
  if (status === "running") return `- [ ] **${label}**`;
  return `- [${status === "done" ? "x" : " "}] ${label}${status === "failed" ? " ❌" : ""}`;
}

function describeWait({ wait }: RunRecord): string | undefined {
  return (
    wait && `Waiting for ${wait.label}${wait.kind === "cooldown" ? "" : `, until ${moment(wait.until)} at the latest`}.`
  );
}

function describeGates(gates: NonNullable<Progress["gates"]>): string {
  if (gates.length === 0) return "no gates found";
  return gates
    .map((gate) => `${gate.passed ? "✅" : "❌"} ${gate.name} ${gate.passed ? "passed" : "failed"}`)
    .join(" · ");
}
