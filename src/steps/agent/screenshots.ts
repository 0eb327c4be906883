import { z } from "zod";
import { toFailure } from "../../errors.ts";
import { hostFiles } from "../../github/files/hosted-files.ts";
import type { Image } from "../../models/types.ts";
import { imageWords } from "../../thread/wording/images.ts";
import { sections } from "../../thread/wording/markdown.ts";
import { type Pair, submittedScreenshots } from "../../work/browser/screenshots.ts";
import { asksApproval, isSteered } from "../../work/context/outside.ts";
import type { StepContext } from "../step.ts";

const fileName = ({ id, type }: Image) => `${id}.${type.slice("image/".length)}`;

/**
 * Puts the screenshots that the agent submitted on the run's page, and gives Markdown that shows them, or "" if there
 * are none. What would need an approval, and has none, stays out of the repository: the Markdown then links to that page.
 */
export async function showScreenshots(
  run: StepContext,
  { commit, isApproved }: { commit: string; isApproved: boolean },
): Promise<string> {
  const { work, agent, thread, durable } = run;
  const pairs = submittedScreenshots(work.attempt, agent.results);
  if (pairs.length === 0) return "";
  thread.progress.current.screenshots = pairs;
  thread.progress.changed();
  const folder = await durable.once("screenshots", z.string().nullable(), async () =>
    isApproved || !asksApproval(work.attempt) || !(await isSteered(work.attempt)) ? upload(run, pairs) : null,
  );
  const heading = imageWords.screenshotsHeading(commit);
  if (!folder) return sections(heading, imageWords.screenshotsElsewhere(thread.runLink));
  const url = (image: Image) => `${folder}/${fileName(image)}`;
  const linked = pairs.map(({ caption, before, after }) => ({
    caption,
    before: before && url(before),
    after: url(after),
  }));
  return sections(heading, imageWords.screenshots(linked));
}

/** Null if GitHub refuses them, which is no reason to lose the pull request. */
async function upload({ work, github, services }: StepContext, pairs: Pair[]): Promise<string | null> {
  const files = new Map<string, Buffer>();
  for (const image of pairs.flatMap(({ before, after }) => [before ?? [], after].flat())) {
    const bytes = await work.images.load(image.id);
    if (!bytes) return null;
    files.set(fileName(image), bytes);
  }
  const hosted = await hostFiles(github, "screenshots", files).catch((err) => {
    const { code, retryable } = toFailure(err);
    if (retryable || (code !== "github" && code !== "permission")) throw err;
    services.log.warn({ err }, "GitHub refused the screenshots");
  });
  return hosted?.url ?? null;
}
