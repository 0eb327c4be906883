import { failure, KodyError } from "../../errors.ts";
import { cost, count, dollars, duration, moment, tokens } from "../../figures.ts";
import { fenced, fitText, inlineCode } from "../../github/safe-text.ts";
import { actionStemOf } from "../../profile/parse-profile.ts";
import type { End, Progress, RunRecord } from "../../store/run-record.ts";
import { collapsed, listNames, sections } from "./markdown.ts";

const PATCH_SHOWN = 30_000;
const REASON_IN_STATE = 1500;

export interface Stop {
  status: End["status"];
  stoppedBy: NonNullable<End["stoppedBy"]>;
  reason: string;
  hint: string | undefined;
}

export function stopFor(failure: KodyError): Stop {
  return {
    status: failure.code === "denied" ? "cancelled" : "failed",
    stoppedBy: failure.code,
    reason: failure.message,
    hint: failure.hint,
  };
}

export function fitsInComment(patch: string): boolean {
  return fenced(patch, "diff").length <= PATCH_SHOWN;
}

export function showPatch(summary: string, patch: string): string {
  return collapsed(summary, fitText(fenced(patch, "diff"), PATCH_SHOWN, "_Cut to fit; the run keeps all of it._"));
}

/** The end of a run that stopped before its last step: what happened, what it cost and what to type next. */
export function stoppedShort(run: RunRecord, stop: Stop, runLink: string, patch = ""): End {
  const { status, stoppedBy, reason, hint = "`@kody retry` goes on from where it stopped." } = stop;
  const { command } = run.request;
  const kept = run.progress.hasPatch && `The work so far is kept as a patch at ${runLink}.`;
  const [firstLine = ""] = reason.split("\n");
  const opening = status === "cancelled" ? `🛑 **\`${command}\` was cancelled.**` : `⚠️ **\`${command}\` failed.**`;
  return {
    status,
    stoppedBy,
    type: `${actionStemOf(command)}_${status === "cancelled" ? "CANCELLED" : "FAILED"}`,
    payload: { reason: reason.slice(0, REASON_IN_STATE) },
    headline: sections(firstLine.slice(0, 500), kept, hint),
    // A queue of cancelled commands must not become a pile of comments.
    comment:
      stoppedBy === "cancel" && !run.startedAt
        ? undefined
        : sections(
            `${opening} ${reason}`,
            hint,
            kept, // Its lines of context may hold the very secret that was taken out of the history.
            patch && stoppedBy !== "base-rewritten" && showPatch("The patch", patch),
            costLine(run.progress),
          ),
  };
}

export function cancelled(reason: string): Stop {
  return { status: "cancelled", stoppedBy: "cancel", reason, hint: undefined };
}

/** What a run has cost so far. */
export function spending({ turns, usage, metered }: Pick<Progress, "turns" | "usage" | "metered">): string {
  if (turns === 0 && usage.input === 0) return "no model used";
  const used = `${tokens(usage.input)} tokens in (${tokens(usage.cached)} cached), ${tokens(usage.output)} out`;
  return `${count(turns, "turn")} · ${used} · ${cost({ usage, metered })}`;
}

export function costLine(progress: Progress): string {
  return `<sub>${spending(progress)}</sub>`;
}

export const runWords = {
  done: "Done.",
  failed: (command: string, reason: string, more?: string) => ({
    headline: reason.split("\n", 1).join().slice(0, 500),
    comment: sections(`⚠️ **\`${command}\` failed.** ${reason}`, more),
  }),
  heldUp: (why: string) => `Held up, and will try again: ${why}`,
  cutOffTooOften: (times: number) =>
    new KodyError("internal", `The run was cut off ${times} times in a row without getting any further.`),
  stalled: (ms: number) =>
    failure(
      "limit",
      `The run made no progress for ${duration(ms)}, and was stopped.`,
      "`@kody retry` goes on from its last checkpoint.",
    ),
  factSkipped: (step: string, fact: string) =>
    failure(
      "profile",
      `The step \`${step}\` needs the ${fact}, and the step that gives it was skipped.`,
      "Give both steps the same `runWhen`.",
    ),
  stepsChanged(command: string, added: string[], removed: string[]) {
    const changes = [
      added.length > 0 && `added: ${listNames(added)}`,
      removed.length > 0 && `removed: ${listNames(removed)}`,
    ];
    const what = changes.filter(Boolean).join("; ") || "their order differs";
    return failure(
      "profile",
      `The steps of \`${command}\` changed while this run was under way (${what}).`,
      "`@kody retry --fresh` starts again with the new steps.",
    );
  },

  journalTooLarge: (limit: number) =>
    failure(
      "limit",
      `The run's transcript and checkpoints have grown past ${limit} MB.`,
      "Add generated files to .gitignore, or split the task.",
    ),
  nothingCheckedOut: () => failure("profile", "No step has checked out any code yet."),
  scheduledWaits: (command: string, label: string, until: number, link: string) =>
    `⏸️ **The scheduled \`${command}\` waits for ${label}**, until ${moment(until)} at the latest. See to it at ${link}; a comment here does not reach it.`,
  scheduledFailed: (command: string, cause: string, link: string) =>
    [
      `⚠️ **The scheduled \`${command}\` failed.** ${cause}`,
      `Its log is at ${link}. Comment \`@kody ${command}\` to run it here.`,
    ] as const,
  lostReason: "Kody's Redis lost the run.",
  lost: (command: string) =>
    `### ❌ Failed · ${inlineCode(command)}\n\nKody's Redis lost this run, with any work that was not yet pushed. \`@kody retry\` starts it again.`,
};

/** `spent` has the dollars of the task's runs, by their ids. */
export function spendingOnTask(progress: Progress, spent: Record<string, number>, runId: string): string {
  const before = Object.entries(spent).reduce((sum, [id, usd]) => (id === runId ? sum : sum + usd), 0);
  return before > 0 ? `${dollars(before + progress.metered.usd)} for this task so far` : spending(progress);
}
