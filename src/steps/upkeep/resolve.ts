import { z } from "zod";
import { inlineCode } from "../../github/safe-text.ts";
import { defineFact, fields, outcomeFact } from "../../runner/step.ts";
import { bullets, listNames, sections } from "../../thread/wording/markdown.ts";
import { upkeepWords } from "../../thread/wording/steps/upkeep.ts";
import { branchFact } from "../../work/branch.ts";
import { outsideTextFact } from "../../work/deliver.ts";
import { checkCandidate, describeForAgent } from "../../work/gates.ts";
import { checksFact, skipAgentFact } from "../facts.ts";
import { defineStep, failed, nothingToDo, type StepContext } from "../step.ts";
import { type TargetPull, targetPullFact } from "../target-pull.ts";
import { beginUpkeep, commitMerge, describeMerge, describeUpToDate, earlierCheckout, upkeepFact } from "./upkeep.ts";

const PREVIEW_LIMITS = { file: 6000, all: 40_000 };
const FILES_LISTED = 200;
const markedHunk = /^<{7} [\s\S]*?^>{7} .*/gm;

const conflictsFact = defineFact(
  "conflicts",
  z.object({ conflictedFiles: z.string(), conflictMarkersPreview: z.string(), conflictsBlock: z.string() }),
  fields("conflictedFiles", "conflictMarkersPreview", "conflictsBlock"),
);

export const resolveConflicts = defineStep({
  name: "resolveConflicts",
  describe:
    "Checks out the pull request and merges its base. Conflicts go to the side that `prefer` names, else to the agent, as `conflictsBlock`, `conflictedFiles` and `conflictMarkersPreview`.",
  label: "Merge the base",
  gives: {
    pr: targetPullFact,
    branch: branchFact,
    upkeep: upkeepFact,
    conflicts: conflictsFact,
    checks: checksFact,
    skipAgent: skipAgentFact,
    outsideText: outsideTextFact,
    outcome: outcomeFact,
  },
  uses: earlierCheckout,
  async run(run, earlier) {
    const { work } = run;
    const { pr, branch, outsideText } = await beginUpkeep(run, earlier);
    if (pr.mergeBase === pr.base.sha) return nothingToDo(run, describeUpToDate(pr), { type: "AGENT_NOT_RUN" });
    const merged = (how: string, otherwise = upkeepWords.guideResolve) => ({
      pr,
      branch: { ...branch, baseCommit: pr.base.sha },
      upkeep: { did: `${describeMerge(pr)}${how}.`, otherwise },
    });
    const prefer = z.enum(["ours", "theirs"]).safeParse(run.args.prefer).data;
    const { tree, isClean, conflicted } = await (await work.store()).mergeTree(pr.head.sha, pr.base.sha);

    if (isClean) {
      await commitMerge(run, pr, tree);
      const checks = await checkCandidate(run.work, await work.checkout.candidate(), pr.base.sha);
      const broken = checks.gates.filter(
        ({ name, passed }) => !passed && !checks.redOnBase.some((red) => red.name === name),
      );
      if (prefer || broken.length === 0) return { ...merged(", with no conflicts"), checks, skipAgent: true };
      const conflictsBlock = `Git merged the two without conflicts, and the merge is committed. But the result fails gates that the base passes:\n\n${describeForAgent(broken)}`;
      const conflicts = { conflictedFiles: "", conflictMarkersPreview: "", conflictsBlock };
      return { ...merged(", and repaired the gates that failed on the result"), conflicts, outsideText };
    }

    if (prefer) {
      await commitMerge(run, pr, await treePreferring(run, pr, prefer));
      const side = inlineCode(prefer === "ours" ? pr.head.ref : pr.base.ref);
      const how = `, taking the side of ${side} where they conflict in ${listNames(conflicted)}`;
      return { ...merged(how, upkeepWords.letAgentResolve), skipAgent: true };
    }

    await work.checkout.merge(pr.base.sha);
    const candidate = await work.checkout.candidate();
    const offLimits = conflicted.filter((path) => candidate.heldBack.some((held) => held.path === path));
    if (offLimits.length > 0) {
      work.checkout.leave();
      throw failed(run, ...upkeepWords.offLimits(offLimits));
    }
    const conflicts = await describeConflicts(run, candidate.tree, candidate.conflicted);
    return { ...merged(`, and settled the conflicts in ${listNames(conflicted)}`), conflicts, outsideText };
  },
});

/** Git settles hunk by hunk. What has no hunks, such as a file that one side deleted, follows that side whole. */
async function treePreferring(
  run: StepContext,
  { head, base }: TargetPull,
  prefer: "ours" | "theirs",
): Promise<string> {
  const { work } = run;
  const { conflicted } = await work.checkout.merge(base.sha, prefer);
  const store = await work.store();
  return store.restoreFiles(work.checkout.state?.tree ?? head.sha, prefer === "ours" ? head.sha : base.sha, conflicted);
}

async function describeConflicts({ work }: StepContext, tree: string, paths: string[]) {
  const store = await work.store();
  const previews: string[] = [];
  let room = PREVIEW_LIMITS.all;
  for (const path of paths.slice(0, FILES_LISTED)) {
    if (room <= 0) break;
    // A file too large to read here is one for the agent's own tools.
    const text = await store.readFile(tree, path).catch(() => undefined);
    const hunks = text?.match(markedHunk)?.join("\n[…]\n") ?? "[no markers to show: see `git status`]";
    previews.push(
      `## ${path}\n\n${hunks.slice(0, PREVIEW_LIMITS.file)}${hunks.length > PREVIEW_LIMITS.file ? "\n[cut here]" : ""}`,
    );
    room -= previews.at(-1)?.length ?? 0;
  }
  const conflictedFiles = bullets([
    ...paths.slice(0, FILES_LISTED),
    paths.length > FILES_LISTED && `and ${paths.length - FILES_LISTED} more`,
  ]);
  const conflictMarkersPreview = sections(...previews);
  const conflictsBlock = sections(
    "The merge is in progress, and these files conflict:",
    conflictedFiles,
    conflictMarkersPreview,
  );
  return { conflictedFiles, conflictMarkersPreview, conflictsBlock };
}
