import { KodyError } from "../../errors.ts";
import { branchTip } from "../../github/lookups.ts";
import { getPull } from "../../github/pulls.ts";
import { defineStep, type StepRun } from "../../runner/step.ts";
import { isOutside, loadDiscussion, targetNumber } from "../agent/context.ts";
import { branchFact, issueFact, outsideTextFact } from "../facts.ts";
import { baseName } from "../names.ts";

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
export async function baseBranch(run: StepRun): Promise<{ name: string; tip: string }> {
  const { request, catalog, api, at } = run;
  const name = baseName(run);
  // A child of a flow may start long after the run's commit was pinned.
  const tip = name === request.repo.defaultBranch && at.scope === "" ? catalog.commit : await branchTip(api, name);
  if (tip) return { name, tip };
  throw new KodyError("config", `git.defaultBranch: this repository has no branch \`${name}\`.`, {
    hint: "Correct the key in kody.config.json, or remove it to use the repository's default branch.",
  });
}

/** The task's own branch while its pull request is open. Once that is closed or merged, new work gets a new one. */
export async function chooseBranch(run: StepRun, fresh: string) {
  const task = await run.task();
  const remembered = task.state.core.branch ?? fresh;
  const [pull, tip] = await Promise.all([
    task.pr ? getPull(run.api, task.pr) : undefined,
    branchTip(run.api, remembered),
  ]);
  if (pull?.state === "open") return { name: remembered, tip, pull };
  if (pull?.head.ref !== remembered || !tip) return { name: remembered, tip, pull: undefined };
  for (let suffix = 2; ; suffix++) {
    const name = `${fresh}-${suffix}`;
    if (!(await branchTip(run.api, name))) return { name, tip: undefined, pull: undefined };
  }
}

export const runFlow = defineStep({
  name: "runFlow",
  describe: "Loads the issue and checks out its branch, which is made from the base if it is new.",
  gives: { issue: issueFact, outsideText: outsideTextFact, branch: branchFact },
  async run(run) {
    const { checkout, progress } = run;
    const issue = await loadDiscussion(run, targetNumber(run));
    const [base, { name, tip, pull }] = await Promise.all([
      baseBranch(run),
      chooseBranch(run, branchName(issue.subject.number, issue.subject.title)),
    ]);
    const commit = tip ?? base.tip;
    await Promise.all([checkout.mirror.ensure(commit), checkout.mirror.ensure(base.tip)]);
    const baseCommit = (tip && (await checkout.mirror.mergeBase(tip, base.tip))) ?? base.tip;
    checkout.open({ branch: name, commit, remote: tip ?? null });

    if ((await checkout.mirror.readFile(commit, ".gitattributes"))?.includes("filter=lfs")) {
      progress.notice(
        "Files in Git LFS are pointers in Kody's sandbox: the agent and the gates cannot read their contents.",
      );
    }
    const open = pull && { number: pull.number, url: pull.html_url, draft: pull.draft };
    return {
      issue,
      outsideText: isOutside(issue),
      branch: { name, tip: tip ?? null, base: base.name, baseCommit, pull: open },
    };
  },
});
