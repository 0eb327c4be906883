import { z } from "zod";
import type { Target } from "../targets.ts";
import type { Effort, Traits } from "../traits.ts";
import type { Image, ModelRequest, Reply, ToolCall } from "../types.ts";

export interface Reasoning {
  effort: Effort;
  /** In tokens, for models that take a budget in place of an effort. */
  budget?: number;
}

/** Parts of a request that help where they are known, and that Kody can do without. */
export type Extra =
  | "ttl"
  | "cache_control"
  | "prompt_cache_key"
  | "stream_options"
  | "max_tokens"
  | "encrypted_content"
  | "past reasoning"
  | "thinking";

export interface Attempt {
  target: Target;
  request: ModelRequest;
  /** The base64 of each image in the request, by its id. */
  imageData: ReadonlyMap<string, string>;
  /** The most tokens that the reply may have. */
  cap: number;
  reasoning: Reasoning | undefined;
  traits: Traits;
  refused: ReadonlySet<Extra>;
  /** The same for every turn of a conversation, so that each reaches the machine that holds its cache. */
  cacheKey: string;
}

export interface Tokens {
  /** Cache reads and writes included. */
  input: number;
  cached: number;
  cacheWritten: number;
  /** The part of `cacheWritten` that is kept for an hour, at a higher price. */
  cacheWrittenForHour?: number;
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
  reasoned: boolean;
  /** The model as the reply names it, which gives away what is behind an alias. */
  servedBy?: string | undefined;
}

/** One wire protocol. */
export interface Adapter {
  path: string;
  write(attempt: Attempt): object;
  /** Throws unless the stream reached its proper end. */
  read(events: AsyncIterable<unknown>, attempt: Attempt): Promise<Answer>;
}

/** A count that a provider may leave out or send as null. */
export const count = z.number().nonnegative().catch(0);

export const modelName = z.string().optional().catch(undefined);

/** Claude's cache lasts five minutes unless asked, and a test run or a repair after the gates can take longer. */
export function cacheMark({ traits, refused }: Attempt): { cache_control?: { type: string; ttl?: string } } {
  if (refused.has("cache_control")) return {};
  return {
    cache_control: { type: "ephemeral", ...(traits.family === "claude" && !refused.has("ttl") && { ttl: "1h" }) },
  };
}

export function promptCacheKey({ target, refused, cacheKey }: Attempt): string | undefined {
  return target.endpoint.takesCacheKey && !refused.has("prompt_cache_key") ? cacheKey : undefined;
}

/** Each image as the two parts that go out: a line that names it, and its bytes. */
export function imageParts(images: Image[] | undefined, { imageData }: Attempt) {
  return (images ?? []).map(({ id, name, type, width, height }) => {
    const data = imageData.get(id);
    return {
      label: `[Image, ${width}x${height}: ${name}]`.toWellFormed(),
      type,
      data,
      url: `data:${type};base64,${data}`,
    };
  });
}

export function cutOff(): Error {
  return new Error("the reply ended before it was complete");
}
