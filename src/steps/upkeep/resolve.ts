import { z } from "zod";
import { inlineCode } from "../../github/safe-text.ts";
import { bullets, sections } from "../../markdown.ts";
import { defineFact, fields } from "../../runner/fact.ts";
import { defineStep, type StepRun } from "../../runner/step.ts";
import { checkCandidate, describeForAgent } from "../../work/gates.ts";
import { failedOutcome } from "../agent/agent.ts";
import { branchFact, checksFact, outcomeFact, outsideTextFact, skipAgentFact } from "../facts.ts";
import { listNames } from "../names.ts";
import { type Pr, prFact } from "../target-pull.ts";
import { beginUpkeep, commitMerge, describeMerge, describeUpToDate, nothingToDo, upkeepFact } from "./upkeep.ts";

const PREVIEW_LIMITS = { file: 6000, all: 40_000 };
const FILES_LISTED = 200;
const TRY_AGAIN = "Say in a comment how the two sides should combine, then repeat `@kody resolve`.";
const markedHunk = /^<{7} [\s\S]*?^>{7} .*/gm;

const conflictsFact = defineFact(
  "conflicts",
  z.object({ conflictedFiles: z.string(), conflictMarkersPreview: z.string(), conflictsBlock: z.string() }),
  fields("conflictedFiles", "conflictMarkersPreview", "conflictsBlock"),
);

export const resolveFlow = defineStep({
  name: "resolveFlow",
  describe:
    "Checks out the pull request and merges its base. Conflicts go to the side that `prefer` names, else to the agent, as `conflictsBlock`, `conflictedFiles` and `conflictMarkersPreview`.",
  label: "Merge the base",
  gives: {
    pr: prFact,
    branch: branchFact,
    upkeep: upkeepFact,
    conflicts: conflictsFact,
    checks: checksFact,
    skipAgent: skipAgentFact,
    outsideText: outsideTextFact,
    outcome: outcomeFact,
  },
  async run(run) {
    const { checkout } = run;
    const { pr, branch, outsideText } = await beginUpkeep(run);
    if (pr.mergeBase === pr.base.sha) return nothingToDo(run, "AGENT_NOT_RUN", describeUpToDate(pr));
    const merged = (how: string, otherwise = TRY_AGAIN) => ({
      pr,
      branch: { ...branch, baseCommit: pr.base.sha },
      upkeep: { did: `${describeMerge(pr)}${how}.`, otherwise },
    });
    const prefer = z.enum(["ours", "theirs"]).safeParse(run.args.prefer).data;
    const { tree, isClean, conflicted } = await (await checkout.store()).mergeTree(pr.head.sha, pr.base.sha);

    if (isClean) {
      await commitMerge(run, pr, tree);
      const checks = await checkCandidate(run, await checkout.candidate(), pr.base.sha);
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
      return { ...merged(how, "`@kody resolve` alone lets the agent combine both sides."), skipAgent: true };
    }

    await checkout.merge(pr.base.sha);
    const candidate = await checkout.candidate();
    const offLimits = conflicted.filter((path) => candidate.heldBack.some((held) => held.path === path));
    if (offLimits.length > 0) {
      checkout.leave();
      const reason = `The conflicts include ${listNames(offLimits)}, which the agent may not change.`;
      const hint = "Merge by hand, or take one side with `@kody resolve ours` or `@kody resolve theirs`.";
      return { outcome: failedOutcome(run, reason, hint), last: true };
    }
    const conflicts = await describeConflicts(run, candidate.tree, candidate.conflicted);
    return { ...merged(`, and settled the conflicts in ${listNames(conflicted)}`), conflicts, outsideText };
  },
});

/** Git settles hunk by hunk. What has no hunks, such as a file that one side deleted, follows that side whole. */
async function treePreferring(run: StepRun, { head, base }: Pr, prefer: "ours" | "theirs"): Promise<string> {
  const { checkout } = run;
  const { conflicted } = await checkout.merge(base.sha, prefer);
  const store = await checkout.store();
  return store.restoreFiles(checkout.place?.tree ?? head.sha, prefer === "ours" ? head.sha : base.sha, conflicted);
}

async function describeConflicts({ checkout }: StepRun, tree: string, paths: string[]) {
  const store = await checkout.store();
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
