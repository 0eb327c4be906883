import { getPull } from "../../github/pulls.ts";
import { commandWords } from "../../thread/wording/commands.ts";
import { sections } from "../../thread/wording/markdown.ts";
import type { StepContext } from "../step.ts";

/** For the agent of a backport: which change it is to bring over, and how to get at it. */
export async function describePort({ request, github, work }: StepContext): Promise<string | undefined> {
  if (request.portOf === undefined) return undefined;
  const { number, head, base } = await getPull(github, request.portOf);
  // Its branch may be gone. GitHub keeps a pull request's commits.
  await Promise.all([work.mirror.ensure(head.sha), work.mirror.ensure(base.sha)]);
  const from = await work.mirror.mergeBase(head.sha, base.sha);
  if (!from) throw commandWords.branchesGone(number);
  return sections(
    "# This is a backport",
    `Pull request #${number} made this change on \`${base.ref}\`, and it is now wanted on \`${request.base}\`. \`git diff ${from} ${head.sha}\` shows it, and piping that with \`--binary\` into \`git apply --3way\` applies it. Keep as close to it as this branch allows, bring nothing else along, and say in your summary what you had to adapt.`,
  );
}
