import { z } from "zod";
import { KodyError } from "../errors.ts";
import type { Fact, StepDeclaration } from "../profile/types.ts";
import { type End, endSchema } from "../store/run-record.ts";

type Facts = Record<string, Fact>;
type Values<Of extends Facts> = { [Name in keyof Of]: Of[Name] extends Fact<infer T> ? T : never };
type Reads<Needs extends Facts, Uses extends Facts> = Values<Needs> & Partial<Values<Uses>>;

export type Tokens<T> = Record<string, (value: T) => unknown>;

export function defineFact<T>(
  name: string,
  schema: z.ZodType<T>,
  tokens: NoInfer<Tokens<T>> = { [name]: (value) => value },
): Fact<T> {
  return { name, schema, tokens };
}

/** Tokens that are fields of the fact, under the same names. */
export function fields<const Key extends string>(...keys: Key[]): Tokens<Record<Key, unknown>> {
  return Object.fromEntries(keys.map((key) => [key, (value: Record<Key, unknown>) => value[key]]));
}

/** A token without a value is left out, so that an earlier fact's stands. */
export function tokensOf<T>(fact: Fact<T>, value: T): Record<string, unknown> {
  const tokens = Object.entries(fact.tokens).map(([token, read]) => [token, read(value as never)]);
  return Object.fromEntries(tokens.filter(([, shown]) => shown !== undefined));
}

/** How the run ends if no later step says otherwise. */
export const outcomeFact = defineFact("outcome", endSchema, { action: ({ type, payload }) => ({ type, payload }) });

/** All that `runWhen` sees, with the tokens of every fact so far under `data`. The engine itself gives it. */
export const variablesFact = defineFact("variables", z.custom<{ data: Record<string, unknown> }>());

/**
 * A step fails by throwing. Any other `KodyError` stops the run where `retry` can go on. This one is the step's last
 * word: it is journalled with the facts that the step has to give, and the steps that run after a failure follow.
 */
export class StepFailure extends KodyError {
  constructor(
    readonly end: Omit<End, "status">,
    readonly facts: Record<string, unknown> = {},
  ) {
    super("step", end.headline);
  }
}

export interface Step<
  Context,
  Options = unknown,
  Needs extends Facts = Facts,
  Uses extends Facts = Facts,
  Gives extends Facts = Facts,
> extends StepDeclaration {
  with: z.ZodType<Options>;
  needs: Needs;
  uses: Uses;
  gives: Gives;
  /** Whether it runs once an earlier step has failed. `isAsked`: its `runWhen` looks at how the run is going. */
  afterFailure?: true | { when(facts: Reads<Needs, Uses>, options: Options, isAsked: boolean): boolean }["when"];
  /** `last` ends the run here. `skipped` says that there was nothing to do, which leaves the checklist's line out. */
  run(
    context: Context,
    facts: Reads<Needs, Uses>,
    options: Options,
  ): Promise<(Partial<Values<Gives>> & { last?: true; skipped?: true }) | undefined>;
}
