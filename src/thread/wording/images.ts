import { count } from "../../figures.ts";
import { defuse, inlineCode } from "../../github/safe-text.ts";
import { sections } from "./markdown.ts";

/** The link shows where the image does not, as may happen in a private repository. */
const linkedImage = (label: string, url: string) => `[![${label}](${url}?raw=true)](${url})`;

export const imageWords = {
  /** Ready to post: the captions are defused here, since the images must not be. */
  screenshots: (pairs: { caption: string; before: string | undefined; after: string }[]) =>
    sections(
      ...pairs.flatMap(({ caption, before, after }) => [
        defuse(caption),
        before
          ? `| Before | After |\n| --- | --- |\n| ${linkedImage("Before", before)} | ${linkedImage("After", after)} |`
          : linkedImage("Screenshot", after),
      ]),
    ),
  screenshotsHeading: (commit: string) => `## Screenshots\n\n<sub>Taken by the agent, for ${commit.slice(0, 7)}</sub>`,
  screenshotsElsewhere: (runLink: string) => `They are at ${runLink}.`,
  screenshotsLeftOut: (leftOut: number, most: number) =>
    `Kody left out ${count(leftOut, "screenshot")} that the agent named: it shows at most ${most}, and only those that the browser took.`,
  skipped: (link: string, why: string) => `The agent was not shown ${inlineCode(link.slice(0, 120))}: it ${why}.`,
  tooMany: (leftOut: number, most: number) =>
    `The agent was shown the first ${most} images, and not the other ${count(leftOut, "image")}.`,
};
