import { z } from "zod";
import type { Identity } from "../git/types.ts";
import { branchTip } from "../github/lookups.ts";
import { breaks, objectionsTo, pushRules, type Rule, ruleSchema } from "../github/rules.ts";
import type { Durable } from "../runner/durable.ts";
import { ruleWords } from "../thread/wording/rules.ts";
import { CannotSign, trySigning } from "./sign.ts";
import type { Work } from "./work.ts";

const KEY = "commit message rules";
const rulesSchema = z.array(ruleSchema);

/** A branch that Kody means to push to, and the one that it is to be merged into. */
interface Target {
  branch: string;
  isNew: boolean;
  base: string | undefined;
}

export const signOffBy = ({ name, email }: Identity) => `Signed-off-by: ${name} <${email}>`;

const isForMessages = ({ type }: Rule) => type === "commit_message_pattern";
const isForSignatures = ({ type }: Rule) => type === "required_signatures";
const asksForSignOff = (rule: Rule) =>
  isForMessages(rule) && !rule.parameters.negate && /signed-off-by/i.test(rule.parameters.pattern);

/**
 * Fails, before a model is paid, if GitHub will refuse whatever is pushed, or will never merge it. Gives the rules that
 * the agent's commit message must keep. The default target is the checkout's branch.
 */
export async function checkBranchRules(work: Work, durable: Durable, findTarget = checkedOut(work)): Promise<Rule[]> {
  if (!findTarget) return [];
  const rules = await durable.once(KEY, rulesSchema, async () => readAndJudge(work, await findTarget()));
  return rules.filter((rule) => isForMessages(rule) && !asksForSignOff(rule));
}

function checkedOut({ checkout: { state } }: Work): (() => Promise<Target>) | undefined {
  if (state?.remote === undefined) return undefined;
  return async () => ({ branch: state.branch, isNew: state.remote === null, base: state.base?.name });
}

async function readAndJudge(work: Work, { branch, isNew, base }: Target): Promise<Rule[]> {
  const { github, catalog } = work.attempt;
  const folder = isNew && branch.match(/^.+(?=\/)/)?.[0];
  const [rules, ofBase, isFolderTaken] = await Promise.all([
    work.checkout.state?.fork ? [] : pushRules(github, branch),
    base ? pushRules(github, base, (rule) => isForSignatures(rule) || isForMessages(rule)) : [],
    folder && branchTip(github, folder),
  ]);
  if (folder && isFolderTaken) throw ruleWords.folderIsBranch(branch, folder);
  const all = [...rules, ...ofBase];
  if (all.length === 0) return [];
  if (all.some(asksForSignOff) && !catalog.config.git.signOff) throw ruleWords.needsSignOff();

  const { email } = await github.commitAuthor();
  let committer = email;
  if (all.some((rule) => isForSignatures(rule) || rule.type === "committer_email_pattern")) {
    committer = await trySigning(work, rules).catch((error) => {
      if (!(error instanceof CannotSign)) throw error;
      if (all.some(isForSignatures)) throw ruleWords.mustBeSigned(error.message);
      return email;
    });
  }
  const objections = objectionsTo({ branch, isNew, email, committer }, rules);
  if (objections.length > 0) throw ruleWords.wouldBeRefused(branch, objections);
  // The base judges the messages at the merge. One that wants a pull request's number gets it from GitHub's squash.
  return [...rules, ...ofBase.filter((rule) => isForMessages(rule) && !rule.parameters.pattern.includes("#"))];
}

/** The rules of the run's branch, if a step has read them. */
export function knownRules({ attempt }: Work): Rule[] | undefined {
  return rulesSchema.optional().parse(attempt.journal.all("memo").findLast(({ key }) => key === KEY)?.value);
}

/** The first of these wordings that the branch's rules take, as far as they were read. */
export function firstAllowed(work: Work, ...messages: [string, ...string[]]): string {
  const rules = knownRules(work)?.filter(isForMessages) ?? [];
  return messages.find((message) => !rules.some((rule) => breaks(rule, message))) ?? messages[0];
}

/** A squash makes the title a commit's subject. Gives `title` unless the rules take only the work's own subject. */
export function allowedTitle(work: Work, title: string, subject: string): string {
  const rules = knownRules(work)?.filter((rule) => isForMessages(rule) && !asksForSignOff(rule)) ?? [];
  return [title, subject].find((text) => text && !rules.some((rule) => breaks(rule, text))) ?? title;
}

/** A base that wants signatures takes no pull request with an unsigned commit, not even by a squash. */
export async function needsSignatures({ attempt: { github } }: Work, branches: string[]): Promise<boolean> {
  return (await Promise.all(branches.map((branch) => pushRules(github, branch, isForSignatures)))).flat().length > 0;
}
