import type { z } from "zod";

/** Something that one step finds out and later ones use. It is journalled, so it must be plain JSON. */
export interface Fact<T = unknown> {
  name: string;
  schema: z.ZodType<T>;
  /** What prompt tokens, and `runWhen` paths under `data`, see of it. */
  view(value: T): Record<string, unknown>;
}

export function defineFact<T>(
  name: string,
  schema: z.ZodType<T>,
  view = (value: T): Record<string, unknown> => ({ [name]: value }),
): Fact<T> {
  return { name, schema, view };
}
