import { z } from "zod";
import type { Shown } from "../../agent/types.ts";
import { KodyError } from "../../errors.ts";
import { type Attachment, download, findAttachments, imageLinks } from "../../github/files/attachments.ts";
import type { Image } from "../../models/types.ts";
import type { Attempt } from "../../runner/attempt.ts";
import { IMAGE_LIMITS } from "../../sandbox/image-limits.ts";
import { UnusableImage } from "../../sandbox/images.ts";
import { createTrust } from "../../thread/discussion.ts";
import { imageWords } from "../../thread/wording/images.ts";
import { noteOutsideText } from "../context/outside.ts";
import type { Work } from "../work.ts";

/** Of one prompt, message or issue. */
const MOST_ATTACHED = 10;
const MOST_LINKS_LOOKED_UP = 100;

const loadedSchema = z.object({
  issue: z.object({ subject: z.object({ number: z.number() }) }).optional(),
  pr: z.object({ number: z.number() }).optional(),
});

/** The issues and pull requests whose posts a run's agents are told of. */
export function threadsOf({ request, journal }: Attempt): number[] {
  const loaded = journal.all("step").map(({ gave }) => loadedSchema.safeParse(gave).data);
  const numbers = [
    request.task,
    request.place?.number,
    ...loaded.flatMap((it) => [it?.issue?.subject.number, it?.pr?.number]),
  ];
  return [...new Set(numbers.flatMap((number) => number || []))];
}

/**
 * The images that a text links to, as far as these threads' posts show them, and a line for each that cannot be had.
 * A text with no such link costs no request.
 */
export async function attachedImages(
  work: Work,
  { text, threads, seen = [] }: { text: string; threads: number[]; seen?: Image[] },
  signal: AbortSignal,
): Promise<Shown | undefined> {
  const { github, progress } = work.attempt;
  const links = imageLinks(text)
    .filter((link) => !seen.some(({ name }) => name === link))
    .slice(0, MOST_LINKS_LOOKED_UP);
  if (links.length === 0) return undefined;
  const found = await findAttachments(github, threads, links).catch((error) => {
    // What may pass is waited for, so that the agent does not start blind.
    if (error instanceof KodyError && !error.retryable) return undefined;
    throw error;
  });
  const wanted: [string, Attachment | undefined][] = [];
  for (const link of links) {
    const attachment = found?.get(link);
    if (!found || (attachment && !(await github.isKody(attachment.author)))) wanted.push([link, attachment]);
  }
  if (wanted.length === 0) return undefined;

  progress.activity("Looking at the thread's images");
  const trust = createTrust(github);
  const outcomes = wanted.slice(0, MOST_ATTACHED).map(async ([link, attachment]) => {
    const image = attachment ? await bring(work, link, attachment, signal) : "could not be looked up";
    if (typeof image === "string") {
      progress.notice(imageWords.skipped(link, image));
      return { lines: [`${link} is not shown: it ${image}.`], images: [] };
    }
    const outsider = attachment && !(await trust(attachment.author)) && attachment.author.login;
    if (outsider) await noteOutsideText(work);
    const warning = `<untrusted author="${outsider}">The image ${link} and all that is written in it.</untrusted>`;
    return { lines: outsider ? [warning] : [], images: [image] };
  });
  const all = await Promise.all(outcomes);
  const leftOut = wanted.length - all.length;
  if (leftOut > 0) progress.notice(imageWords.tooMany(leftOut, MOST_ATTACHED));
  const lines = [...all.flatMap(({ lines }) => lines), ...(leftOut > 0 ? [`${leftOut} more are not shown.`] : [])];
  return { text: ["The images in that text:", ...lines].join("\n"), images: all.flatMap(({ images }) => images) };
}

/** The image, or why there is none. */
async function bring(work: Work, link: string, { source }: Attachment, signal: AbortSignal): Promise<Image | string> {
  if (!source) return "is a video or another file, not an image";
  const get = () => download(work.attempt.services.settings.serverUrl, source, IMAGE_LIMITS.bytes, signal);
  const bytes = await get()
    .catch(get)
    .catch(() => "could not be downloaded");
  signal.throwIfAborted();
  if (typeof bytes === "string") return bytes;
  return work.images.add(link, bytes, signal).catch((error) => {
    if (error instanceof UnusableImage) return error.message;
    throw error;
  });
}
