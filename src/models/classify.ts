import { z } from "zod";

/** A provider's refusal in one shape, whichever SDK met it. An error inside a 200 has no status. */
export class ProviderError extends Error {
  constructor(
    readonly error: unknown,
    readonly status?: number,
    readonly headers?: Headers,
  ) {
    super("The provider answered with an error.");
  }
}

/** A cloud's SDK found no credentials, or could not trade them for a token. */
export class SignInError extends Error {}

/** The code of an error that says that the model wrote a call which its own server could not parse. */
export const MALFORMED_CALL = "tool_use_failed";

export type FaultKind =
  | "unreachable"
  | "stalled"
  | "outage"
  | "rate-limit"
  | "quota"
  | "bad-key"
  | "unknown-model"
  | "forbidden"
  | "overflow"
  | "output-cap"
  | "effort"
  | "protocol"
  | "declined"
  | "blocked"
  | "rejected";

export interface Fault {
  kind: FaultKind;
  /** The provider's own words. */
  detail: string;
  /** How long the provider asked us to wait. */
  waitMs?: number;
  /** The model's window, where the message gives it away. */
  window?: number;
}

const thrownSchema = z.object({
  error: z.unknown().optional(),
  status: z.number().optional(),
  headers: z.instanceof(Headers).optional(),
});
const text = z.string().optional().catch(undefined);
const bodySchema = z
  .object({
    message: text,
    type: text,
    metadata: z.object({ raw: text }).optional().catch(undefined),
    code: z.union([z.string(), z.number()]).optional().catch(undefined),
  })
  .catch({});

/** Bodies come flat, under `error`, or in an array. */
function unwrap(body: unknown): unknown {
  if (Array.isArray(body)) return unwrap(body[0]);
  if (typeof body === "string") return { message: body };
  return typeof body === "object" && body && "error" in body && body.error ? unwrap(body.error) : body;
}

const echoKeys = ["input", "failed_generation", "flagged_input"];

/** Some errors quote the request, and a repository's own "insufficient balance" is no word of the provider's. */
function withoutEchoes(key: string, value: unknown): unknown {
  if (echoKeys.includes(key)) return undefined;
  // vLLM prints its validation errors into the message.
  return typeof value === "string" ? value.split("'input': ", 1)[0] : value;
}

/** The statuses that errors inside a 200 would have had. */
const statusOfCode = new Map([
  ["invalid_request_error", 400],
  ["invalid_prompt", 400],
  ["context_length_exceeded", 400],
  ["authentication_error", 401],
  ["billing_error", 402],
  ["permission_error", 403],
  ["not_found_error", 404],
  ["request_too_large", 413],
  ["rate_limit_error", 429],
  ["rate_limit_exceeded", 429],
  ["throttlingException", 429],
  ["validationException", 400],
  ["invalid_request", 400],
  ["data_residency_mismatch", 403],
  ["content_filter", 400],
]);

const noMoney =
  /insufficient[_ ](quota|balance|credits)|credit[_ ]balance|spend[_ ]limit|usage_limit_exceeded|specified (workspace )?API usage limits|billing_error|credits are depleted/i;
const badKey =
  /invalid_api_key|API_KEY_INVALID|API key not valid|API key expired|(incorrect|invalid) API key|valid API key|security token included in the request|signature we calculated/i;
const noModel =
  /model_not_found|model_decommissioned|invalid_model|invalid model|not a valid model|model not (exist|found)|unknown model|model identifier is invalid|on-demand throughput isn/i;
const tooLong =
  /context_length_exceeded|context_window_exceeded|exceeds the context window|prompt (is )?too long|input is too long|exceeded model token limit|prompt exceeds max length|range of input length|(longer|greater) than the (model's )?context length|input tokens exceed the configured limit|prompt token count of \d+ exceeds|input token count.*exceeds the maximum|maximum (prompt|context) length|reduce the length of the messages|context window exceeds limit|exceeds the available context size|exceed context limit/i;
const byPolicy =
  /"code":"\w+_policy(_violation)?"|flagged (for possible|as potentially violating)|limited access to this content for safety/;
const capTooHigh =
  /maximum tokens you requested exceeds|maxOutputTokens|max_(completion_|output_)?tokens.*(too large|less than|at most|valid range|maximum|exceed| > )/i;
const noEffort =
  /reasoning[_.]effort|reasoningEffort|output_config|\beffort\b|adaptive thinking|budget_tokens|thinking\.type|not support thinking|'(none|low|medium|x?high|max)' is not supported|thinking (level|budget)|only works in thinking mode|reasoning is mandatory|thinking\.\w+\.display|Expected `thinking`/i;
const windowSize =
  /maximum (?:context|prompt) length is (\d+)|> (\d+) maximum|with (\d+) maximum context|context limit: \d+ \+ \d+ > (\d+)|tokens allowed \((\d+)\)|"n_ctx":(\d+)|model token limit: (\d+)|configured limit of (\d+)|Request too large.*?Limit (\d+)/;

function askedWait(headers: Headers | undefined, body: string): number | undefined {
  const header = headers?.get("retry-after") ?? "";
  const inBody = /(?:"retryDelay":"|(?:try again|retry) in )([\d.]+)(ms|s)\b/i.exec(body);
  const waits = [
    Number.parseFloat(headers?.get("retry-after-ms") ?? ""),
    /^[\d.]+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now(),
    Number(inBody?.[1]) * (inBody?.[2] === "ms" ? 1 : 1000),
  ];
  return waits.find((ms) => ms > 0);
}

function kindOf(status: number, body: string, waitMs: number | undefined): FaultKind {
  if (byPolicy.test(body)) return "blocked";
  // OpenRouter wants credit for the whole cap, and says how much it has credit for.
  if (status === 402 && /can only afford (\d{5,}|[4-9]\d{3})/.test(body)) return "output-cap";
  // Out of money comes as 400, 402, 429 or 500. A 402 that names a wait is OpenRouter's passing one.
  if (status === 402) return waitMs ? "rate-limit" : "quota";
  if (noMoney.test(body)) return "quota";
  // A request above the account's tokens a minute will never fit, however long we wait.
  if (status === 429) return /Request too large/.test(body) ? "overflow" : "rate-limit";
  if (status === 413 || tooLong.test(body)) return "overflow";
  if (status >= 500 || status === 408 || status === 409 || status === 498) return "outage";
  if (status === 401 || badKey.test(body)) return "bad-key";
  // These come as 404, yet are about this request's parameters or history and say nothing of other runs.
  if (/No endpoints found that|Item with id/i.test(body)) return "rejected";
  if (status === 404 || noModel.test(body)) return "unknown-model";
  if (status === 403) return "forbidden";
  if (/"code":"content_filter"/.test(body)) return "declined";
  if (/Function tools with reasoning_effort|only supported in v1\/responses/.test(body)) return "protocol";
  if (capTooHigh.test(body)) return "output-cap";
  return noEffort.test(body) ? "effort" : "rejected";
}

function rootCause(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  return (error.cause ? rootCause(error.cause) : "") || error.message;
}

/** Groq, llama.cpp and Ollama answer with an error when they cannot parse a call that their own model wrote. */
export function whyCallIsUnparsable(thrown: unknown): string | undefined {
  const { message = "", code } = bodySchema.parse(unwrap(thrownSchema.safeParse(thrown).data?.error));
  const isUnparsable =
    code === MALFORMED_CALL || /^(Failed to parse input at pos|Invalid diff:|error parsing tool call)/.test(message);
  return isUnparsable ? message : undefined;
}

function isSignInFailure(error: unknown): boolean {
  if (!(error instanceof Error)) return false;
  // Vertex's SDK signs in by itself.
  return (
    error instanceof SignInError || error.message.includes("Google OAuth credentials") || isSignInFailure(error.cause)
  );
}

/** A failure with no answer from the provider. A sign-in service that is down needs no person. */
function unanswered(thrown: unknown): Fault {
  const detail = rootCause(thrown);
  const passes = /ECONN|ETIMEDOUT|ENOTFOUND|EAI_AGAIN|socket|timed? ?out|network|\b50[0234]\b/i.test(detail);
  // The search for credentials ends at a metadata service, which outside its cloud never answers.
  const foundNone = /CredentialUnavailable|could not load/i.test(detail);
  return { kind: isSignInFailure(thrown) && (foundNone || !passes) ? "bad-key" : "unreachable", detail };
}

/** The one place that reads a provider's failure. Status and code decide; words only where those mislead. */
export function classify(thrown: unknown): Fault {
  const { error, status, headers } = thrownSchema.safeParse(thrown).data ?? {};
  if (isSignInFailure(thrown) || (error === undefined && status === undefined)) return unanswered(thrown);
  if (status && status >= 300 && status < 400) return { kind: "unreachable", detail: "unexpected redirect" };

  const body = JSON.stringify(error ?? "", withoutEchoes).slice(0, 8000);
  const { message, metadata, code, type } = bodySchema.parse(unwrap(error));
  const numeric = Number(code) >= 400 && Number(code) < 600 ? Number(code) : undefined;
  const meant = status ?? numeric ?? statusOfCode.get(String(code)) ?? statusOfCode.get(String(type)) ?? 500;
  const asked = askedWait(headers, body);
  const kind = kindOf(meant, body, asked);
  // A daily quota names a short wait or none, and is still there after it.
  const waitMs = kind === "rate-limit" && /per[ -]?day/i.test(body) ? Math.max(asked ?? 0, 900_000) : asked;
  const window = Number(windowSize.exec(body)?.slice(1).find(Boolean)) || undefined;
  // OpenRouter's own message is only that its provider returned an error.
  const words = [status, message || (error ? body : ""), metadata?.raw].filter(Boolean).join(" ");
  return { kind, detail: words, waitMs, window };
}
