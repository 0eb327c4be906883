import { z } from "zod";
import { toFailure } from "../../errors.ts";

export const checkSchema = z.object({
  /** What it is about. */
  name: z.string(),
  /** Only `fail` changes the exit code. */
  level: z.enum(["ok", "note", "fail"]),
  text: z.string(),
  fix: z.string().optional(),
});

export type Check = z.infer<typeof checkSchema>;
export type Finding = Omit<Check, "name">;

export const named = (name: string, ...findings: Finding[]): Check[] => findings.map((it) => ({ name, ...it }));

export const ok = (text: string): Finding => ({ level: "ok", text });
export const note = (text: string, fix?: string): Finding => ({ level: "note", text, fix });
export const fail = (text: string, fix: string): Finding => ({ level: "fail", text, fix });

export function failureOf(error: unknown, otherwise: string): Finding {
  const { message, hint } = toFailure(error);
  return fail(message, hint ?? otherwise);
}
