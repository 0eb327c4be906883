import { outcomeFact } from "../../runner/step.ts";
import type { End } from "../../store/run-record.ts";
import { bullets, sections } from "../../thread/wording/markdown.ts";
import { releaseWords } from "../../thread/wording/steps/release.ts";
import { actionType, defineStep } from "../step.ts";
import { deployUrlFact, notifyRelease, openDeployPr } from "./deploy.ts";
import { mergeReleasePr } from "./merge.ts";
import { findRelease, planRelease } from "./plan.ts";
import { openReleasePr, releasePullFact } from "./prepare.ts";
import { createGitHubRelease, publishRelease, releaseUrlFact, tagRelease, testRelease } from "./publish.ts";
import { recordFact, releasedFact, releaseFact } from "./release-step.ts";
import { tagOf } from "./version.ts";

const reportRelease = defineStep({
  name: "reportRelease",
  describe: "Sums up what the release steps made and checked, as the run's result.",
  needs: { release: releaseFact },
  uses: {
    releaseUrl: releaseUrlFact,
    deployPrUrl: deployUrlFact,
    released: releasedFact,
    pull: releasePullFact,
    record: recordFact,
  },
  gives: { outcome: outcomeFact },
  async run(run, { release, releaseUrl, deployPrUrl, released, pull, record = [] }) {
    const tag = tagOf(release);
    const isOnlyPrepared = !released;
    const deploy = deployPrUrl ? `${tag} is ready to deploy.` : `There is nothing to deploy for ${tag}.`;
    const headline = isOnlyPrepared ? `Prepared ${tag}.` : releaseUrl ? `Released ${tag}.` : deploy;
    const outcome: End = {
      status: "succeeded",
      type: actionType(run, "COMPLETED"),
      payload: { version: release.version, releasePrUrl: pull?.url, releaseUrl, deployPrUrl },
      phase: releaseUrl || deployPrUrl ? "shipped" : undefined,
      headline,
      comment: sections(`✅ **${headline}**`, bullets(record), isOnlyPrepared && releaseWords.publishNext),
    };
    return { outcome };
  },
});

export const releaseSteps = [
  ...[planRelease, openReleasePr, mergeReleasePr],
  ...[findRelease, testRelease, tagRelease, publishRelease, createGitHubRelease],
  ...[openDeployPr, notifyRelease, reportRelease],
];
