import { RequestError } from "@octokit/request-error";
import { KodyError } from "../errors.ts";

const ONE_MINUTE_MS = 60_000;

/** The HTTP status behind a failed request, if that is what the failure was. */
export function statusOf(error: unknown): number | undefined {
  return error instanceof KodyError && error.cause instanceof RequestError ? error.cause.status : undefined;
}

/** Whether GitHub answered and said no, so that the request is known to have had no effect. */
export function wasRefused(error: unknown): boolean {
  return (statusOf(error) ?? 500) < 500;
}

/** Whether a write was refused because the conversation is locked. Only the message tells: 403 for a comment, 422 for a review. */
export function isLockedOut(error: unknown): boolean {
  return error instanceof KodyError && error.cause instanceof RequestError && saysLocked(error.cause);
}

const saysLocked = ({ message }: RequestError) => /issue is locked|lock prevents/i.test(message);

export function lockedThread(number: number): KodyError {
  return new KodyError("input", `#${number} is locked, and GitHub lets no App comment or review there.`, {
    hint: "Unlock it, then repeat the command.",
  });
}

export function toGitHubFailure(cause: unknown, route: string): KodyError {
  if (cause instanceof KodyError) return cause;
  if (!(cause instanceof RequestError) || !cause.response) {
    const reason = cause instanceof Error ? cause.message : String(cause);
    return new KodyError("github", `GitHub did not answer ${route}: ${reason}`, { retryable: true, cause });
  }
  const message = `GitHub answered ${route} with ${cause.status}: ${cause.message}`;
  const retryAfterMs = rateLimitWait(cause);
  if (retryAfterMs !== undefined) return new KodyError("github", message, { retryable: true, retryAfterMs, cause });
  if (saysLocked(cause))
    return new KodyError("permission", message, {
      hint: "Unlock the conversation, then comment `@kody retry`.",
      cause,
    });
  if (cause.status === 403) {
    const needed = cause.response.headers["x-accepted-github-permissions"];
    const hint = `Check the App's permissions${needed ? ` (this needs ${needed})` : ""}, and that the installation has accepted them.`;
    return new KodyError("permission", message, { hint, cause });
  }
  return new KodyError("github", message, { retryable: cause.status >= 500 || cause.status === 401, cause });
}

/** A rate limit comes as 403 or 429, and says how long to wait in one of three ways. */
function rateLimitWait(error: RequestError): number | undefined {
  if (error.status !== 403 && error.status !== 429) return undefined;
  const headers = error.response?.headers ?? {};
  if (Number(headers["retry-after"]) >= 0) return Number(headers["retry-after"]) * 1000;
  if (headers["x-ratelimit-remaining"] === "0") {
    return Math.max(1000, Number(headers["x-ratelimit-reset"]) * 1000 - Date.now() || ONE_MINUTE_MS);
  }
  return error.status === 429 || /rate limit/i.test(error.message) ? ONE_MINUTE_MS : undefined;
}
