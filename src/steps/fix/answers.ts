import type { InlineComment } from "../../github/reviews.ts";

/**
 * Each of Kody's answers in a thread names the last comment that it had read. A comment that came while it worked is
 * older than the answer, and still waits for one.
 */
export function answerMarker(readUpTo: number, key: string): string {
  return `<!-- kody:answer:v1 ${readUpTo} ${key} -->`;
}

/** Of a comment by Kody: the id of the last comment that it answers, or 0 if it is no answer. */
export function answersUpTo({ body }: InlineComment): number {
  return Number(/<!-- kody:answer:v1 (\d{1,16}) \w+ -->/.exec(body)?.[1] ?? 0);
}
