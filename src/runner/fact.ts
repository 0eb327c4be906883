import type { z } from "zod";

/** Something that one step finds out and later ones use. It is journalled, so it must be plain JSON. */
export interface Fact<T = unknown> {
  name: string;
  schema: z.ZodType<T>;
  /** The keys of its view, by which `kody check` knows a prompt's tokens. */
  tokens: string[];
  /** What prompt tokens, and `runWhen` paths under `data`, see of it. */
  view(value: T): Record<string, unknown>;
}

export type Tokens<T> = Record<string, (value: T) => unknown>;

export function defineFact<T>(
  name: string,
  schema: z.ZodType<T>,
  tokens: NoInfer<Tokens<T>> = { [name]: (value) => value },
): Fact<T> {
  function view(value: T) {
    const shown = Object.entries(tokens).map(([token, read]) => [token, read(value)]);
    // A token without a value leaves that of an earlier fact standing.
    return Object.fromEntries(shown.filter(([, read]) => read !== undefined));
  }
  return { name, schema, tokens: Object.keys(tokens), view };
}

/** Tokens that are fields of the fact, under the same names. */
export function fields<const Key extends string>(...keys: Key[]): Tokens<Record<Key, unknown>> {
  return Object.fromEntries(keys.map((key) => [key, (value: Record<Key, unknown>) => value[key]]));
}
