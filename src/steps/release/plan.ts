import { z } from "zod";
import { branchTip } from "../../github/lookups.ts";
import { listTags, pullsBetween, taggedCommit } from "../../github/releases.ts";
import { inlineCode } from "../../github/safe-text.ts";
import { defineFact, outcomeFact } from "../../runner/step.ts";
import type { End } from "../../store/run-record.ts";
import { bullets, sections, shortSha } from "../../thread/wording/markdown.ts";
import { releaseWords } from "../../thread/wording/steps/release.ts";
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
import { bumps, nextVersion, releaseBranchOf, tagOf, tagPrefixOf } from "./version.ts";
import { writeVersion } from "./version-files.ts";

/** The two ways in: a new version, or the one that the base branch has. Neither changes anything. */

const draftSchema = z.object({ from: z.string(), date: z.string() });

/** With the version, all that the release commit is made from. */
export const draftFact = defineFact("releaseDraft", draftSchema);

export async function draftFiles(run: StepContext, release: Release, { from, date }: z.infer<typeof draftSchema>) {
  const { version } = release;
  const { mirror } = run.work;
  const [versions, changelog, commits] = await Promise.all([
    filesAt(mirror, from).then((files) => writeVersion(files, run.config.release.versionFiles, version)),
    changelogAt(mirror, from),
    commitsToRelease(run, from, release),
  ]);
  const text = addSection(changelog.text, { ...release, date, commits });
  return { files: { ...versions, [changelog.path]: text }, notes: findNotes(text, version) ?? "" };
}

/** The version that the base branch has at this commit, as the repository would tag it. */
async function releaseAt(run: StepContext, base: string, commit: string): Promise<Release> {
  const [version, tags] = await Promise.all([versionAt(run, commit), listTags(run.github)]);
  return { version, base, tagPrefix: tagPrefixOf(tags, version) };
}

function dryRun(run: StepContext, release: Release, would: string, details: (string | undefined)[], notes: string) {
  const headline = releaseWords.dryRun(would);
  const outcome: End = {
    status: "succeeded",
    type: actionType(run, "COMPLETED"),
    payload: { version: release.version, dryRun: true },
    headline,
    comment: sections(`ℹ️ ${headline}`, bullets(details), `## ${tagOf(release)}`, notes, releaseWords.repeatForReal),
  };
  return { outcome, last: true } as const;
}

/** Found now, a missing branch costs nothing. Found last, it would follow a publish. */
async function expectDeployBranch(run: StepContext): Promise<void> {
  const branch = deployBranch(run);
  if (branch) await tipOf(run, branch, "release.releaseBranch");
}

/** A new release on top of one that lacks only its tag would skip a version. */
async function expectNothingHalfDone(run: StepContext, current: Release, tip: string): Promise<void> {
  const pull = await markedReleasePull(run, current.base);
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
    const current = await releaseAt(run, base, from);
    const version = nextVersion(current.version, bumps.find((bump) => bump === run.args.bump) ?? "patch");
    const release = { ...current, version };
    await Promise.all([expectNoTag(run, release), expectDeployBranch(run), expectNothingHalfDone(run, current, from)]);
    const draft = { from, date: new Date().toISOString().slice(0, 10) };
    if (!isDryRun(run)) return { release, draft };

    const branch = releaseBranchOf(version);
    const [{ files, notes }, taken] = await Promise.all([
      draftFiles(run, release, draft),
      branchTip(run.github, branch),
    ]);
    const details = [
      `It would change ${Object.keys(files).map(inlineCode).join(", ")}.`,
      taken && releaseWords.branchTaken(branch),
    ];
    return dryRun(run, release, `go from ${current.version} to ${version} on ${inlineCode(base)}`, details, notes);
  },
});

/** The merge of the version's release pull request. A version that was set by hand is where its tag is, else at the tip. */
async function releasedCommit(run: StepContext, release: Release, tip: string): Promise<string> {
  const { version, base } = release;
  const [pulls, tagged] = await Promise.all([
    pullsBetween(run.github, { head: releaseBranchOf(version), base }),
    taggedCommit(run.github, tagOf(release)),
  ]);
  const commit = pulls.find(({ mergedAs }) => mergedAs)?.mergedAs ?? tagged ?? tip;
  if (tagged && tagged !== commit) throw releaseWords.tagIsTaken(tagOf(release), tagged);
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
    const release = await releaseAt(run, base, tip);
    const commit = await releasedCommit(run, release, tip);
    const notes = await notesAt(run, commit, release);
    if (!isDryRun(run)) return { release, released: { commit, notes } };
    return dryRun(run, release, `${to} ${tagOf(release)}, which is commit ${shortSha(commit)}`, [], notes);
  },
});
