import { bullets, sections } from "../../markdown.ts";
import { defineStep } from "../../runner/step.ts";
import type { End } from "../../store/run-record.ts";
import { actionType } from "../agent/agent.ts";
import { outcomeFact } from "../facts.ts";
import { deployUrlFact, notifyRelease, openDeployPr } from "./deploy.ts";
import { mergeReleasePr } from "./merge.ts";
import { findRelease, planRelease } from "./plan.ts";
import { openReleasePr, releasePullFact } from "./prepare.ts";
import { createGitHubRelease, publishRelease, releaseUrlFact, tagRelease, testRelease } from "./publish.ts";
import { recorded, releasedFact, releaseFact } from "./release-step.ts";
import { tagOf } from "./version.ts";

const reportRelease = defineStep({
  name: "reportRelease",
  describe: "Sums up what the release steps made and checked, as the run's result.",
  needs: { release: releaseFact },
  gives: { outcome: outcomeFact },
  async run(run, { release: { version } }) {
    const [releaseUrl, deployPrUrl] = [run.find(releaseUrlFact), run.find(deployUrlFact)];
    const tag = tagOf(version);
    const isOnlyPrepared = !run.find(releasedFact);
    const deploy = deployPrUrl ? `${tag} is ready to deploy.` : `There is nothing to deploy for ${tag}.`;
    const headline = isOnlyPrepared ? `Prepared ${tag}.` : releaseUrl ? `Released ${tag}.` : deploy;
    const outcome: End = {
      status: "succeeded",
      type: actionType(run, "COMPLETED"),
      payload: { version, releasePrUrl: run.find(releasePullFact)?.url, releaseUrl, deployPrUrl },
      phase: releaseUrl || deployPrUrl ? "shipped" : undefined,
      headline,
      comment: sections(
        `✅ **${headline}**`,
        bullets(recorded(run)),
        isOnlyPrepared && "Merge it, then write `@kody release-publish` here.",
      ),
    };
    return { outcome };
  },
});

export const releaseSteps = [
  ...[planRelease, openReleasePr, mergeReleasePr],
  ...[findRelease, testRelease, tagRelease, publishRelease, createGitHubRelease],
  ...[openDeployPr, notifyRelease, reportRelease],
];
