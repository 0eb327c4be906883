import picomatch from "picomatch";
import type { Actor } from "./auth.ts";
import { commitsBetween } from "./git/history.ts";
import { noSha } from "./git/objects.ts";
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

/** The rule that a push breaks, in GitHub's words. */
export function violatedRule(repo: Repo, actor: Actor, ref: string, sha: string): string | undefined {
  const branch = ref.slice("refs/heads/".length);
  const rules = rulesetsFor(repo, branch)
    .filter(({ isBypassedByApp }) => !(isBypassedByApp && actor.kind === "installation"))
    .flatMap((ruleset) => ruleset.rules);
  if (rules.length === 0 || sha === noSha) return undefined;
  const tips = branches(repo).map(([, tip]) => tip);
  const commits = commitsBetween(repo.objects, tips, sha);
  const patterned: Record<string, [string, string[]]> = {
    branch_name_pattern: ["Branch name", [branch]],
    commit_message_pattern: ["Commit message", commits.map(({ message }) => message.trimEnd())],
    commit_author_email_pattern: ["Commit author email", commits.map(({ author }) => author.email)],
    committer_email_pattern: ["Committer email", commits.map(({ committer }) => committer.email)],
  };
  for (const rule of rules) {
    const [subject, texts = []] = patterned[rule.type] ?? [];
    if (!texts.every((text) => fits(rule, text)))
      return `${subject} must match a given pattern: ${rule.parameters?.pattern}`;
    if (rule.type === "required_signatures" && !commits.every(isVerified))
      return "Commits must have verified signatures.";
    if (rule.type === "creation" && !repo.refs.has(ref)) return "Cannot create ref due to creations being restricted.";
    if (rule.type === "update" && repo.refs.has(ref)) return "Cannot update this protected ref.";
  }
  return undefined;
}
