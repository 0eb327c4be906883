import type { z } from "zod";
import { describeIssues, KodyError } from "../errors.ts";

export const DAY_MS = 86_400_000;

/** How long Redis keeps each kind of record once nothing is working on it. */
export const retention = {
  /** GitHub can redeliver for three days, Enterprise Server for seven. */
  commandIdentity: 7 * DAY_MS,
  /** The transcript, the checkpoints and the kept patch. */
  journal: 14 * DAY_MS,
  run: 90 * DAY_MS,
  task: 90 * DAY_MS,
};

export function key(...parts: (string | number)[]): string {
  return ["kody", ...parts].join(":");
}

/** Stored values are outside values too: another version of Kody may have written them. */
export function parseStored<T>(schema: z.ZodType<T>, value: unknown, what: string): T {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  throw new KodyError("storage", `The stored ${what} cannot be read (${describeIssues(parsed.error)[0]}).`, {
    hint: "A newer version of Kody may have written it. Run the same version on every worker.",
  });
}
