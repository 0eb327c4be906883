import { z } from "zod";
import { InvalidFile } from "../../config/jsonc.ts";
import { parseRepoConfig, repoConfigFile } from "../../config/repo-config.ts";
import { describeEnvironment } from "../../environment/describe.ts";
import { detectProject } from "../../environment/detect.ts";
import { hasCode } from "../../errors.ts";
import { branchTip } from "../../github/lookups.ts";
import { renderPost } from "../../github/posts.ts";
import { ensurePullRequest } from "../../github/pulls.ts";
import { defineFact, outcomeFact } from "../../runner/step.ts";
import { setupWords } from "../../thread/wording/steps/setup.ts";
import { replyFact } from "../../work/agent/session.ts";
import { resultOf, revisionAt, survey } from "../../work/baseline/observe.ts";
import { knownBaseline } from "../../work/baseline/overview.ts";
import { freeBranchName } from "../../work/branch.ts";
import { commitTree, deliver } from "../../work/deliver.ts";
import { describeForAgent } from "../../work/gates.ts";
import { gateResultSchema } from "../../workspace/types.ts";
import { readReply } from "../agent/agent.ts";
import { completed, defineStep, failed, type StepContext } from "../step.ts";
import { fromNothing, withProposal, works } from "./proposal.ts";

const REPAIR_ROUNDS = 3;
const BRANCH = "kody-setup";
const TITLE = "chore: tell Kody how to install and check this repository";

const proofSchema = z.object({
  config: z.string(),
  gates: z.array(gateResultSchema),
  /** For the agent: why the config does not work. */
  problem: z.string().optional(),
});

const provenFact = defineFact("provenEnvironment", proofSchema.extend({ summary: z.string() }));

const checkOutToSetUp = defineStep({
  name: "checkOutToSetUp",
  describe:
    "Checks out the default branch with nothing installed. Gives `environmentBlock`, which is what Kody detects.",
  traits: ["installsNothing"],
  gives: { detected: defineFact("environmentBlock", z.string()) },
  async run({ work, catalog: { commit, config } }) {
    await work.mirror.ensure(commit);
    work.checkout.openDefault();
    const project = await detectProject(work.mirror, { trustedCommit: commit, config, secrets: work.grants.secrets });
    const rows = describeEnvironment(project).slice(0, 60);
    const baseline = await knownBaseline({ attempt: work.attempt, mirror: work.mirror, project: async () => project });
    const lines = [
      ...rows.map(({ section, name, value }) => `- ${section}: ${name} ${value.slice(0, 400)}`),
      ...(baseline?.gates ?? []).map(({ name, result }) => `- Last result: ${name} ${result}`),
      ...(baseline?.broken ? [`- \`${baseline.broken.command}\` said: ${baseline.broken.said}`] : []),
    ];
    return { detected: lines.join("\n") || "Nothing." };
  },
});

/** Installs the default branch under the proposed config and runs its gates, with nothing of the agent's workspace. */
async function prove(
  { work, catalog }: StepContext,
  reply: Record<string, unknown>,
): Promise<z.infer<typeof proofSchema>> {
  const { commit } = catalog;
  const text = withProposal(await work.mirror.readFile(commit, repoConfigFile), reply);
  const refused = (problem: string) => ({ config: text, gates: [], problem });
  try {
    const { config } = parseRepoConfig(text);
    const project = await detectProject(work.mirror, { trustedCommit: commit, config, secrets: work.grants.secrets });
    if (project.gates.every(({ kind }) => kind === "prepare"))
      return refused("There is no gate, so nothing would be checked.");
    const bare = fromNothing(project);
    const clones = await work.openApart(bare);
    const revision = await revisionAt(work.mirror, commit);
    // Only a listing run tells a few failing tests from a suite that cannot run.
    const results = await survey(clones, revision, bare.gates).finally(() => clones.close());
    const gates = results.map(resultOf);
    work.attempt.progress.current.gates = gates;
    const broken = results.filter((result) => !works(result) || (!result.passed && results.length < bare.gates.length));
    return { config: text, gates, ...(broken.length > 0 && { problem: describeForAgent(broken) }) };
  } catch (error) {
    if (error instanceof InvalidFile || hasCode(error, "setup")) return refused((error as Error).message);
    throw error;
  }
}

const proveEnvironment = defineStep({
  name: "proveEnvironment",
  describe: "Tries the agent's environment from nothing in a fresh sandbox, with up to three rounds of repair.",
  label: "Prove the environment",
  needs: { first: replyFact },
  gives: { proven: provenFact, outcome: outcomeFact },
  async run(run, { first }) {
    const { durable, agent } = run;
    for (let round = 0, reply = first; ; round++) {
      const { summary } = readReply(run, reply).result;
      const proof = await durable.once(`proof ${round}`, proofSchema, () => prove(run, reply));
      if (!proof.problem) return { proven: { ...proof, summary } };
      if (round === REPAIR_ROUNDS) throw failed(run, setupWords.notProven, setupWords.lastTry(proof));
      const text = `That does not work in a fresh sandbox, which has nothing that you installed by hand.\n\n${proof.problem}\n\nSubmit again, with every key.`;
      const name = `repair ${round}`;
      reply = await durable.once(name, replyFact.schema, () =>
        agent.converse(durable, { key: durable.key(name), text }),
      );
    }
  },
});

const openSetupPr = defineStep({
  name: "openSetupPr",
  describe: "Opens a pull request that changes nothing but `kody.config.json`, to the environment that was proved.",
  label: "Open the pull request",
  needs: { proven: provenFact },
  gives: { outcome: outcomeFact },
  async run(run, { proven }) {
    const { work, durable, github, catalog, request, thread } = run;
    const existing = withProposal(await work.mirror.readFile(catalog.commit, repoConfigFile), {});
    if (proven.config === existing)
      return { outcome: completed(run, setupWords.worksAlready, { comment: setupWords.unchanged(proven) }) };

    const name = `${run.config.git.branchPrefix ?? ""}${BRANCH}`;
    const branch = await durable.once("branch", z.string(), async () =>
      (await branchTip(github, name)) ? freeBranchName(github, name) : name,
    );
    const tree = await (await work.store()).writeFiles(catalog.commit, { [repoConfigFile]: proven.config });
    const commit = await commitTree(work, durable, { tree, parents: [catalog.commit], message: TITLE });
    const takeIn = () => Promise.reject(setupWords.branchTaken(branch));
    await deliver(work, durable, { branch, tip: null, propose: async () => commit, takeIn });

    const hasSecrets = Object.keys(work.grants.secrets).length > 0;
    const text = setupWords.pullBody({ ...proven, commit: catalog.commit, by: request.by, hasSecrets });
    const body = renderPost(github, { text, runLink: thread.runLink });
    const base = request.repo.defaultBranch;
    const { html_url: prUrl } = await ensurePullRequest(github, {
      head: branch,
      base,
      title: TITLE,
      body,
      draft: false,
    });
    const headline = setupWords.opened(prUrl);
    return { outcome: completed(run, headline, { payload: { prUrl }, comment: `✅ ${headline}` }) };
  },
});

export const setupSteps = [checkOutToSetUp, proveEnvironment, openSetupPr];
