import { branchTip } from "../../github/lookups.ts";
import { getPull } from "../../github/pulls.ts";
import type { Subject } from "../../github/schemas.ts";
import { baseWords } from "../../thread/wording/base.ts";
import { deliveryWords } from "../../thread/wording/delivery.ts";
import { branchFact, freeBranchName } from "../../work/branch.ts";
import { outsideTextFact } from "../../work/deliver.ts";
import { targetNumber } from "../agent/context.ts";
import { issueFact } from "../facts.ts";
import { baseName, defineStep, type StepContext } from "../step.ts";

function branchName(issue: number, title: string): string {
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
async function baseBranch(run: StepContext, name = baseName(run)): Promise<{ name: string; tip: string }> {
  const { request, catalog, github, durable } = run;
  // A child of a flow may start long after the run's commit was pinned.
  const tip = name === request.repo.defaultBranch && !durable.isChild ? catalog.commit : await branchTip(github, name);
  if (tip) return { name, tip };
  throw name === request.base ? baseWords.noSuchBranch(name) : deliveryWords.noBaseBranch(name);
}

/** The task's own branch while its pull request is open. Once that is closed or merged, new work gets a new one. */
async function chooseBranch(run: StepContext, fresh: string) {
  const task = await run.thread.task();
  const remembered = task.state.core.branch ?? fresh;
  const [pull, tip] = await Promise.all([
    task.pr ? getPull(run.github, task.pr) : undefined,
    branchTip(run.github, remembered),
  ]);
  if (pull?.state === "open") return { name: remembered, tip, pull };
  // A task forgets its branch when it gets another base, and the name may be that of its earlier work.
  const isSpent = task.state.core.branch
    ? pull?.head.ref === remembered
    : task.state.core.base || pull?.head.ref === fresh;
  if (!isSpent || !tip) return { name: remembered, tip, pull: undefined };
  return { name: await freeBranchName(run.github, fresh), tip: undefined, pull: undefined };
}

/** The branch for an issue's work, and its base. A person may have given its pull request another one. */
export async function startingPoint(run: StepContext, { number, title }: Subject) {
  const { base } = run.request;
  const plain = `${run.config.git.branchPrefix ?? ""}${branchName(number, title)}`;
  const fresh = base ? `${plain}-${base.replace(/[^\w-]+/g, "-").slice(0, 50)}` : plain;
  const [usual, own] = await Promise.all([baseBranch(run), chooseBranch(run, fresh)]);
  const name = own.pull?.base.ref ?? usual.name;
  return { ...own, base: name === usual.name ? usual : await baseBranch(run, name) };
}

export const checkOutIssue = defineStep({
  name: "checkOutIssue",
  describe: "Loads the issue and checks out its branch, which is made from the base if it is new.",
  traits: ["opensBranch", "startsFromBase"],
  gives: { issue: issueFact, outsideText: outsideTextFact, branch: branchFact },
  async run(run) {
    const { work } = run;
    // The install is the default branch's, so it need not wait for GitHub's answers.
    work.clones().then(
      (clones) => clones.prepareInstall(),
      () => {},
    );
    const issue = await run.thread.read(targetNumber(run));
    const { base, name, tip, pull } = await startingPoint(run, issue.subject);
    const commit = tip ?? base.tip;
    await Promise.all([work.mirror.ensure(commit), work.mirror.ensure(base.tip)]);
    const baseCommit = (tip && (await work.mirror.mergeBase(tip, base.tip))) ?? base.tip;
    work.checkout.open({ branch: name, commit, remote: tip ?? null, base });

    const open = pull && { number: pull.number, url: pull.html_url, draft: pull.draft };
    return {
      issue,
      outsideText: !issue.trusted,
      branch: { name, tip: tip ?? null, base: base.name, baseCommit, pull: open },
    };
  },
});
