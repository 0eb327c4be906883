import { failure } from "../../errors.ts";
import type { MissingInLfs } from "../../git/types.ts";
import { fenced, inlineCode } from "../../github/safe-text.ts";
import type { End, Progress } from "../../store/run-record.ts";
import { quote } from "../../workspace/shell.ts";
import { costLine, showPatch } from "./endings.ts";
import { listNames, sections, shortSha } from "./markdown.ts";
import { describeFailures, describeGates, describeHeldBack, type GateReport } from "./pull-request.ts";
import { uncheckedWords } from "./unchecked.ts";

interface ChangeReport {
  summary: string | undefined;
  checks: GateReport | undefined;
  pushed:
    | { commit: string | null; isNew: boolean; heldBack: { path: string; reason: string }[]; heldBackPatch: string }
    | undefined;
  pullUrl: string | undefined;
  progress: Progress;
}

export function showHeldBack(pushed: ChangeReport["pushed"]): string | undefined {
  if (!pushed?.heldBack.length) return undefined;
  return sections(
    describeHeldBack(pushed.heldBack),
    pushed.heldBackPatch && showPatch("Their patch", pushed.heldBackPatch),
  );
}

export const deliveryWords = {
  delivered({ summary, checks, pushed, pullUrl, progress }: ChangeReport, isOpened: boolean) {
    const headline = isOpened
      ? `Opened ${pullUrl}.`
      : `Pushed ${pushed?.commit?.slice(0, 7)}${pullUrl ? ` to ${pullUrl}` : ""}.`;
    return {
      headline,
      comment: sections(`✅ ${headline}`, summary, describeGates(checks), showHeldBack(pushed), costLine(progress)),
    };
  },
  notChecked({ summary, checks, pushed, pullUrl, progress }: ChangeReport) {
    const headline = `${uncheckedWords.nothing} The work is pushed${pullUrl ? ` to ${pullUrl}` : ""}, and is not ready.`;
    const rest = [uncheckedWords.advice, uncheckedWords.list(checks?.notChecked), showHeldBack(pushed)];
    return { headline, comment: sections(`⚠️ **${headline}**`, summary, ...rest, costLine(progress)) };
  },
  reworded({ summary, pullUrl, progress }: ChangeReport) {
    const headline = `Reworded ${pullUrl}, and changed no code.`;
    return { headline, comment: sections(`✅ ${headline}`, summary, costLine(progress)) };
  },
  noChange({ summary, checks, pushed, pullUrl, progress }: ChangeReport) {
    const headline = `Kody made no change${pullUrl ? "" : ", so there is no pull request"}.`;
    const gates = checks && describeGates(checks);
    return {
      headline,
      comment: sections(`ℹ️ **${headline}**`, summary, gates, showHeldBack(pushed), costLine(progress)),
    };
  },
  /** `isInPull`: the pull request has the gates and their output, and this is said elsewhere. */
  failed(earlier: End, { checks, pushed, pullUrl, progress }: ChangeReport, patch: string, isInPull = false) {
    const where = pushed?.isNew
      ? `The work is pushed${pullUrl ? ` to ${pullUrl}` : ""}, and is not ready.`
      : "Nothing was pushed.";
    const comment = sections(
      earlier.comment,
      where,
      checks && !isInPull && sections(describeGates(checks), describeFailures(checks)),
      patch && showPatch("The patch", patch),
      checks && `Comment \`@kody <what to try>\` to go on${pushed?.isNew ? " from there" : ""}.`,
      costLine(progress),
    );
    return { headline: `${earlier.headline} ${where}`, comment };
  },

  unchecked: "No gates were run on it.",
  checkpointSkipped: (why: string) => `A checkpoint was skipped: ${why}`,
  tookIn: (tip: string) => `Someone pushed ${shortSha(tip)} meanwhile, so Kody merged it in.`,
  readOnly: () => failure("profile", "This command is read-only, and cannot push."),
  keepsMoving: (branch: string) =>
    failure("branch-moved", `The branch \`${branch}\` moved each time that Kody was about to push.`),
  branchDeleted: (branch: string) =>
    failure(
      "branch-moved",
      `The branch \`${branch}\` was deleted, so there is nothing to go on from.`,
      "`@kody retry --fresh` starts again.",
    ),
  branchRewritten(branch: string, seen: string, tip: string | undefined) {
    const found = tip ? `was reset to ${shortSha(tip)}, which drops ${shortSha(seen)}` : "was deleted";
    return failure(
      "branch-moved",
      `While Kody worked, the branch \`${branch}\` ${found}. Pushing would bring back what was removed, so nothing was pushed.`,
      "`@kody retry --fresh` starts again from the branch as it is now.",
    );
  },

  handedOverInConflict: (patch: string) =>
    sections("A merge with conflicts was under way, so nothing was pushed.", showPatch("The work so far", patch)),
  handedOverAt(branch: string, commit: string, heldBackPatch: string, forkPull?: number) {
    const quoted = /^[\w./-]+$/.test(branch) ? branch : quote(branch);
    return sections(
      `The work so far is on ${inlineCode(branch)}, at ${shortSha(commit)}. No gates were run on it.`,
      fenced(forkPull ? `gh pr checkout ${forkPull}` : `git fetch origin ${quoted}\ngit switch ${quoted}`, "sh"),
      heldBackPatch && showPatch("Held back by the path policy, and not pushed", heldBackPatch),
    );
  },

  noBaseBranch: (name: string) =>
    failure(
      "config",
      `git.defaultBranch: this repository has no branch \`${name}\`.`,
      "Correct the key in kody.config.json, or remove it to use the repository's default branch.",
    ),
  refusedWrite: (registry: string) =>
    `A command tried to publish or write to the package registry ${inlineCode(registry)}. Kody refused, and nothing was sent.`,
  emptySubmodules: (paths: string[]) =>
    `These submodules could not be fetched, so the agent and the gates work without them: ${listNames(paths)}. Their server did not answer, is not allowed, or asks for a login. Kody's operator can grant those of the same owner, under \`submodules\`.`,
  missingInLfs: ({ paths, reason }: MissingInLfs) =>
    `Git LFS did not give these files, so the agent and the gates see only their pointers: ${listNames(paths)}. ${reason}`,

  closedMeanwhile: (number: number) =>
    failure("denied", `#${number} is closed, so Kody has stopped.`, "Reopen it, and `@kody retry` goes on from here."),
  movedAfterMerge: (pull: number) => `#${pull} was merged meanwhile, so this work gets a pull request of its own.`,
  mergedMeanwhile: (pull: number, conflicted: string[]) =>
    failure(
      "branch-moved",
      `#${pull} was merged while Kody worked${conflicted.length > 0 ? `, and the work conflicts with the result in ${listNames(conflicted)}` : ""}. Nothing was pushed.`,
      "If the change is still wanted, write `@kody implement <what to change>` on an open issue.",
    ),
  movedAfterRewrite: (base: string) =>
    `${inlineCode(base)} was rewritten meanwhile, so Kody moved its work onto the new history.`,
  baseRewritten({ name, base, baseCommit }: Record<"name" | "base" | "baseCommit", string>, conflicted: string[]) {
    const why =
      conflicted.length > 0
        ? `The work conflicts with the new history in ${listNames(conflicted)}`
        : `${inlineCode(name)} builds on it`;
    const first =
      conflicted.length > 0 ? "" : "Rebase that branch or delete it, if it must not hold that commit. Then ";
    return failure(
      "base-rewritten",
      `While Kody worked, ${inlineCode(base)} was rewritten and lost ${shortSha(baseCommit)}. ${why}, so nothing was pushed.`,
      `${first}\`@kody retry --fresh\` starts again.`,
    );
  },
};
