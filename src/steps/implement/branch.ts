import { branchTip } from "../../github/lookups.ts";
import { getPull } from "../../github/pulls.ts";
import { deliveryWords } from "../../thread/wording/delivery.ts";
import { branchFact, freeBranchName } from "../../work/branch.ts";
import { outsideTextFact } from "../../work/deliver.ts";
import { targetNumber } from "../agent/context.ts";
import { issueFact } from "../facts.ts";
import { baseName, defineStep, type StepContext } from "../step.ts";

export function branchName(issue: number, title: string): string {
  const slug = title
    .toLowerCase()
    .replace(/[^a-z0-9\s-]/g, "")
    .replace(/[\s-]+/g, "-")
    .replace(/^-/, "")
    .slice(0, 50)
    .replace(/-$/, "");
  return slug ? `${issue}-${slug}` : String(issue);
}

/** The branch that new work starts from, and its tip. */
export async function baseBranch(run: StepContext): Promise<{ name: string; tip: string }> {
  const { request, catalog, github, durable } = run;
  const name = baseName(run);
  // A child of a flow may start long after the run's commit was pinned.
  const tip = name === request.repo.defaultBranch && !durable.isChild ? catalog.commit : await branchTip(github, name);
  if (tip) return { name, tip };
  throw deliveryWords.noBaseBranch(name);
}

/** The task's own branch while its pull request is open. Once that is closed or merged, new work gets a new one. */
export async function chooseBranch(run: StepContext, fresh: string) {
  const task = await run.thread.task();
  const remembered = task.state.core.branch ?? fresh;
  const [pull, tip] = await Promise.all([
    task.pr ? getPull(run.github, task.pr) : undefined,
    branchTip(run.github, remembered),
  ]);
  if (pull?.state === "open") return { name: remembered, tip, pull };
  if (pull?.head.ref !== remembered || !tip) return { name: remembered, tip, pull: undefined };
  return { name: await freeBranchName(run.github, fresh), tip: undefined, pull: undefined };
}

export const checkOutIssue = defineStep({
  name: "checkOutIssue",
  describe: "Loads the issue and checks out its branch, which is made from the base if it is new.",
  traits: ["opensBranch"],
  gives: { issue: issueFact, outsideText: outsideTextFact, branch: branchFact },
  async run(run) {
    const { work, thread } = run;
    const issue = await run.thread.read(targetNumber(run));
    const [base, { name, tip, pull }] = await Promise.all([
      baseBranch(run),
      chooseBranch(run, branchName(issue.subject.number, issue.subject.title)),
    ]);
    const commit = tip ?? base.tip;
    await Promise.all([work.mirror.ensure(commit), work.mirror.ensure(base.tip)]);
    const baseCommit = (tip && (await work.mirror.mergeBase(tip, base.tip))) ?? base.tip;
    work.checkout.open({ branch: name, commit, remote: tip ?? null, base });

    if ((await work.mirror.readFile(commit, ".gitattributes"))?.includes("filter=lfs")) {
      thread.progress.notice(deliveryWords.lfsPointers);
    }
    const open = pull && { number: pull.number, url: pull.html_url, draft: pull.draft };
    return {
      issue,
      outsideText: !issue.trusted,
      branch: { name, tip: tip ?? null, base: base.name, baseCommit, pull: open },
    };
  },
});
