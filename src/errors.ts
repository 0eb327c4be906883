import type { z } from "zod";

export const failureCodes = [
  "settings", // the operator's environment or server config
  "config", // the repository's kody.config.json
  "profile",
  "input", // a command's arguments or target
  "github",
  "permission", // the App lacks a permission
  "git",
  "push-rejected",
  "branch-moved", // the remote branch is no longer where Kody last saw it
  "base-rewritten", // the base has lost commits that the work builds on
  "sandbox",
  "toolchain",
  "setup", // the dependency install
  "model",
  "agent", // the model answered, but gave no usable result
  "limit",
  "denied", // a person said no
  "step", // a profile's own step failed
  "state", // the state comment
  "storage", // Redis or the disk
  "lease-lost",
  "internal",
] as const;

export type FailureCode = (typeof failureCodes)[number];

interface FailureDetails {
  /** What the reader can do about it. */
  hint?: string;
  /** Whether the same attempt could succeed later. */
  retryable?: boolean;
  /** How long the other side asked us to wait. */
  retryAfterMs?: number;
  cause?: unknown;
}

/** The one failure type. */
export class KodyError extends Error {
  override readonly name = "KodyError";
  readonly code: FailureCode;
  readonly hint: string | undefined;
  readonly retryable: boolean;
  readonly retryAfterMs: number | undefined;

  constructor(code: FailureCode, message: string, details: FailureDetails = {}) {
    super(message, { cause: details.cause });
    this.code = code;
    this.hint = details.hint;
    this.retryable = details.retryable ?? false;
    this.retryAfterMs = details.retryAfterMs;
  }
}

export function hasCode(error: unknown, code: FailureCode): error is KodyError {
  return error instanceof KodyError && error.code === code;
}

/** Anything thrown, as a failure that can be shown. What nobody foresaw is worth another try. */
export function toFailure(error: unknown): KodyError {
  if (error instanceof KodyError) return error;
  const message = error instanceof Error ? error.message : String(error);
  if (/\b(ENOSPC|EDQUOT)\b|No space left on device/.test(message)) {
    return new KodyError("storage", "The disk that holds Kody's data folder is full.", {
      hint: "Kody's operator needs to free space there.",
      retryable: true,
      cause: error,
    });
  }
  return new KodyError("internal", message, { retryable: true, cause: error });
}

/** One line for each problem that zod found, each opening with the path of its key. */
export function describeIssues(error: z.ZodError): string[] {
  return error.issues.map(({ path, message }) => {
    const key = path.map((part) => (typeof part === "number" ? `[${part}]` : `.${String(part)}`)).join("");
    return key ? `${key.replace(/^\./, "")}: ${message}` : message;
  });
}

/** A failure that another try will not mend, with what the reader can do about it. */
export function failure(code: FailureCode, message: string, hint?: string): KodyError {
  return new KodyError(code, message, { hint });
}
