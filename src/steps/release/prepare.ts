import { z } from "zod";
import { branchTip } from "../../github/lookups.ts";
import { renderPost } from "../../github/posts.ts";
import { ensurePullRequest } from "../../github/pulls.ts";
import type { Pull } from "../../github/schemas.ts";
import { defineFact } from "../../runner/step.ts";
import { releaseWords } from "../../thread/wording/steps/release.ts";
import { commitTree, deliver } from "../../work/deliver.ts";
import { pushedAs } from "../../work/sign.ts";
import type { StepContext } from "../step.ts";
import { draftFact, draftFiles } from "./plan.ts";
import { lookForPull, markIssue, NOTES_LIMIT, withChangelog, withTrackingLine } from "./pulls.ts";
import { defineReleaseStep, type Release, recordFact, releaseFact } from "./release-step.ts";
import { expectVersion, notesAt, tipOf } from "./repository.ts";
import { releaseBranchOf, releaseTitleOf } from "./version.ts";

export const releasePullFact = defineFact("releasePull", z.object({ number: z.number(), url: z.string() }), {
  releasePrUrl: ({ url }) => url,
});

/** A commit that a person amended or rebased keeps its author, so its committer counts too. GitHub commits what it signs. */
async function expectOnlyKodysCommits(run: StepContext, { version, base }: Release, tip: string): Promise<void> {
  const [{ email }, baseTip] = await Promise.all([run.github.commitAuthor(), tipOf(run, base)]);
  const log = await run.work.mirror.run(["log", "--format=%H %ae %ce", tip, `^${baseTip}`]);
  const isKodys = ([, author, committer = ""]: string[]) =>
    author === email && (committer === email || committer.startsWith("noreply@"));
  const theirs = log.split("\n").find((row) => row && !isKodys(row.split(" ")));
  if (!theirs) return;
  throw releaseWords.notKodysBranch(releaseBranchOf(version), theirs);
}

/** Gets Kody's commit onto the release branch, unless the branch exists and is to be kept. Then it gives its tip. */
async function settleBranch(run: StepContext, release: Release, commit: string, open: Pull | undefined) {
  const { github, work, args } = run;
  const branch = releaseBranchOf(release.version);
  const [store, tip] = await Promise.all([work.store(), branchTip(github, branch)]);
  const branchExists = () => releaseWords.branchExists(branch, open?.number);
  if (tip) {
    await work.mirror.ensure(tip);
    if (await store.isAncestor(await pushedAs(work, run.durable, commit), tip)) return undefined;
    if (args.prefer === "theirs") return tip;
    if (args.prefer !== "ours") throw branchExists();
    await expectOnlyKodysCommits(run, release, tip);
    await run.durable.beforeWrite();
    await store.deleteBranch({ branch, expected: tip });
  }
  // GitHub closes it when its branch goes, but not at once.
  if (open) await github.send("PATCH", `pulls/${open.number}`, { state: "closed" });
  const takeIn = () => Promise.reject(branchExists());
  await deliver(work, run.durable, { branch, tip: null, propose: async () => commit, takeIn });
  return undefined;
}

async function openPull(run: StepContext, release: Release, draft: z.infer<typeof draftFact.schema>): Promise<Pull> {
  const { github, work, request, thread } = run;
  const { version, base } = release;
  const [head, title] = [releaseBranchOf(version), releaseTitleOf(release)];
  const { mine, open } = await lookForPull(run, { head, base });
  if (mine) return mine;

  await work.mirror.ensure(draft.from);
  const [store, { files, notes }] = await Promise.all([work.store(), draftFiles(run, release, draft)]);
  const tree = await store.writeFiles(draft.from, files);
  // Without the run's id, two runs in one second would make the same commit, and each take the branch for its own.
  const message = `${title}\n\nKody-Run: ${run.durable.runId}`;
  const commit = await commitTree(run.work, run.durable, { tree, parents: [draft.from], message });
  const kept = await settleBranch(run, release, commit, open);
  if (kept) await expectVersion(run, kept, version);
  if (kept && open) return open;

  const text = renderPost(
    github,
    { text: kept ? await notesAt(run, kept, release) : notes, runLink: thread.runLink },
    NOTES_LIMIT,
  );
  const body = withTrackingLine(withChangelog(releaseWords.pullBody(version), text), request.task);
  return ensurePullRequest(github, { head, base, title, body, draft: false });
}

export const openReleasePr = defineReleaseStep({
  name: "openReleasePr",
  describe: "Commits the version and the changelog to `release/vX.Y.Z` and opens its pull request, heeding `prefer`.",
  label: "Open the release pull request",
  needs: { release: releaseFact, draft: draftFact },
  gives: { pull: releasePullFact, record: recordFact },
  async run(run, { release, draft }) {
    const { number, html_url: url } = await openPull(run, release, draft);
    await markIssue(run, number);
    return { pull: { number, url }, record: [releaseWords.pullOpened(url)] };
  },
});
