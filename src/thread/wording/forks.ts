import { failure } from "../../errors.ts";
import { fenced, inlineCode } from "../../github/safe-text.ts";
import { sections, shortSha } from "./markdown.ts";

export const forkWords = {
  noEdits: "Its author has not ticked “Allow edits by maintainers”, which an organisation's fork does not offer.",
  refused: (reason: string) => sections("GitHub refused Kody's push to it:", fenced(reason.slice(0, 1000))),
  offer: (pull: number, head: string, why: string) => ({
    what: `a new pull request that carries on from ${shortSha(head)}`,
    shows: sections(
      `Kody cannot push to the fork of #${pull}. ${why}`,
      `It can put the author's commits, unchanged and up to ${head}, on a branch of this repository, and go on there. **CI then runs that code with this repository's secrets**, so read it first.`,
    ),
  }),
  pullBody: (pull: number, author: string, head: string, by: string) =>
    `This carries on #${pull} by ${inlineCode(author)}, whose fork Kody cannot push to. Their commits are here unchanged, up to ${head}, which ${inlineCode(by)} approved.`,
  carriedOn: (pull: number) =>
    `➡️ This work goes on in #${pull}, with its commits unchanged. What is pushed here from now on does not reach it.`,
  notice: (pull: number) => `The fork takes no push from Kody, so the work went to #${pull}.`,
  carriedOnBefore: (pull: number, other: number) =>
    failure(
      "input",
      `The work of #${pull} goes on in #${other}.`,
      `Give the command there. To start from this pull request's present head instead, close #${other} first.`,
    ),
};
