import { posix } from "node:path";
import type { RepoConfig } from "../config/repo-config.ts";
import type { Change } from "../git/types.ts";

/** The tests that the rules ask for beside added files, and that were not added. */
export function missingTests(
  changes: readonly Change[],
  rules: RepoConfig["testRequirements"],
): { path: string; expected: string }[] {
  const matchers = rules.map(({ pattern, requireSibling }) => ({ matcher: toRegExp(pattern), requireSibling }));
  const added = changes.filter(({ status }) => status === "added").map(({ path }) => path);
  const required = added.flatMap((file) => {
    const rule = /\.(test|spec)\./.test(file) ? undefined : matchers.find(({ matcher }) => matcher.test(file));
    if (!rule) return [];
    const { dir, name, ext } = posix.parse(file);
    const sibling = rule.requireSibling.replace(/\{(name|ext)\}/g, (token) => (token === "{name}" ? name : ext));
    return [{ path: file, expected: posix.join(dir, sibling) }];
  });
  const [present, tests] = [new Set(added), new Set(required.map(({ expected }) => expected))];
  // A test such as `test_x.py` may match the rule that asked for it.
  return required.filter(({ path, expected }) => !present.has(expected) && !tests.has(path));
}

const wildcards: Record<string, string> = { "**/": "(?:.*/)?", "**": ".*", "*": "[^/]*" };

/** Only stars are special, so that a pattern can name a folder such as `[id]` or `(admin)`. */
function toRegExp(pattern: string): RegExp {
  const source = pattern
    .replace(/^\.\//, "")
    .replace(/\*\*\/|\*\*|[*.+?^${}()|[\]\\]/g, (token) => wildcards[token] ?? `\\${token}`);
  return new RegExp(`^${source}$`);
}
