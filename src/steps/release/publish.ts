import { z } from "zod";
import { renderPost } from "../../github/posts.ts";
import { ensureGitHubRelease, ensureTag, findGitHubRelease, taggedCommit } from "../../github/releases.ts";
import { defineFact } from "../../runner/step.ts";
import { retention } from "../../store/keys.ts";
import { releaseWords } from "../../thread/wording/steps/release.ts";
import { runReleaseCommand, withSecrets } from "./commands.ts";
import { defineReleaseStep, recordFact, releasedFact, releaseFact } from "./release-step.ts";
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
    await run.work.mirror.ensure(commit);
    const failure = await (await run.work.clones()).withClone({ commit, trusted: false }, (sandbox) =>
      runReleaseCommand(run, sandbox, "e2eCommand", { VERSION: version }),
    );
    if (!failure) return { record: [releaseWords.e2ePassed(commit)] };
    throw releaseWords.e2eFailed(failure);
  },
});

export const tagRelease = defineReleaseStep({
  name: "tagRelease",
  describe: "Puts an annotated tag, named like the last one, on the commit that was merged. It never moves a tag.",
  label: "Tag the merged commit",
  needs,
  gives: { record: recordFact },
  async run(run, { release, released: { commit } }) {
    const tagged = await ensureTag(run.github, tagOf(release), commit);
    if (tagged !== commit) throw releaseWords.tagIsTaken(tagOf(release), tagged);
    return { record: [releaseWords.tagged(tagOf(release), commit)] };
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
  async run(run, { release, released: { commit } }) {
    const { version, base } = release;
    const { github, config, services } = run;
    if (!config.release.publishCommand) return undefined;
    const [published, id] = [services.store.records(publishedKind), `${github.repo.id} ${commit}`];
    const wasPublished = await run.durable.once("published before", z.boolean(), async () => {
      const existing = await findGitHubRelease(github, tagOf(release));
      return (
        (await published.get(id)) !== undefined || (existing !== undefined && (await github.isKody(existing.author)))
      );
    });
    if (wasPublished)
      return {
        record: [releaseWords.publishedBefore],
      };

    const result = await withSecrets(run, { commit, base }, (sandbox) => {
      const publish = async () => {
        const failure = await runReleaseCommand(run, sandbox, "publishCommand", { VERSION: version });
        if (!failure) return "`release.publishCommand` succeeded.";
        throw releaseWords.publishFailed(failure);
      };
      return run.durable.atMostOnce("publish", "`release.publishCommand`", publish, releaseWords.publishConfirmed);
    });
    await published.set(id, { format: 1 });
    return { record: [result] };
  },
});

export const releaseUrlFact = defineFact("releaseUrl", z.string());

export const createGitHubRelease = defineReleaseStep({
  name: "createGitHubRelease",
  describe: "Creates the tag's GitHub release, with the version's changelog section as its notes.",
  label: "Create the GitHub release",
  needs,
  gives: { url: releaseUrlFact, record: recordFact },
  async run(run, { release, released: { commit, notes } }) {
    const { github, config, thread } = run;
    // GitHub would attach the release to the tag wherever it is.
    const tagged = await taggedCommit(github, tagOf(release));
    if (tagged && tagged !== commit) throw releaseWords.tagIsTaken(tagOf(release), tagged);
    const { html_url: url, draft } = await ensureGitHubRelease(github, {
      tag: tagOf(release),
      commit,
      body: renderPost(github, { text: notes, runLink: thread.runLink }, RELEASE_BODY_LIMIT),
      draft: config.release.draftRelease,
      prerelease: isPrerelease(release.version),
    });
    return { url, record: [releaseWords.released(draft, url)] };
  },
});
