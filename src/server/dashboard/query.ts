import { z } from "zod";

/** A number in an address, from 1. */
export function wholeNumber(most?: number) {
  const error = `must be a whole number, ${most ? `from 1 to ${most}` : "1 or more"}.`;
  return z.coerce
    .number({ error })
    .int({ error })
    .min(1, { error })
    .max(most ?? Number.MAX_SAFE_INTEGER, { error });
}

/** A filter that is left empty, as a form leaves it, is no filter. */
export const filter = z
  .string({ error: "can be given only once." })
  .trim()
  .max(300, "can have 300 characters at most.")
  .toLowerCase()
  .transform((text) => text || undefined)
  .optional();
