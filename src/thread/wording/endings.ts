import type { KodyError } from "../../errors.ts";
import { spending } from "../../figures.ts";
import { fenced, fitText } from "../../github/safe-text.ts";
import { collapsed, sections } from "../../markdown.ts";
import { actionStemOf } from "../../profile/parse-profile.ts";
import { runLink, type Services } from "../../services/services.ts";
import type { End, RunRecord } from "../../store/run-record.ts";

const PATCH_SHOWN = 30_000;
const REASON_IN_STATE = 1500;

export interface Stop {
  status: End["status"];
  stoppedBy: NonNullable<End["stoppedBy"]>;
  reason: string;
  hint: string | undefined;
}

export function stopFor(failure: KodyError): Stop {
  return { status: "failed", stoppedBy: failure.code, reason: failure.message, hint: failure.hint };
}

export function fitsInComment(patch: string): boolean {
  return fenced(patch, "diff").length <= PATCH_SHOWN;
}

export function showPatch(summary: string, patch: string): string {
  return collapsed(summary, fitText(fenced(patch, "diff"), PATCH_SHOWN, "_Cut to fit; the run keeps all of it._"));
}

/** The end of a run that stopped before its last step: what happened, what it cost and what to type next. */
export function stoppedShort(services: Services, run: RunRecord, stop: Stop, patch = ""): End {
  const { status, stoppedBy, reason, hint = "`@kody retry` goes on from where it stopped." } = stop;
  const { command } = run.request;
  const kept = run.progress.hasPatch && `The work so far is kept as a patch at ${runLink(services, run.id)}.`;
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
            kept,
            patch && showPatch("The patch", patch),
            `<sub>${spending(run.progress)}</sub>`,
          ),
  };
}

export function cancelled(reason: string): Stop {
  return { status: "cancelled", stoppedBy: "cancel", reason, hint: undefined };
}
