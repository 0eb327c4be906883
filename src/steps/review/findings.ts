import { z } from "zod";
import { splitVerdict } from "../../profile/original/replies.ts";

/** Worst first, both. */
export const severities = ["blocker", "major", "minor"] as const;
export const verdicts = ["FAIL", "CONCERNS", "PASS"] as const;

export type Severity = (typeof severities)[number];
export type Verdict = (typeof verdicts)[number];

const TITLE_LIMIT = 200;

const verdictOf: Record<Severity, Verdict> = { blocker: "FAIL", major: "CONCERNS", minor: "PASS" };
const optional = <T>(schema: z.ZodType<T>) => schema.optional().catch(undefined);

const findingSchema = z
  .object({
    severity: z.string().toLowerCase().pipe(z.enum(severities)).catch("major"),
    title: z.string().catch(""),
    body: z.string().catch(""),
    path: optional(
      z
        .string()
        .trim()
        .min(1)
        .max(1000)
        .overwrite((path) => path.replace(/^(\.\/|\/workspace\/)/, "")),
    ),
    line: optional(z.int().positive()),
    end_line: optional(z.int().positive()),
    // Models send an empty text for "none" far more often than for "delete these lines".
    suggestion: optional(z.string().regex(/\S/)),
  })
  .transform((finding) => ({
    ...finding,
    title: (finding.title.trim() || finding.body.trim()).replace(/\s+/g, " ").slice(0, TITLE_LIMIT),
  }));

export type Finding = z.infer<typeof findingSchema>;

/** A repository's own profile has its own schema, so every field is read with care. */
const replySchema = z.object({
  summary: z.string().catch(""),
  verdict: optional(z.string().toUpperCase().pipe(z.enum(verdicts))),
  findings: optional(z.array(findingSchema)),
  fixed: z.array(z.coerce.number()).catch([]),
});

/** What the agent submitted. A `## Verdict:` heading in the summary counts as its verdict. */
export function readReviewReply(reply: Record<string, unknown>) {
  const { summary, verdict, findings, fixed } = replySchema.parse(reply);
  const { verdict: written, rest } = splitVerdict(summary);
  return {
    summary: rest.trim(),
    stated: verdict ?? written,
    findings: findings?.filter(({ title }) => title).sort(bySeverity),
    fixed,
  };
}

export function bySeverity(a: { severity: Severity }, b: { severity: Severity }): number {
  return severities.indexOf(a.severity) - severities.indexOf(b.severity);
}

/** Never milder than what stands open. Undefined when there is nothing to go by. */
export function worstVerdict(stated: Verdict | undefined, open: { severity: Severity }[]): Verdict | undefined {
  return verdicts.find((verdict) => verdict === stated || open.some(({ severity }) => verdictOf[severity] === verdict));
}

/** Lines move between commits, so a finding is known by its file and its title. */
export function identityOf({ path, title }: { path?: string | undefined; title: string }): string {
  return `${path ?? ""} ${title
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]+/gu, " ")
    .trim()}`;
}
