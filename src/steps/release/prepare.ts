import { z } from "zod";
import { KodyError } from "../../errors.ts";
import { branchTip } from "../../github/lookups.ts";
import { renderPost } from "../../github/posts.ts";
import { ensurePullRequest } from "../../github/pulls.ts";
import type { Pull } from "../../github/schemas.ts";
import { defineFact } from "../../runner/fact.ts";
import type { StepRun } from "../../runner/step.ts";
import { commitTree } from "../../work/deliver.ts";
import { shortSha } from "../names.ts";
import { withChangelog, withTrackingLine } from "./markers.ts";
import { draftFact, draftFiles } from "./plan.ts";
import { lookForPull, markIssue, NOTES_LIMIT } from "./pulls.ts";
import { defineReleaseStep, type Release, recorded, recordFact, releaseFact } from "./release-step.ts";
import { expectVersion, notesAt, tipOf } from "./repository.ts";
import { releaseBranchOf, releaseTitleOf } from "./version.ts";

export const releasePullFact = defineFact("releasePull", z.object({ number: z.number(), url: z.string() }), {
  releasePrUrl: ({ url }) => url,
});

/** A commit that a person amended or rebased keeps its author, so its committer counts too. */
async function expectOnlyKodysCommits(run: StepRun, { version, base }: Release, tip: string): Promise<void> {
  const [{ email }, baseTip] = await Promise.all([run.api.commitAuthor(), tipOf(run, base)]);
  const log = await run.checkout.mirror.run(["log", "--format=%H %ae %ce", tip, `^${baseTip}`]);
  const theirs = log.split("\n").find((row) => row && row.slice(41) !== `${email} ${email}`);
  if (!theirs) return;
  const message = `The branch \`${releaseBranchOf(version)}\` holds ${shortSha(theirs)}, which is not Kody's, so Kody does not delete it.`;
  throw new KodyError("input", message, {
    hint: "Repeat the command with `--prefer theirs` to release the branch as it is, or delete it yourself and write `@kody retry`.",
  });
}

/** Gets Kody's commit onto the release branch, unless the branch exists and is to be kept. Then it gives its tip. */
async function settleBranch(run: StepRun, release: Release, commit: string, open: Pull | undefined) {
  const { api, checkout, args } = run;
  const branch = releaseBranchOf(release.version);
  const [store, tip] = await Promise.all([checkout.store(), branchTip(api, branch)]);
  if (tip) {
    await checkout.mirror.ensure(tip);
    if (await store.isAncestor(commit, tip)) return undefined;
    if (args.prefer === "theirs") return tip;
    if (args.prefer !== "ours") {
      throw new KodyError("input", `The branch \`${branch}\` already exists${open ? `, with #${open.number}` : ""}.`, {
        hint: "Repeat the command with `--prefer theirs` to release it as it is, or with `--prefer ours` to make it anew.",
      });
    }
    await expectOnlyKodysCommits(run, release, tip);
    await run.beforeWrite();
    await store.deleteBranch({ branch, expected: tip });
  }
  // GitHub closes it when its branch goes, but not at once.
  if (open) await api.send("PATCH", `pulls/${open.number}`, { state: "closed" });
  await run.beforeWrite();
  await store.push({ branch, commit, expected: null });
  return undefined;
}

async function openPull(run: StepRun, release: Release, draft: z.infer<typeof draftFact.schema>): Promise<Pull> {
  const { api, checkout, request, runLink } = run;
  const { version, base } = release;
  const [head, title] = [releaseBranchOf(version), releaseTitleOf(version)];
  const { mine, open } = await lookForPull(run, { head, base });
  if (mine) return mine;

  await checkout.mirror.ensure(draft.from);
  const [store, { files, notes }] = await Promise.all([checkout.store(), draftFiles(run, version, draft)]);
  const tree = await store.writeFiles(draft.from, files);
  // Without the run's id, two runs in one second would make the same commit, and each take the branch for its own.
  const message = `${title}\n\nKody-Run: ${run.id}`;
  const commit = await commitTree(run, run.at, { tree, parents: [draft.from], message });
  const kept = await settleBranch(run, release, commit, open);
  if (kept) await expectVersion(run, kept, version);
  if (kept && open) return open;

  const text = renderPost(api, { text: kept ? await notesAt(run, kept, version) : notes, runLink }, NOTES_LIMIT);
  const body = withTrackingLine(withChangelog(`This sets the version to ${version}.`, text), request.task);
  return ensurePullRequest(api, { head, base, title, body, draft: false });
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
    return { pull: { number, url }, record: recorded(run, `The release pull request is ${url}.`) };
  },
});
