import type { z } from "zod";
import { parseJson } from "./json-in-text.ts";

/**
 * Parses a model's arguments, forgiving the slips whose meaning is plain: null for a field that it meant to leave
 * out, and a number, boolean, array or object sent as a string.
 */
export function parseArguments<Output>(
  schema: z.ZodType<Output>,
  input: Record<string, unknown>,
): z.ZodSafeParseResult<Output> {
  const strict = schema.safeParse(input);
  if (strict.success) return strict;

  // The original is part of the history, which must not change.
  const mended = structuredClone(input);
  for (const { code, path } of strict.error.issues) {
    const key = path.at(-1);
    const parent = path.slice(0, -1).reduce<unknown>((value, part) => Reflect.get(Object(value), part), mended);
    if (key === undefined || typeof parent !== "object" || parent === null) continue;
    const value: unknown = Reflect.get(parent, key);
    if (value === null) Reflect.deleteProperty(parent, key);
    else if (code === "invalid_type" && typeof value === "string") Reflect.set(parent, key, parseJson(value) ?? value);
  }
  return schema.safeParse(mended);
}
