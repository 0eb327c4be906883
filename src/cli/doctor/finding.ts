import { toFailure } from "../../errors.ts";

export interface Finding {
  /** Only `fail` changes the exit code. */
  level: "ok" | "note" | "fail";
  text: string;
  fix?: string;
}

export const ok = (text: string): Finding => ({ level: "ok", text });
export const note = (text: string, fix?: string): Finding => ({ level: "note", text, fix });
export const fail = (text: string, fix: string): Finding => ({ level: "fail", text, fix });

export function failureOf(error: unknown, otherwise: string): Finding {
  const { message, hint } = toFailure(error);
  return fail(message, hint ?? otherwise);
}
