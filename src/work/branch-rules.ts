import { z } from "zod";
import { breaks, objectionsTo, pushRules, type Rule, ruleSchema } from "../github/rules.ts";
import type { Durable } from "../runner/durable.ts";
import { ruleWords } from "../thread/wording/rules.ts";
import type { Work } from "./work.ts";

const KEY = "commit message rules";
const rulesSchema = z.array(ruleSchema);

/** Fails, before a model is paid, if GitHub will refuse whatever is pushed. Gives the rules for commit messages. */
export function checkBranchRules({ attempt: { github }, checkout }: Work, durable: Durable): Promise<Rule[]> {
  const { branch, remote } = checkout.state ?? {};
  if (!branch || remote === undefined) return Promise.resolve([]);
  return durable.once(KEY, rulesSchema, async () => {
    const rules = await pushRules(github, branch);
    if (rules.length === 0) return [];
    const { email } = await github.commitAuthor();
    const objections = objectionsTo({ branch, isNew: remote === null, email }, rules);
    if (objections.length > 0) throw ruleWords.wouldBeRefused(branch, objections);
    return rules.filter(({ type }) => type === "commit_message_pattern");
  });
}

/** The first of these wordings that the branch's rules take, as far as they were read. */
export function firstAllowed({ attempt }: Work, ...messages: [string, ...string[]]): string {
  const rules = rulesSchema.parse(attempt.journal.all("memo").findLast(({ key }) => key === KEY)?.value ?? []);
  return messages.find((message) => !rules.some((rule) => breaks(rule, message))) ?? messages[0];
}
