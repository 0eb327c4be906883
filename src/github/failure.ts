import { RequestError } from "@octokit/request-error";
import { z } from "zod";
import { hasCode, KodyError } from "../errors.ts";

const ONE_MINUTE_MS = 60_000;

const LOCKED = /issue is locked|lock prevents/i;
const TOO_QUICK = /"code":"abuse"|submitted too quickly/;

export const WORKFLOWS_HINT =
  "Give the App read and write permission for Workflows in its settings on GitHub, and accept that for the installation.";

/** Refusals that look like a missing permission of app.yml's, and are not. */
const otherCauses: [RegExp, string][] = [
  [LOCKED, "Unlock the conversation, then comment `@kody retry`."],
  [/`workflows`/, WORKFLOWS_HINT],
  [/was archived/, "Unarchive the repository."],
  [/IP allow list/i, "Add the address of Kody's server to the organisation's IP allow list."],
];

const requestErrorIn = (error: unknown) =>
  error instanceof KodyError && error.cause instanceof RequestError ? error.cause : undefined;

/** The HTTP status behind a failed request, if that is what the failure was. Any rate limit counts as 429. */
export function statusOf(error: unknown): number | undefined {
  const cause = requestErrorIn(error);
  return cause && (rateLimitWait(cause) === undefined ? cause.status : 429);
}

/** How a request was turned away, if a token that is too new or too old can be the cause. */
export function tokenRefusal(error: unknown): "unknown" | "forbidden" | "absent" | undefined {
  if (statusOf(error) === 401) return "unknown";
  if (statusOf(error) === 404) return "absent";
  return hasCode(error, "permission") && /not accessible by integration/.test(error.message) ? "forbidden" : undefined;
}

/** The sets of permissions of which GitHub says that a refused request needs one. */
export function neededPermissions(error: unknown): string[][] {
  const header = requestErrorIn(error)?.response?.headers["x-accepted-github-permissions"];
  return header
    ? String(header)
        .split(/; */)
        .map((set) => set.split(/, */))
    : [];
}

/** Whether GitHub answered and said no, so that the request is known to have had no effect. */
export function wasRefused(error: unknown): boolean {
  return (statusOf(error) ?? 500) < 500;
}

/** Whether a write was refused because the conversation is locked. Only the message tells: 403 for a comment, 422 for a review. */
export function isLockedOut(error: unknown): boolean {
  return error instanceof KodyError && error.cause instanceof RequestError && saysLocked(error.cause);
}

const saysLocked = ({ message }: RequestError) => LOCKED.test(message);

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
  if (saysLocked(cause) || cause.status === 403) {
    const hint =
      otherCauses.find(([pattern]) => pattern.test(cause.message))?.[1] ??
      permissionHint(cause.response.headers["x-accepted-github-permissions"]);
    return new KodyError("permission", message, { hint, cause });
  }
  return new KodyError("github", message, { retryable: cause.status >= 500 || cause.status === 401, cause });
}

const graphqlErrorsSchema = z.object({
  errors: z.array(z.object({ message: z.string(), type: z.string().default("") })).min(1),
});

/** GraphQL answers 200 whatever goes wrong. */
export function graphqlFailure(answer: unknown): KodyError | undefined {
  const errors = graphqlErrorsSchema.safeParse(answer).data?.errors;
  if (!errors) return undefined;
  const says = (pattern: RegExp) => errors.some(({ type, message }) => pattern.test(`${type} ${message}`));
  const message = `GitHub refused a GraphQL request: ${errors[0]?.message}`;
  if (says(/^RATE_LIMIT/) || says(TOO_QUICK))
    return new KodyError("github", message, { retryable: true, retryAfterMs: ONE_MINUTE_MS });
  if (says(/^FORBIDDEN/)) return new KodyError("permission", message, { hint: permissionHint() });
  return new KodyError("github", message, { retryable: says(/^(INTERNAL|SERVICE_UNAVAILABLE)|Something went wrong/) });
}

function permissionHint(needed?: string | number): string {
  return `Check the App's permissions${needed ? ` (this needs ${needed})` : ""}, and that the installation has accepted them.`;
}

/** A rate limit comes as 403 or 429, and says how long to wait in one of three ways. One on writes can come as 422. */
function rateLimitWait(error: RequestError): number | undefined {
  if (error.status === 422) return TOO_QUICK.test(error.message) ? ONE_MINUTE_MS : undefined;
  if (error.status !== 403 && error.status !== 429) return undefined;
  const headers = error.response?.headers ?? {};
  if (Number(headers["retry-after"]) >= 0) return Number(headers["retry-after"]) * 1000;
  if (headers["x-ratelimit-remaining"] === "0") {
    return Math.max(1000, Number(headers["x-ratelimit-reset"]) * 1000 - Date.now() || ONE_MINUTE_MS);
  }
  return error.status === 429 || /rate limit|abuse detection/i.test(error.message) ? ONE_MINUTE_MS : undefined;
}
