import { z } from "zod";
import type { RepoApi } from "../../github/repo-api.ts";
import type { Review, ReviewThread } from "../../github/reviews.ts";
import { stripHiddenText } from "../../github/safe-text.ts";
import { severities, verdicts } from "./findings.ts";

/** What Kody knows of its reviews stands in markers in the reviews themselves, so it outlives Redis. */

const FINDING_END = "<!-- kody:finding:end -->";
const sha = z.string().regex(/^[0-9a-f]{40}$/);

const recordSchema = z.object({
  /** Of the step that posted it. */
  id: z.string(),
  command: z.string(),
  /** Stands for what was asked besides the command: its text, arguments and model. */
  ask: z.string(),
  commit: sha,
  mergeBase: sha,
  /** Absent when the agent gave none. */
  verdict: z.enum(verdicts).optional(),
  /** Some files were too much for the prompt. */
  isPartial: z.boolean(),
  /** The ids of earlier findings that it left open. */
  carried: z.array(z.string()),
  /** The ids of those that it found fixed. */
  settled: z.array(z.string()),
});

export const labelSchema = z.object({
  severity: z.enum(severities),
  title: z.string(),
  path: z.string().optional(),
});

export type ReviewRecord = z.infer<typeof recordSchema>;
type Label = z.infer<typeof labelSchema>;

export interface OwnReview extends Review {
  record: ReviewRecord;
  /** Its verdict and summary, as shown. */
  opening: string;
}

export interface PostedFinding extends Label {
  id: string;
  text: string;
  url: string;
  /** Absent for one in a review's body. */
  thread?: ReviewThread;
}

function marker(kind: "review" | "finding", value: object): string {
  const json = JSON.stringify(value).replace(/[<>]|-(?=-)/g, (sign) => `\\u00${sign.charCodeAt(0).toString(16)}`);
  return `<!-- kody:${kind}:v1 ${json} -->`;
}

/** Anyone with write access can edit a review. A marker that they spoilt counts as absent. */
function readMarker<T>(schema: z.ZodType<T>, json = ""): T | undefined {
  try {
    return schema.parse(JSON.parse(json));
  } catch {
    return undefined;
  }
}

export function recordMarker(record: ReviewRecord): string {
  return marker("review", record);
}

/** `text` comes from `renderPost`. */
export function markFinding({ severity, title, path }: Label, text: string): string {
  return `${marker("finding", { severity, title, path })}\n\n${text}\n\n${FINDING_END}`;
}

function findingsIn(body: string): (Label & { text: string })[] {
  return body.split(FINDING_END).flatMap((part) => {
    const [, json, text = ""] = /<!-- kody:finding:v1 ([^>]*) -->([\s\S]*)/.exec(part) ?? [];
    const label = json && readMarker(labelSchema, json);
    return label ? { ...label, text: stripHiddenText(text).trim() } : [];
  });
}

/** Oldest first. Anyone can type a marker, so only what this App wrote counts. */
export async function ownReviews(github: RepoApi, reviews: Review[]): Promise<OwnReview[]> {
  const own: OwnReview[] = [];
  for (const review of reviews) {
    const found = /<!-- kody:review:v1 ([^>]*) -->/.exec(review.body);
    const record = found && (await github.isKody(review.user)) && readMarker(recordSchema, found[1]);
    if (record) own.push({ ...review, record, opening: stripHiddenText(review.body.slice(0, found.index)).trim() });
  }
  return own;
}

export function inBodies(reviews: OwnReview[]): PostedFinding[] {
  return reviews.flatMap((review) =>
    findingsIn(review.body).map((finding, index) => ({
      ...finding,
      id: `${review.id}.${index}`,
      url: review.html_url,
    })),
  );
}

/** The findings in bodies that `latest` made or left open. */
export function openInBodies(reviews: OwnReview[], latest: OwnReview): PostedFinding[] {
  return inBodies(reviews).filter(({ id }) => id.startsWith(`${latest.id}.`) || latest.record.carried.includes(id));
}

/** The threads that these reviews began, resolved or not. */
export function inThreads(reviews: OwnReview[], threads: ReviewThread[]): PostedFinding[] {
  const ids = new Set<number | null>(reviews.map(({ id }) => id));
  return threads
    .filter(({ first }) => ids.has(first.pull_request_review_id))
    .flatMap((thread) => {
      const { id, body, html_url: url } = thread.first;
      return findingsIn(body).map((finding) => ({ ...finding, id: String(id), url, thread }));
    });
}
