import { z } from "zod";
import type { Tool } from "../../agent/types.ts";
import type { Image } from "../../models/types.ts";
import type { Attempt } from "../../runner/attempt.ts";
import { imageWords } from "../../thread/wording/images.ts";

const MOST_PAIRS = 4;
const MAX_CAPTION_LENGTH = 200;

/** What `submit` takes besides the profile's own fields, from an agent that has a browser. */
const submitField = {
  type: "array",
  description: "For a visible change: screenshots to show people, by id.",
  items: {
    type: "object",
    properties: { caption: { type: "string" }, before: { type: "string" }, after: { type: "string" } },
    required: ["caption", "after"],
  },
};

const submittedSchema = z
  .array(z.object({ caption: z.string(), before: z.string().optional(), after: z.string() }))
  .catch([]);

export interface Pair {
  caption: string;
  before: Image | undefined;
  after: Image;
}

/** Short enough for a model to copy. */
export const handleOf = ({ id }: Image) => id.slice(0, 6);

export function withScreenshots(schema: Record<string, unknown>, tools: Tool[]): Record<string, unknown> {
  if (!tools.some(({ spec }) => spec.name === "browser")) return schema;
  return {
    ...schema,
    properties: { screenshots: submitField, ...z.looseObject({}).catch({}).parse(schema.properties) },
  };
}

/** The screenshots that these results name, the latest result that names any counting. Only the browser's own can be. */
export function submittedScreenshots({ journal, progress }: Attempt, results: unknown[]): Pair[] {
  const lists = results.map((result) => submittedSchema.parse(z.looseObject({}).catch({}).parse(result).screenshots));
  const named = lists.findLast((list) => list.length > 0) ?? [];
  if (named.length === 0) return [];
  const taken = journal
    .all("agent")
    .flatMap(({ entry }) => (entry.type === "ran" ? entry.results : []))
    .flatMap(({ images = [] }) => images.filter(({ name }) => name === "screenshot"));
  const find = (written = "") => taken.find((image) => written.toLowerCase().includes(handleOf(image)));
  const pairs = named.slice(0, MOST_PAIRS).flatMap(({ caption, ...ids }) => {
    const [before, after] = [find(ids.before), find(ids.after)];
    return after ? [{ caption: caption.replace(/\s+/g, " ").trim().slice(0, MAX_CAPTION_LENGTH), before, after }] : [];
  });
  if (pairs.length < named.length)
    progress.notice(imageWords.screenshotsLeftOut(named.length - pairs.length, MOST_PAIRS));
  return pairs;
}
