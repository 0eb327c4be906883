import { z } from "zod";
import type { Target } from "../targets.ts";
import type { ModelRequest, Reply, ToolCall } from "../types.ts";

export interface Reasoning {
  /** `none`, `minimal`, `low`, `medium`, `high`, `xhigh` or `max` */
  effort: string;
  /** In tokens, for models that take a budget in place of an effort. */
  budget?: number;
}

export interface Attempt {
  target: Target;
  request: ModelRequest;
  /** The most tokens that the reply may have. */
  cap: number;
  reasoning: Reasoning | undefined;
  signal: AbortSignal;
  /** Called on each sign of life from the provider. */
  onEvent(): void;
}

export interface Tokens {
  /** Cache reads and writes included. */
  input: number;
  cached: number;
  cacheWritten: number;
  output: number;
  /** In dollars, from a provider that says so. */
  charged?: number;
}

export interface Answer {
  text: string;
  calls: ToolCall[];
  /** What the same model needs back beside the text and the calls. */
  native: unknown;
  finish: Reply["finish"];
  tokens: Tokens | undefined;
}

/** One streamed request in one wire protocol. It throws unless the stream reached its proper end. */
export type Adapter = (attempt: Attempt) => Promise<Answer>;

/** A count that a provider may leave out or send as null. */
export const count = z.number().nonnegative().catch(0);

/**
 * Retries are Kody's own, and a redirect could carry the key to another host. With `redirect: "error"`, Node's fetch
 * loses its signal at the first garbage collection, and then nothing can stop a reply.
 */
export const clientOptions = { maxRetries: 0, logLevel: "off", fetchOptions: { redirect: "manual" } } as const;

export function cutOff(): Error {
  return new Error("the reply ended before it was complete");
}
