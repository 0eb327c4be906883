import picomatch from "picomatch";
import type { Actor } from "./auth.ts";
import { commitsBetween } from "./git/history.ts";
import { type Commit, noSha } from "./git/objects.ts";
import { isVerified } from "./git/signatures.ts";
import { branches } from "./git/storage.ts";
import type { Repo, Ruleset } from "./model.ts";

/** The rulesets that cover a branch, which need not exist. */
export function rulesetsFor(repo: Repo, branch: string): Ruleset[] {
  const covers = (pattern: string) =>
    pattern === "~ALL" ||
    (pattern === "~DEFAULT_BRANCH"
      ? branch === repo.defaultBranch
      : picomatch.isMatch(`refs/heads/${branch}`, pattern));
  return repo.rulesets.filter(({ include, exclude }) => include.some(covers) && !exclude.some(covers));
}

function fits({ parameters }: Ruleset["rules"][number], text: string): boolean {
  const { operator = "", pattern = "", negate = false } = parameters ?? {};
  const plain: Record<string, boolean> = {
    starts_with: text.startsWith(pattern),
    ends_with: text.endsWith(pattern),
    contains: text.includes(pattern),
  };
  return (plain[operator] ?? new RegExp(pattern).test(text)) !== negate;
}

export function rulesFor(repo: Repo, branch: string, isApp: boolean): Ruleset["rules"] {
  return rulesetsFor(repo, branch).flatMap(({ isBypassedByApp, rules }) => (isBypassedByApp && isApp ? [] : rules));
}

const mismatch = (subject: string, { parameters }: Ruleset["rules"][number]) =>
  `${subject} must match a given pattern: ${parameters?.pattern}`;

/** The rule that these commits break, in GitHub's words. */
export function brokenByCommits(rules: Ruleset["rules"], commits: Commit[]): string | undefined {
  const patterned: Record<string, [string, string[]]> = {
    commit_message_pattern: ["Commit message", commits.map(({ message }) => message.trimEnd())],
    commit_author_email_pattern: ["Commit author email", commits.map(({ author }) => author.email)],
    committer_email_pattern: ["Committer email", commits.map(({ committer }) => committer.email)],
  };
  for (const rule of rules) {
    const [subject = "", texts = []] = patterned[rule.type] ?? [];
    if (!texts.every((text) => fits(rule, text))) return mismatch(subject, rule);
    if (rule.type === "required_signatures" && !commits.every(isVerified))
      return "Commits must have verified signatures.";
  }
  return undefined;
}

/** The rule that a push breaks, in GitHub's words. */
export function violatedRule(repo: Repo, actor: Actor, ref: string, sha: string): string | undefined {
  const branch = ref.slice("refs/heads/".length);
  const rules = rulesFor(repo, branch, actor.kind === "installation");
  if (rules.length === 0 || sha === noSha) return undefined;
  for (const rule of rules) {
    if (rule.type === "branch_name_pattern" && !fits(rule, branch)) return mismatch("Branch name", rule);
    if (rule.type === "creation" && !repo.refs.has(ref)) return "Cannot create ref due to creations being restricted.";
    if (rule.type === "update" && repo.refs.has(ref)) return "Cannot update this protected ref.";
  }
  const tips = branches(repo).map(([, tip]) => tip);
  return brokenByCommits(rules, commitsBetween(repo.objects, tips, sha));
}
