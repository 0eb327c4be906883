import { z } from "zod";
import { KodyError } from "../../errors.ts";
import { renderPost } from "../../github/posts.ts";
import { ensureGitHubRelease, ensureTag, findGitHubRelease, taggedCommit } from "../../github/releases.ts";
import { defineFact } from "../../runner/fact.ts";
import { Halt } from "../../runner/halt.ts";
import { runUnrepeatable } from "../../runner/unrepeatable.ts";
import { retention } from "../../store/keys.ts";
import { shortSha } from "../names.ts";
import { runReleaseCommand, withSecrets } from "./commands.ts";
import { defineReleaseStep, recorded, recordFact, releasedFact, releaseFact } from "./release-step.ts";
import { tagIsTaken } from "./repository.ts";
import { isPrerelease, tagOf } from "./version.ts";

/** GitHub's limit for the notes of a release. */
const RELEASE_BODY_LIMIT = 125_000;

const needs = { release: releaseFact, released: releasedFact };

export const testRelease = defineReleaseStep({
  name: "testRelease",
  describe: "Runs `release.e2eCommand` on the commit to be tagged, without secrets.",
  label: "Run the end-to-end tests",
  needs,
  gives: { record: recordFact },
  async run(run, { release: { version }, released: { commit } }) {
    if (!run.config.release.e2eCommand) return undefined;
    await run.checkout.mirror.ensure(commit);
    const failure = await (await run.checkout.sandboxes()).withView({ commit, trusted: false }, (sandbox) =>
      runReleaseCommand(run, sandbox, "e2eCommand", { VERSION: version }),
    );
    if (!failure) return { record: recorded(run, `\`release.e2eCommand\` passed on ${shortSha(commit)}.`) };
    throw new KodyError("step", failure, {
      hint: "Kody has not tagged or published it. `@kody retry` tests the same commit again. After a fix, `@kody release` makes the next version.",
    });
  },
});

export const tagRelease = defineReleaseStep({
  name: "tagRelease",
  describe: "Puts the annotated tag `vX.Y.Z` on the commit that was merged. It never moves a tag.",
  label: "Tag the merged commit",
  needs,
  gives: { record: recordFact },
  async run(run, { release: { version }, released: { commit } }) {
    const tagged = await ensureTag(run.api, tagOf(version), commit);
    if (tagged !== commit) throw tagIsTaken(version, tagged);
    return { record: recorded(run, `The tag \`${tagOf(version)}\` is on ${shortSha(commit)}.`) };
  },
});

/** By repository and commit. It stops a later command from publishing what has no GitHub release to show for it yet. */
const publishedKind = { name: "published", schema: z.object({ format: z.literal(1) }), keptMs: retention.task };

export const publishRelease = defineReleaseStep({
  name: "publishRelease",
  describe: "Runs `release.publishCommand` on the released commit, with the operator's secrets, once.",
  label: "Publish",
  needs,
  gives: { record: recordFact },
  async run(run, { release: { version, base }, released: { commit } }) {
    const { api, config, services } = run;
    if (!config.release.publishCommand) return undefined;
    const [published, id] = [services.store.records(publishedKind), `${api.repo.id} ${commit}`];
    const wasPublished = await run.once("published before", z.boolean(), async () => {
      const existing = await findGitHubRelease(api, tagOf(version));
      return (await published.get(id)) !== undefined || (existing !== undefined && (await api.isKody(existing.author)));
    });
    if (wasPublished)
      return {
        record: recorded(run, "Kody has published this version before, so `release.publishCommand` did not run again."),
      };

    const result = await withSecrets(run, { commit, base }, (sandbox) => {
      const publish = async () => {
        const failure = await runReleaseCommand(run, sandbox, "publishCommand", { VERSION: version });
        if (!failure) return "`release.publishCommand` succeeded.";
        const hint =
          "Kody has made no GitHub release and no deploy pull request. Check what the command did before it ended. `@kody retry` runs it again; if you have published by hand, write `@kody signal done` first. After a change to the config, write `@kody release-publish` instead.";
        return new Halt({ stop: { reason: failure, hint } });
      };
      return runUnrepeatable(run, "publish", "`release.publishCommand`", publish, "A person confirmed the publish.");
    });
    if (result instanceof Halt) return result;
    await published.set(id, { format: 1 });
    return { record: recorded(run, result) };
  },
});

export const releaseUrlFact = defineFact("releaseUrl", z.string());

export const createGitHubRelease = defineReleaseStep({
  name: "createGitHubRelease",
  describe: "Creates the tag's GitHub release, with the version's changelog section as its notes.",
  label: "Create the GitHub release",
  needs,
  gives: { url: releaseUrlFact, record: recordFact },
  async run(run, { release: { version }, released: { commit, notes } }) {
    const { api, config, runLink } = run;
    // GitHub would attach the release to the tag wherever it is.
    const tagged = await taggedCommit(api, tagOf(version));
    if (tagged && tagged !== commit) throw tagIsTaken(version, tagged);
    const { html_url: url, draft } = await ensureGitHubRelease(api, {
      tag: tagOf(version),
      commit,
      body: renderPost(api, { text: notes, runLink }, RELEASE_BODY_LIMIT),
      draft: config.release.draftRelease,
      prerelease: isPrerelease(version),
    });
    return { url, record: recorded(run, `The GitHub release is ${draft ? "a draft, at " : ""}${url}.`) };
  },
});
