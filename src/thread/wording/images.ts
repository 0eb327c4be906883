import { count } from "../../figures.ts";
import { inlineCode } from "../../github/safe-text.ts";

export const imageWords = {
  skipped: (link: string, why: string) => `The agent was not shown ${inlineCode(link.slice(0, 120))}: it ${why}.`,
  tooMany: (leftOut: number, most: number) =>
    `The agent was shown the first ${most} images, and not the other ${count(leftOut, "image")}.`,
};
