import { z } from "zod";
import { branchTip } from "../../github/lookups.ts";
import { pullsBetween, taggedCommit } from "../../github/releases.ts";
import { inlineCode } from "../../github/safe-text.ts";
import { defineFact, outcomeFact } from "../../runner/step.ts";
import type { End } from "../../store/run-record.ts";
import { bullets, sections, shortSha } from "../../thread/wording/markdown.ts";
import { releaseWords } from "../../thread/wording/release.ts";
import { actionType, baseName, type StepContext } from "../step.ts";
import { addSection, findNotes } from "./changelog.ts";
import { deployBranch } from "./deploy.ts";
import { markedReleasePull } from "./pulls.ts";
import { defineReleaseStep, isDryRun, type Release, releasedFact, releaseFact } from "./release-step.ts";
import {
  changelogAt,
  commitsToRelease,
  expectNoTag,
  expectVersion,
  filesAt,
  notesAt,
  tipOf,
  versionAt,
} from "./repository.ts";
import { bumps, nextVersion, releaseBranchOf, tagOf } from "./version.ts";
import { writeVersion } from "./version-files.ts";

/** The two ways in: a new version, or the one that the base branch has. Neither changes anything. */

const draftSchema = z.object({ from: z.string(), date: z.string() });

/** With the version, all that the release commit is made from. */
export const draftFact = defineFact("releaseDraft", draftSchema);

export async function draftFiles(run: StepContext, version: string, { from, date }: z.infer<typeof draftSchema>) {
  const { mirror } = run.work;
  const [versions, changelog, commits] = await Promise.all([
    filesAt(mirror, from).then((files) => writeVersion(files, run.config.release.versionFiles, version)),
    changelogAt(mirror, from),
    commitsToRelease(run, from, version),
  ]);
  const text = addSection(changelog.text, { version, date, commits });
  return { files: { ...versions, [changelog.path]: text }, notes: findNotes(text, version) ?? "" };
}

function dryRun(run: StepContext, version: string, would: string, details: (string | undefined)[], notes: string) {
  const headline = releaseWords.dryRun(would);
  const outcome: End = {
    status: "succeeded",
    type: actionType(run, "COMPLETED"),
    payload: { version, dryRun: true },
    headline,
    comment: sections(`ℹ️ ${headline}`, bullets(details), `## ${tagOf(version)}`, notes, releaseWords.repeatForReal),
  };
  return { outcome, last: true } as const;
}

/** Found now, a missing branch costs nothing. Found last, it would follow a publish. */
async function expectDeployBranch(run: StepContext): Promise<void> {
  const branch = deployBranch(run);
  if (branch) await tipOf(run, branch, "release.releaseBranch");
}

/** A new release on top of one that lacks only its tag would skip a version. */
async function expectNothingHalfDone(run: StepContext, base: string, tip: string, current: string): Promise<void> {
  const pull = await markedReleasePull(run, base);
  if (pull?.mergedAs !== tip || (await taggedCommit(run.github, tagOf(current)))) return;
  throw releaseWords.halfDone(tagOf(current), pull.number);
}

export const planRelease = defineReleaseStep({
  name: "planRelease",
  describe:
    "Works out the next version from the `bump` argument. With `dry-run`, shows its changelog and ends the run.",
  label: "Work out the version",
  gives: { release: releaseFact, draft: draftFact, outcome: outcomeFact },
  async run(run) {
    const base = baseName(run);
    const from = await tipOf(run, base);
    const current = await versionAt(run, from);
    const version = nextVersion(current, bumps.find((bump) => bump === run.args.bump) ?? "patch");
    await Promise.all([
      expectNoTag(run, version),
      expectDeployBranch(run),
      expectNothingHalfDone(run, base, from, current),
    ]);
    const draft = { from, date: new Date().toISOString().slice(0, 10) };
    if (!isDryRun(run)) return { release: { version, base }, draft };

    const branch = releaseBranchOf(version);
    const [{ files, notes }, taken] = await Promise.all([
      draftFiles(run, version, draft),
      branchTip(run.github, branch),
    ]);
    const details = [
      `It would change ${Object.keys(files).map(inlineCode).join(", ")}.`,
      taken && releaseWords.branchTaken(branch),
    ];
    return dryRun(run, version, `go from ${current} to ${version} on ${inlineCode(base)}`, details, notes);
  },
});

/** The merge of the version's release pull request. A version that was set by hand is where its tag is, else at the tip. */
async function releasedCommit(run: StepContext, { version, base }: Release, tip: string): Promise<string> {
  const [pulls, tagged] = await Promise.all([
    pullsBetween(run.github, { head: releaseBranchOf(version), base }),
    taggedCommit(run.github, tagOf(version)),
  ]);
  const commit = pulls.find(({ mergedAs }) => mergedAs)?.mergedAs ?? tagged ?? tip;
  if (tagged && tagged !== commit) throw releaseWords.tagIsTaken(tagOf(version), tagged);
  await expectVersion(run, commit, version);
  return commit;
}

export const findRelease = defineReleaseStep({
  name: "findRelease",
  describe: "Takes the version that the base branch has, and its commit. With `dry-run`, shows them and ends the run.",
  label: "Find the release",
  with: z.object({ to: z.enum(["publish", "deploy"]).default("publish") }),
  gives: { release: releaseFact, released: releasedFact, outcome: outcomeFact },
  async run(run, _facts, { to }) {
    const base = baseName(run);
    const pull = await markedReleasePull(run, base);
    if (pull?.state === "open") {
      throw releaseWords.notMerged(pull.number);
    }
    const tip = await tipOf(run, base);
    const release = { version: await versionAt(run, tip), base };
    const commit = await releasedCommit(run, release, tip);
    const notes = await notesAt(run, commit, release.version);
    if (!isDryRun(run)) return { release, released: { commit, notes } };
    return dryRun(
      run,
      release.version,
      `${to} ${tagOf(release.version)}, which is commit ${shortSha(commit)}`,
      [],
      notes,
    );
  },
});
