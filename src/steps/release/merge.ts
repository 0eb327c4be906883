import { z } from "zod";
import { hasCode, KodyError } from "../../errors.ts";
import { mergePull } from "../../github/merge.ts";
import { getReleasePull, type ReleasePull } from "../../github/releases.ts";
import { inlineCode } from "../../github/safe-text.ts";
import { WAIT_FOR_PERSON_MS } from "../../runner/durable.ts";
import { Halt } from "../../runner/halt.ts";
import type { StepRun } from "../../runner/step.ts";
import { commitTree } from "../../work/deliver.ts";
import { awaitCi, type CiVerdict } from "../ci/await-ci.ts";
import { listNames, shortSha } from "../names.ts";
import { addToNotes, extendSection } from "./changelog.ts";
import { awaitConsent, awaitReview } from "./consent.ts";
import { releasePullFact } from "./prepare.ts";
import { defineReleaseStep, type Release, recorded, recordFact, releasedFact, releaseFact } from "./release-step.ts";
import { changelogAt, commitsIn, expectNoTag, expectVersion, notesAt, tipOf } from "./repository.ts";
import { releaseBranchOf, releaseTitleOf, tagOf } from "./version.ts";

/** Each costs a round of CI, and on a busy branch they would never end. */
const MOST_CATCH_UPS = 3;
const MOST_LOOKS = 10;

/**
 * What lands on the base meanwhile is released too. So it is merged into the release branch, where CI tests it, and
 * added to the changelog. Gives whether the branch has moved.
 */
async function catchUp(run: StepRun, { version, base }: Release, pull: ReleasePull): Promise<boolean> {
  const { checkout, journal, at } = run;
  const [head, tip] = [pull.head.sha, await tipOf(run, base)];
  if (await checkout.mirror.isAncestor(tip, head)) return false;
  const earlier = Number(await checkout.mirror.run(["rev-list", "--count", "--merges", head, `^${tip}`]));
  if (earlier >= MOST_CATCH_UPS + journal.all("retried").length) return false;

  const store = await checkout.store();
  const { tree, isClean } = await store.mergeTree(head, tip);
  if (!isClean) {
    throw new KodyError("step", `#${pull.number} conflicts with what has landed on ${inlineCode(base)} since.`, {
      hint: "Settle the conflict there and write `@kody retry` here, or repeat the command with `--prefer ours`.",
    });
  }
  const merged = await commitTree(run, at, {
    tree,
    parents: [head, tip],
    message: `Merge ${base} into ${pull.head.ref}`,
  });
  const changelog = await changelogAt(store, tree);
  const text = extendSection(changelog.text, version, await commitsIn(store, tip, [head]));
  // A commit of its own, since a rebase drops what only a merge commit changed.
  const commit =
    text === changelog.text
      ? merged
      : await commitTree(run, at, {
          tree: await store.writeFiles(tree, { [changelog.path]: text }),
          parents: [merged],
          message: releaseTitleOf(version),
        });
  await run.beforeWrite();
  try {
    await store.push({ branch: releaseBranchOf(version), commit, expected: head });
  } catch (error) {
    if (!hasCode(error, "branch-moved")) throw error;
  }
  run.progress.notice(`${inlineCode(base)} moved on, so Kody brought the release pull request up to date.`);
  return true;
}

function ciFailure(ci: CiVerdict, pull: ReleasePull): KodyError {
  const where = `${shortSha(pull.head.sha)} of #${pull.number}`;
  if (ci.verdict === "timeout") {
    return new KodyError("step", `CI did not finish in time on ${where}. Still missing: ${listNames(ci.names)}.`, {
      hint: "`@kody retry` waits again.",
    });
  }
  return new KodyError("step", `CI failed on ${where}: ${listNames(ci.names)}. Nothing was merged or tagged.`, {
    hint: "Run the check again, or push a fix to that pull request or its base. Then write `@kody retry` here.",
  });
}

const verdictKey = (head: string) => `verdict ${head}`;

/** Gives the commit that the base branch got, or undefined if the pull request has changed and needs another look. */
async function tryToMerge(run: StepRun, release: Release, pull: ReleasePull): Promise<string | Halt | undefined> {
  const { number, head } = pull;
  if (pull.state === "closed") {
    const hint = "Reopen it and write `@kody retry` to go on, or write `@kody release --prefer ours` to start anew.";
    return new Halt({ stop: { status: "cancelled", reason: `#${number} was closed without being merged.`, hint } });
  }
  await expectVersion(run, head.sha, release.version);
  // A review can start CI again, days after the first wait's deadline.
  const timeoutMs = run.journal.memo({ ...run.at, key: verdictKey(head.sha) }) && WAIT_FOR_PERSON_MS;
  const ci = await awaitCi(run, { key: "release", sha: head.sha, baseBranch: release.base, timeoutMs });
  if (ci instanceof Halt) return ci;
  if (await catchUp(run, release, pull)) return undefined;
  if (ci.verdict === "failed" || ci.verdict === "timeout") throw ciFailure(ci, pull);
  await expectNoTag(run, release.version);

  await run.once(verdictKey(head.sha), z.string(), () =>
    ci.verdict === "passed"
      ? `CI passed on ${shortSha(head.sha)}: ${listNames(ci.names)}.`
      : `No CI ran on ${shortSha(head.sha)}.`,
  );
  const held = await awaitConsent(run, pull);
  if (held) return held;
  const result = await mergePull(run.api, { number, sha: head.sha, prefer: ["merge", "squash", "rebase"] });
  if (result.status === "merged") return result.commit;
  if (result.status === "head-moved") return undefined;
  if (result.needsReview) return awaitReview(run, pull, result.reason);
  throw new KodyError("step", `Kody cannot merge #${number}. ${result.reason}`, {
    hint: "See to that there, or merge it yourself. Then write `@kody retry` here.",
  });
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
      const pull = await getReleasePull(run.api, number);
      if (pull.base.ref !== base) {
        throw new KodyError(
          "step",
          `#${number} now goes to ${inlineCode(pull.base.ref)}, but ${tagOf(version)} is a release of ${inlineCode(base)}.`,
          {
            hint: "Change its base back, then write `@kody retry`.",
          },
        );
      }
      const commit = pull.mergedAs ?? (await tryToMerge(run, release, pull));
      if (commit instanceof Halt) return commit;
      if (!commit) continue;

      await expectVersion(run, commit, version);
      await run.checkout.mirror.ensure(pull.head.sha);
      const late = await commitsIn(run.checkout.mirror, commit, [pull.head.sha]);
      const notes = addToNotes(await notesAt(run, commit, version), late);
      const verdict = await run.once(
        verdictKey(pull.head.sha),
        z.string(),
        () => "Someone merged it before Kody had seen CI pass.",
      );
      return { released: { commit, notes }, record: recorded(run, verdict, `It was merged as ${commit}.`) };
    }
    throw new KodyError("github", `#${number} keeps changing while Kody tries to merge it.`, { retryable: true });
  },
});
