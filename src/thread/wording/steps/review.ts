import { count } from "../../../figures.ts";

export const reviewWords = {
  whatToFix:
    "❓ **What should Kody fix?** No thread or review by someone with write access waits for an answer.\n\nReply with `@kody fix <what to change>`, or with `@kody fix-ci` for failing checks.",
  answeredBefore: "An earlier run has answered this thread.",
  nothingToFix: "There was nothing to fix.",
  asWhole: "On the feedback as a whole:",
  noActions: [
    "The agent did not list what it did about the feedback, under `FEEDBACK_ACTIONS:`.",
    "`@kody retry --fresh` starts again.",
  ] as const,
  noVerdict: "## No verdict\n\nThe agent gave none, so this is not a pass.",
  branchMoved: (commit: string, movedTo: string) =>
    `> [!NOTE]\n> This is about ${commit}. The branch has since moved to ${movedTo.slice(0, 7)}.`,
  fixNext: " `@kody fix` works through it.",
  noFiles: (pull: number) => `Pull request #${pull} changes no file, so there is nothing to review.`,
  askAgain: (command: string) => `Push a change, or say what to look at: \`@kody ${command} <your question>\`.`,
  noAgent: "No agent ran, so there is no review to post.",
  empty: "The agent's review was empty.",
  pushedNote: (commit: string | undefined) =>
    `<sub>${commit ? `Kody pushed ${commit}.` : "Kody changed nothing."}</sub>`,
  unanswered(urls: string[], leftOut: number) {
    const links = urls.map((url, index) => `[${index + 1}](${url})`).join(", ");
    const waiting = urls.length + leftOut;
    return (
      waiting > 0 &&
      `Still without an answer: ${count(waiting, "open thread")}${links && ` (${links})`}. \`@kody fix\` takes up what is left.`
    );
  },
};
