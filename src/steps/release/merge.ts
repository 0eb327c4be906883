import { z } from "zod";
import type { KodyError } from "../../errors.ts";
import { getReleasePull, type ReleasePull } from "../../github/releases.ts";
import { WAIT_FOR_PERSON_MS } from "../../runner/durable.ts";
import { shortSha } from "../../thread/wording/markdown.ts";
import { describeCi } from "../../thread/wording/steps/ci.ts";
import { releaseWords } from "../../thread/wording/steps/release.ts";
import { commitTree, deliver } from "../../work/deliver.ts";
import { hasQueued, mergeWhenReady } from "../ci/merge-when-ready.ts";
import { awaitCi, type CiVerdict } from "../ci/wait-for-ci.ts";
import type { StepContext } from "../step.ts";
import { addToNotes, extendSection } from "./changelog.ts";
import { awaitConsent, awaitReview } from "./consent.ts";
import { releasePullFact } from "./prepare.ts";
import { defineReleaseStep, type Release, recordFact, releasedFact, releaseFact } from "./release-step.ts";
import { changelogAt, commitsIn, expectNoTag, expectVersion, notesAt, tipOf } from "./repository.ts";
import { releaseBranchOf, releaseTitleOf, tagOf } from "./version.ts";

/** Each costs a round of CI, and on a busy branch they would never end. */
const MOST_CATCH_UPS = 3;
const MOST_LOOKS = 10;

/**
 * What lands on the base meanwhile is released too. So it is merged into the release branch, where CI tests it, and
 * added to the changelog. Gives whether the branch has moved.
 */
async function catchUp(run: StepContext, release: Release, pull: ReleasePull): Promise<boolean> {
  const { version, base } = release;
  const { work, durable } = run;
  const [head, tip] = [pull.head.sha, await tipOf(run, base)];
  if (await work.mirror.isAncestor(tip, head)) return false;
  const earlier = Number(await work.mirror.run(["rev-list", "--count", "--merges", head, `^${tip}`]));
  if (earlier >= MOST_CATCH_UPS + durable.retries) return false;

  const store = await work.store();
  const { tree, isClean } = await store.mergeTree(head, tip);
  if (!isClean) {
    throw releaseWords.conflicts(pull.number, base);
  }
  const merged = await commitTree(run.work, run.durable, {
    tree,
    parents: [head, tip],
    message: `Merge ${base} into ${pull.head.ref}`,
  });
  const changelog = await changelogAt(store, tree);
  const text = extendSection(changelog.text, version, await commitsIn(store, tip, [head]));
  // A commit of its own, since a rebase drops what only a merge commit changed.
  const withNotes = async () => ({
    tree: await store.writeFiles(tree, { [changelog.path]: text }),
    parents: [merged],
    message: releaseTitleOf(release),
  });
  let proposal: Awaited<ReturnType<typeof withNotes>> | string | undefined =
    text === changelog.text ? merged : await withNotes();
  await deliver(work, durable, {
    branch: releaseBranchOf(version),
    tip: head,
    propose: async () => proposal,
    // What someone pushed meanwhile gets its own round of CI, and then another look.
    takeIn: async () => {
      proposal = undefined;
    },
  });
  run.thread.progress.notice(releaseWords.caughtUp(base));
  return true;
}

function ciFailure(ci: CiVerdict, pull: ReleasePull): KodyError {
  const where = `${shortSha(pull.head.sha)} of #${pull.number}`;
  if (ci.verdict === "timeout") {
    return releaseWords.ciTimedOut(where, ci.names);
  }
  return releaseWords.ciFailed(where, ci.names);
}

const verdictKey = (head: string) => `verdict ${head}`;

/** Gives the commit that the base branch got, or undefined if the pull request has changed and needs another look. */
async function tryToMerge(run: StepContext, release: Release, pull: ReleasePull): Promise<string | undefined> {
  const { number, head } = pull;
  if (pull.state === "closed") {
    throw releaseWords.closed(number);
  }
  // The queue takes the base in itself, and GitHub refuses a push to a branch that is in it.
  if (hasQueued(run, head.sha)) return merge(run, pull);
  await expectVersion(run, head.sha, release.version);
  // A review can start CI again, days after the first wait's deadline.
  const timeoutMs = run.durable.recall(verdictKey(head.sha), z.string()) ? WAIT_FOR_PERSON_MS : undefined;
  const ci = await awaitCi(run, { key: "release", sha: head.sha, baseBranch: release.base, timeoutMs });
  if (await catchUp(run, release, pull)) return undefined;
  if (ci.verdict === "failed" || ci.verdict === "timeout") throw ciFailure(ci, pull);
  await expectNoTag(run, release);

  await run.durable.once(verdictKey(head.sha), z.string(), () =>
    ci.verdict === "passed" ? describeCi(ci, head.sha) : releaseWords.noCi(head.sha),
  );
  await awaitConsent(run, pull);
  return merge(run, pull);
}

async function merge(run: StepContext, pull: ReleasePull): Promise<string | undefined> {
  const { number, head } = pull;
  const result = await mergeWhenReady(run, { number, sha: head.sha, prefer: ["merge", "squash", "rebase"] });
  if (result.status === "merged") return result.commit;
  if (result.status === "head-moved") return undefined;
  if (result.needsReview) await awaitReview(run, pull, result.reason);
  throw releaseWords.cannotMerge(number, result.reason);
}

export const mergeReleasePr = defineReleaseStep({
  name: "mergeReleasePr",
  describe:
    "Waits for CI and any required review, then merges the release pull request at the commit that was checked.",
  label: "Wait for CI and merge",
  needs: { release: releaseFact, pull: releasePullFact },
  gives: { released: releasedFact, record: recordFact },
  async run(run, { release, pull: { number } }) {
    const { version, base } = release;
    for (let look = 0; look < MOST_LOOKS; look++) {
      const pull = await getReleasePull(run.github, number);
      if (pull.base.ref !== base) {
        throw releaseWords.baseChanged(number, pull.base.ref, tagOf(release), base);
      }
      const commit = pull.mergedAs ?? (await tryToMerge(run, release, pull));
      if (!commit) continue;

      await expectVersion(run, commit, version);
      await run.work.mirror.ensure(pull.head.sha);
      const late = await commitsIn(run.work.mirror, commit, [pull.head.sha]);
      const notes = addToNotes(await notesAt(run, commit, release), late);
      const verdict = await run.durable.once(verdictKey(pull.head.sha), z.string(), () => releaseWords.mergedEarly);
      return { released: { commit, notes }, record: [verdict, releaseWords.mergedAs(commit)] };
    }
    throw releaseWords.keepsChanging(number);
  },
});
