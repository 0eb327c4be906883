import { RE2JS } from "re2js";
import { z } from "zod";
import { hasCode } from "../errors.ts";
import { statusOf } from "./failure.ts";
import { refPath } from "./lookups.ts";
import type { RepoApi } from "./repo-api.ts";
import { inlineCode } from "./safe-text.ts";

export const ruleSchema = z.object({
  type: z.string(),
  ruleset_id: z.number().optional(),
  parameters: z
    .object({
      required_status_checks: z.array(z.object({ context: z.string() })).default([]),
      required_approving_review_count: z.number().default(0),
      operator: z.string().default(""),
      pattern: z.string().default(""),
      negate: z.boolean().default(false),
    })
    .prefault({}),
});

export type Rule = z.infer<typeof ruleSchema>;

/** Some plans, and older Enterprise Servers, have no rulesets. */
function ifUnavailable(error: unknown): undefined {
  if (!hasCode(error, "permission") && statusOf(error) !== 404) throw error;
}

/** What rulesets ask of a branch, which need not exist yet. */
export async function rulesOf(api: RepoApi, branch: string): Promise<Rule[]> {
  return (await api.list(`rules/branches/${refPath(branch)}`, z.array(ruleSchema)).catch(ifUnavailable)) ?? [];
}

const branchSchema = z.object({
  protection: z
    .object({
      required_status_checks: z
        .object({ enforcement_level: z.string().optional(), contexts: z.array(z.string()) })
        .optional(),
    })
    .optional(),
});

/** The names that a branch's classic protection and its rulesets require. */
export async function requiredChecks(api: RepoApi, branch: string): Promise<string[]> {
  // The protection's own endpoint needs the administration permission. The branch's summary of it does not.
  const [classic, rules] = await Promise.all([
    api.find(`branches/${refPath(branch)}`, branchSchema),
    rulesOf(api, branch),
  ]);
  const protection = classic?.protection?.required_status_checks;
  const byRules = rules.flatMap(({ parameters }) => parameters.required_status_checks);
  const byProtection = protection && protection.enforcement_level !== "off" ? protection.contexts : [];
  return [...new Set([...byProtection, ...byRules.map(({ context }) => context)])];
}

/** A push that Kody means to make. What is not known yet is left out. */
export interface Intent {
  branch: string;
  isNew: boolean;
  /** The author's. */
  email: string;
  /** The committer's address, which is GitHub's own where it signs. */
  committer: string;
  message?: string;
}

const verbs: Record<string, string> = { starts_with: "start with", ends_with: "end with", contains: "contain" };

/** Such as "must start with `feature/`". */
export function describePattern({ parameters: { operator, pattern, negate } }: Rule, quote = inlineCode): string {
  return `must ${negate ? "not " : ""}${verbs[operator] ?? "match"} ${quote(pattern)}`;
}

export function breaks({ parameters: { operator, pattern, negate } }: Rule, text: string): boolean {
  const plain = {
    starts_with: text.startsWith(pattern),
    ends_with: text.endsWith(pattern),
    contains: text.includes(pattern),
  };
  try {
    // RE2 is GitHub's own dialect, and no pattern can make it slow.
    return (plain[operator as keyof typeof plain] ?? RE2JS.compile(pattern).matcher(text).find()) === negate;
  } catch {
    // What cannot be read here is left to GitHub.
    return false;
  }
}

const ofEmail = (rule: Rule, email: string) =>
  breaks(rule, email) && `A commit's e-mail address ${describePattern(rule)}, and Kody's is ${inlineCode(email)}.`;

const objections: Record<string, (rule: Rule, intent: Intent) => string | false> = {
  // Only GitHub can say whether it will sign.
  required_signatures: () => false,
  creation: (_rule, { isNew }) => isNew && "Only those who may bypass the rules can create it.",
  update: (_rule, { isNew }) => !isNew && "Only those who may bypass the rules can push to it.",
  pull_request: (_rule, { isNew }) => !isNew && "It takes changes only through a pull request.",
  branch_name_pattern: (rule, { branch, isNew }) =>
    isNew && breaks(rule, branch) && `Its name ${describePattern(rule)}.`,
  commit_author_email_pattern: (rule, { email }) => ofEmail(rule, email),
  committer_email_pattern: (rule, { committer }) => ofEmail(rule, committer),
  commit_message_pattern: (rule, { message }) =>
    message !== undefined && breaks(rule, message) && `A commit message ${describePattern(rule)}.`,
};

/** The rules that can refuse a push of the App's to this branch, or those of them that `matter`. */
export async function pushRules(api: RepoApi, branch: string, matter = (_rule: Rule) => true): Promise<Rule[]> {
  const rules = (await rulesOf(api, branch)).filter((rule) => rule.type in objections && matter(rule));
  const bypassed = new Set<number | undefined>();
  for (const id of new Set(rules.map(({ ruleset_id }) => ruleset_id))) {
    const schema = z.object({ current_user_can_bypass: z.string().optional() });
    const ruleset = id ? await api.get(`rulesets/${id}`, schema).catch(ifUnavailable) : undefined;
    if (["always", "exempt"].includes(ruleset?.current_user_can_bypass ?? "")) bypassed.add(id);
  }
  return rules.filter(({ ruleset_id }) => !bypassed.has(ruleset_id));
}

/** Why GitHub would refuse the push: a sentence for each rule that it breaks. */
export function objectionsTo(intent: Intent, rules: Rule[]): string[] {
  return [...new Set(rules.flatMap((rule) => objections[rule.type]?.(rule, intent) || []))];
}
