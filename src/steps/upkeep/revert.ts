import type { GitReader } from "../../git/types.ts";
import { outcomeFact } from "../../runner/step.ts";
import { upkeepWords } from "../../thread/wording/steps/upkeep.ts";
import { branchFact, mergeTrees } from "../../work/branch.ts";
import { commitMessage, commitTree, outsideTextFact } from "../../work/deliver.ts";
import { defineStep, failed, nothingToDo } from "../step.ts";
import { targetPullFact } from "../target-pull.ts";
import { beginUpkeep, earlierCheckout, upkeepFact } from "./upkeep.ts";

const MOST_REVERTS = 100;
const HISTORY_SEARCHED = 50_000;

interface Commit {
  id: string;
  parent: string;
}

export const revertCommits = defineStep({
  name: "revertCommits",
  describe: "Checks out the pull request and makes a commit that undoes each commit in the argument `shas`.",
  label: "Revert",
  gives: {
    pr: targetPullFact,
    branch: branchFact,
    upkeep: upkeepFact,
    outsideText: outsideTextFact,
    outcome: outcomeFact,
  },
  uses: earlierCheckout,
  async run(run, earlier) {
    const { work } = run;
    const prefixes = readShas(String(run.args.shas ?? ""));
    const { pr, branch, outsideText } = await beginUpkeep(run, earlier);
    const store = await work.store();
    let tip = pr.head.sha;
    const [reverted, undone]: [string[], string[]] = [[], []];

    for (const commit of await findCommits(store, pr.head.sha, prefixes)) {
      const { tree, isClean, conflicted } = await mergeTrees(store, {
        base: commit.id,
        ours: tip,
        theirs: commit.parent,
      });
      if (!isClean) {
        const reason = upkeepWords.revertConflicts(commit.id, conflicted);
        throw failed(run, reason, upkeepWords.revertByAgent);
      }
      const isUndone = tree === (await store.treeOf(tip));
      (isUndone ? undone : reverted).push(commit.id.slice(0, 7));
      if (isUndone) continue;
      const subject = (await store.run(["log", "-1", "--format=%s", commit.id])).trim().slice(0, 200);
      const message = commitMessage(`revert: "${subject}"\n\nThis reverts commit ${commit.id}.`);
      tip = await commitTree(run.work, run.durable, { tree, parents: [tip], message });
    }

    const already = undone.length > 0 ? upkeepWords.undoneAlready(undone) : "";
    if (reverted.length === 0) return nothingToDo(run, already);
    await work.checkout.moveTo(tip);
    const did = upkeepWords.reverted(reverted, already).trim();
    return { pr, branch, outsideText, upkeep: { did, otherwise: upkeepWords.tryAgain } };
  },
});

/** Commits as people paste them: bare, in backticks or as links, in a list or a short sentence. */
function readShas(text: string): string[] {
  const words = text
    .split(/[\s,;`]+/)
    .map((word) => word.replace(/[.!]+$/, "").replace(/^https?:\S*\/commits?\//, ""))
    .filter((word) => !/^(|and|commits?|please|[-*])$/i.test(word));
  const stray = words.find((word) => !/^[0-9a-f]{4,40}$/i.test(word));
  if (stray !== undefined || words.length === 0) {
    throw upkeepWords.notASha(stray ?? text);
  }
  if (words.length > MOST_REVERTS) throw upkeepWords.tooManyReverts(MOST_REVERTS);
  return words.map((word) => word.toLowerCase());
}

/** Newest first, whatever the order in which they were named, since a later commit builds on an earlier one. */
async function findCommits(git: GitReader, head: string, prefixes: string[]): Promise<Commit[]> {
  const log = await git.run(["rev-list", "--topo-order", "--parents", `--max-count=${HISTORY_SEARCHED}`, head]);
  const history = log.trim().split("\n");
  const wanted = new Set<string>();
  for (const prefix of prefixes) {
    const [row, other] = history.filter((row) => row.startsWith(prefix));
    if (!row || other) {
      const problem = row ? "is the start of more than one commit" : "is not a commit of this pull request's branch";
      throw upkeepWords.unknownCommit(prefix, problem);
    }
    wanted.add(row);
  }
  return history
    .filter((row) => wanted.has(row))
    .map((row) => {
      const [id = "", parent, merged] = row.split(" ");
      if (parent && !merged) return { id, parent };
      // Undoing a merge of the base would make the pull request undo the base's own work when it is merged.
      throw upkeepWords.cannotRevert(id, merged !== undefined);
    });
}
