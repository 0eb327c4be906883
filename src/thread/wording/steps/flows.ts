import { failure } from "../../../errors.ts";
import { inlineCode } from "../../../github/safe-text.ts";

export const flowWords = {
  needsPull: (command: string) => `\`${command}\` works on a pull request, and this task has none.`,
  tableEnded(flow: string, reason: string, hasFailed: boolean, prUrl: string | undefined) {
    const headline = `The flow \`${flow}\` has ended: ${inlineCode(reason)}.`;
    return {
      headline,
      comment: `${hasFailed ? "⚠️" : "✅"} ${headline}${prUrl ? ` The pull request is ${prUrl}.` : ""}`,
    };
  },
  endsHere: (flow: string, resumable: string | undefined) =>
    `The flow \`${flow}\` ends here${resumable ? `, unless \`@kody retry\` finishes \`${resumable}\`` : ""}.`,

  oneMoreRound: (command: string) => `\`@kody ${command}\` runs it once more.`,
  goOnFrom: (id: string) => `\`@kody retry --from ${id}\` goes on with the flow from there.`,
  issueClosed: () => failure("input", "This issue is closed.", "Reopen it, then comment `@kody retry --fresh`."),
  byLabel: (label: string) => `It has the label ${inlineCode(label)}.`,
  chooseYourself: "Choose one yourself: `@kody feature`, `@kody bug`, `@kody chore` or `@kody spec`.",
  noChoice: "The agent chose no flow.",
  classified: (classification: string, reason: string) => `Classified as \`${classification}\`. ${reason}`,
  startsNow: "That flow starts now. If it is the wrong one, `@kody cancel` stops it.",
  openPullFirst: "`@kody implement` opens one.",
  tooManyHops: (limit: number, command: string) =>
    `The flow has queued ${limit} commands, the most that one may, so \`${command}\` does not run.`,
  lookForLoop: (command: string) => `Look for a loop in ${command}/profile.json.`,
  neverBegan: "No `startFlow` row matched, so the flow did not begin.",
  addRow: (command: string) => `Add a row for it to ${command}/profile.json.`,
};
