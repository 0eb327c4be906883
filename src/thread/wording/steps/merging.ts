import type { Removal } from "../../../github/merging/queue.ts";
import { inlineCode } from "../../../github/safe-text.ts";
import { listNames } from "../markdown.ts";

const numbered = (pulls: number[]) => new Intl.ListFormat("en-GB").format(pulls.map((number) => `#${number}`));

export const mergeWords = {
  inQueue: (number: number) => `the merge queue to merge #${number}`,
  queueTooSlow: "It was still in the merge queue after a day, so Kody took it out.",
  leftQueue({ reason = "", by, failed = [] }: Partial<Removal> = {}) {
    if (reason === "manual" && by) return `${inlineCode(by)} took it out of the merge queue.`;
    if (failed.length > 0)
      return `The merge queue dropped it: together with the base and the changes ahead of it, it fails ${listNames(failed)}. \`@kody sync\` brings in the base.`;
    return `The merge queue dropped it${reason && `, for the reason ${inlineCode(reason)}`}.`;
  },

  takesAlong: (below: number[]) =>
    `It is part of a stack, and merging it would also merge ${numbered(below)}. \`@kody merge --stack\` merges them all.`,
  aheadOfStack: (number: number) => `#${number}, below it in the stack, has commits that it lacks. Update the stack.`,
  below: (number: number, reason: string) => `#${number}, below it in the stack, is not ready. ${reason}`,
  tookAlong: (below: number[]) => (below.length > 0 ? ` So is the stack below it: ${numbered(below)}.` : ""),
};
