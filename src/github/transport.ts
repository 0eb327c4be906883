import { setTimeout as delay } from "node:timers/promises";
import { request } from "@octokit/request";
import type { Logger } from "pino";
import type { z } from "zod";
import { describeIssues, KodyError } from "../errors.ts";
import { graphqlFailure, toGitHubFailure } from "./failure.ts";

const REQUEST_TIMEOUT_MS = 30_000;
const ATTEMPTS = 4;
/** A longer wait is left to the queue, where it holds no worker. */
const LONGEST_WAIT_MS = 5000;

export type Method = "GET" | "POST" | "PATCH" | "PUT" | "DELETE";
export type Query = Record<string, string | number>;

export interface Call {
  method: Method;
  /** From the API's root, already escaped. */
  path: string;
  query?: Query;
  body?: unknown;
  headers?: Record<string, string>;
}

export interface Answer {
  data: unknown;
  etag: string | undefined;
  link: string | undefined;
}

export type Transport = (call: Call, token: string) => Promise<Answer>;

/** One request, with no retry: only the caller knows whether it is safe to repeat. */
export function createTransport(apiUrl: string, log?: Pick<Logger, "warn">): Transport {
  let hasWarned = false;
  /** Octokit tells of each answer with a `Deprecation` header, and would do so on the console. */
  function warn(text: string): void {
    if (!hasWarned) log?.warn(text);
    hasWarned = true;
  }

  return async ({ method, path, query = {}, body, headers }, token) => {
    const search = new URLSearchParams(
      Object.entries(query).map(([name, value]): [string, string] => [name, String(value)]),
    );
    // Enterprise Server has GraphQL beside its REST root, not under it.
    const root = path === "/graphql" ? apiUrl.replace(/\/v3$/, "") : apiUrl;
    try {
      const response = await request({
        method,
        url: `${root}${path}${search.size > 0 ? `?${search}` : ""}`,
        headers: {
          authorization: `Bearer ${token}`,
          "user-agent": "kody",
          "x-github-api-version": "2022-11-28",
          ...headers,
        },
        ...(body === undefined ? {} : { data: body }),
        request: { signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS), log: { warn } },
      });
      // Octokit gives the text of a body that is not JSON, and none of one that broke off.
      if (typeof response.data === "string" && response.status !== 204) throw new Error("its answer is not whole JSON");
      const failure = path === "/graphql" && graphqlFailure(response.data);
      if (failure) throw failure;
      return { data: response.data, etag: response.headers.etag, link: response.headers.link };
    } catch (error) {
      throw toGitHubFailure(error, `${method} ${path}`);
    }
  };
}

/** Repeats an attempt a few times while its failure may pass. It is given the failure before it. */
export async function withRetries<T>(attempt: (previous: KodyError | undefined) => Promise<T>): Promise<T> {
  let previous: KodyError | undefined;
  for (let count = 1; ; count++) {
    try {
      return await attempt(previous);
    } catch (error) {
      if (!(error instanceof KodyError) || !error.retryable || count === ATTEMPTS) throw error;
      const waitMs = error.retryAfterMs ?? 100 * 3 ** (count - 1);
      if (waitMs > LONGEST_WAIT_MS) throw error;
      previous = error;
      await delay(waitMs);
    }
  }
}

export function parseAnswer<T>(schema: z.ZodType<T>, data: unknown, path: string): T {
  const parsed = schema.safeParse(data);
  if (parsed.success) return parsed.data;
  const problems = describeIssues(parsed.error).slice(0, 3).join("; ");
  throw new KodyError("github", `GitHub's answer for ${path} is not of the expected form (${problems}).`);
}

/** A query parameter of the page that a `link` header names, such as the `page` of `last`. */
export function linkParameter(link: string | undefined, relation: string, name: string): string | undefined {
  const url = link?.match(new RegExp(`<([^>]+)>;\\s*rel="${relation}"`))?.[1];
  return (url && new URL(url).searchParams.get(name)) || undefined;
}
