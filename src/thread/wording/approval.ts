import type { Change } from "../../git/types.ts";
import { cut, inlineCode } from "../../github/safe-text.ts";
import { fitsInComment, showPatch } from "./endings.ts";
import { sections } from "./markdown.ts";
import { describeChanges } from "./pull-request.ts";

export const EXPLANATION_LIMIT = 6000;

interface Push {
  branch: string;
  diff: string;
  changes: Change[];
  shown: string;
  explanation: { title: string; text: string } | undefined;
  link: string;
}

/** A quotation in which every word shows: no HTML, link title, table cell or code fence can hide one from the approver. */
export function quoteInFull(markdown: string): string {
  const lines = markdown
    .split(/\r\n?|\n/)
    .map((line) =>
      line.replace(/(?<![`\\])`[^`]+`(?!`)|[\\<[|`~$]/g, (found) => (found.length > 1 ? found : `\\${found}`)),
    );
  return lines.map((line) => `> ${line}`.trimEnd()).join("\n");
}

export const approvalWords = {
  push({ branch, diff, changes, shown, explanation, link }: Push) {
    const isWhole = explanation && explanation.text.length <= EXPLANATION_LIMIT;
    const why = `Text by someone without write access shaped this change, and a push runs this repository's CI with its secrets.${isWhole ? " If you approve, later runs work from this explanation instead:" : ""}`;
    const account =
      explanation &&
      quoteInFull(sections(`**${explanation.title}**`, cut(explanation.text, EXPLANATION_LIMIT), !isWhole && "…"));
    // Padding can push the part that matters past the cut.
    const warning = `> [!WARNING]\n> Only the start of this change fits here. Read all of it at ${link} before you approve.`;
    const partial = !fitsInComment(diff) && sections(warning, describeChanges(changes));
    const patch = showPatch("The change", diff).replace("<details>", "<details open>");
    // No commit is named, since GitHub's signature gives it another id.
    return { what: `the push to ${inlineCode(branch)}`, shows: sections(why, account, shown, partial, patch) };
  },
};
