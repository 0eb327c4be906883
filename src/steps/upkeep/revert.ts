import { KodyError } from "../../errors.ts";
import type { GitReader } from "../../git/types.ts";
import { inlineCode } from "../../github/safe-text.ts";
import { defineStep, type StepRun } from "../../runner/step.ts";
import { commitMessage, commitTree } from "../../work/deliver.ts";
import { actionType, failedOutcome } from "../agent/agent.ts";
import { branchFact, outcomeFact, outsideTextFact } from "../facts.ts";
import { listNames, shortSha } from "../names.ts";
import { prFact } from "../target-pull.ts";
import { beginUpkeep, nothingToDo, upkeepFact } from "./upkeep.ts";

const MOST_REVERTS = 100;
const HISTORY_SEARCHED = 50_000;
const BY_AGENT = "`@kody fix <what to undo>` has the agent do it.";

interface Commit {
  id: string;
  parent: string;
}

export const revertFlow = defineStep({
  name: "revertFlow",
  describe: "Checks out the pull request and makes a commit that undoes each commit in the argument `shas`.",
  label: "Revert",
  gives: { pr: prFact, branch: branchFact, upkeep: upkeepFact, outsideText: outsideTextFact, outcome: outcomeFact },
  async run(run) {
    const { checkout } = run;
    const prefixes = readShas(String(run.args.shas ?? ""));
    const { pr, branch, outsideText } = await beginUpkeep(run);
    const store = await checkout.store();
    let tip = pr.head.sha;
    const [reverted, undone]: [string[], string[]] = [[], []];

    for (const commit of await findCommits(store, pr.head.sha, prefixes)) {
      const { tree, isClean, conflicted } = await undo(run, tip, commit);
      if (!isClean) {
        const reason = `Undoing ${shortSha(commit.id)} conflicts with later changes to ${listNames(conflicted)}, so nothing was reverted.`;
        return { outcome: failedOutcome(run, reason, BY_AGENT), last: true };
      }
      const isUndone = tree === (await store.treeOf(tip));
      (isUndone ? undone : reverted).push(commit.id.slice(0, 7));
      if (isUndone) continue;
      const subject = (await store.run(["log", "-1", "--format=%s", commit.id])).trim().slice(0, 200);
      const message = commitMessage(`revert: "${subject}"\n\nThis reverts commit ${commit.id}.`);
      tip = await commitTree(run, run.at, { tree, parents: [tip], message });
    }

    const already = undone.length > 0 ? `The branch has nothing left of ${listNames(undone)}.` : "";
    if (reverted.length === 0) return nothingToDo(run, actionType(run, "NO_CHANGE"), already);
    await checkout.moveTo(tip);
    const did = `Reverted ${listNames(reverted)}. ${already}`.trim();
    return { pr, branch, outsideText, upkeep: { did, otherwise: "Repeat the command to try again." } };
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
    throw new KodyError(
      "input",
      `${inlineCode((stray ?? text).slice(0, 80))} is not a commit's SHA of 4 to 40 hex digits.`,
      {
        hint: `Write \`@kody revert <sha> <sha>\`. ${BY_AGENT}`,
      },
    );
  }
  if (words.length > MOST_REVERTS)
    throw new KodyError("input", `Kody reverts ${MOST_REVERTS} commits at most.`, { hint: "Name fewer at a time." });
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
      throw new KodyError("input", `\`${prefix}\` ${problem}.`, { hint: "Copy the SHA from the Commits tab." });
    }
    wanted.add(row);
  }
  return history
    .filter((row) => wanted.has(row))
    .map((row) => {
      const [id = "", parent, merged] = row.split(" ");
      if (parent && !merged) return { id, parent };
      // Undoing a merge of the base would make the pull request undo the base's own work when it is merged.
      const what = merged ? "a merge" : "the repository's first commit";
      throw new KodyError("input", `${shortSha(id)} is ${what}, which Kody does not revert.`, { hint: BY_AGENT });
    });
}

/**
 * A revert is a merge of the tip and the commit's parent, with the commit as their base. `git merge-tree` takes a base
 * only from 2.40, so the three trees get a throwaway history that says so.
 */
async function undo({ checkout, api }: StepRun, tip: string, { id, parent }: Commit) {
  const [store, author] = await Promise.all([checkout.store(), api.commitAuthor()]);
  const date = new Date().toISOString();
  const copy = async (commit: string, parents: string[]) =>
    store.commit({ tree: await store.treeOf(commit), parents, message: commit, author, date });
  const base = await copy(id, []);
  return store.mergeTree(await copy(tip, [base]), await copy(parent, [base]));
}
