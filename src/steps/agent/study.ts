import { z } from "zod";
import { count } from "../../figures.ts";
import { fenced } from "../../github/safe-text.ts";
import { pullSchema } from "../../github/schemas.ts";
import { defineFact, fields } from "../../runner/step.ts";
import { createTrust } from "../../thread/discussion.ts";
import { bullets, sections } from "../../thread/wording/markdown.ts";
import { vettedState } from "../../work/context/outside.ts";
import { outsideTextFact } from "../../work/deliver.ts";
import { issueFact } from "../facts.ts";
import { startingPoint } from "../implement/branch.ts";
import { defineStep, type StepContext } from "../step.ts";
import { checkOutToRead, loadPull, targetPullFact } from "../target-pull.ts";

/** Steps for commands that read the code and change nothing. */

const FILES_LISTED = 100;
const PRIOR_ART = { pulls: 5, each: 8000, total: 30_000 };
const SCRATCH = "You may run commands, and nothing that you change is kept.";

const checkOutToStudy = defineStep({
  name: "checkOutToStudy",
  describe:
    "Checks out the pull request, else the task's branch, else the base, so that nothing can be pushed. Gives `checkoutBlock`.",
  traits: ["startsFromBase"],
  needs: { issue: issueFact },
  gives: { where: defineFact("checkoutBlock", z.string()), pr: targetPullFact, outsideText: outsideTextFact },
  async run(run, { issue }) {
    const { work } = run;
    const { subject } = issue;
    if (subject.type === "pr") {
      const pr = await loadPull(run);
      checkOutToRead(run, pr);
      const changes = await work.mirror.changes(pr.mergeBase, pr.head.sha);
      const files = changes.slice(0, FILES_LISTED).map(({ path, status }) => `${JSON.stringify(path)} (${status})`);
      const where = sections(
        `The pull request is checked out, and \`git diff ${pr.mergeBase} HEAD\` shows its change. ${SCRATCH}`,
        `It touches ${count(changes.length, "file")}${changes.length > files.length ? `, the first ${FILES_LISTED} being` : ""}:`,
        bullets(files),
      );
      return { where, pr, outsideText: pr.isOutside };
    }
    // This is the code that `implement` would start from.
    const { base, ...own } = await startingPoint(run, subject);
    work.checkout.open(
      own.tip ? { branch: own.name, commit: own.tip, base } : { branch: base.name, commit: base.tip, base },
    );
    const branch = own.tip ? `\`${own.name}\`, which has the earlier work on this issue` : `\`${base.name}\``;
    return { where: `You are on the branch ${branch}. ${SCRATCH}` };
  },
});

const blocksFact = defineFact(
  "earlierWork",
  z.record(z.string(), z.string()),
  fields("earlierResearchBlock", "earlierPlanBlock", "reproBlock"),
);

const loadEarlierWork = defineStep({
  name: "loadEarlierWork",
  describe:
    "Gives the task's artifacts under headings, as `earlierResearchBlock`, `earlierPlanBlock` and `reproBlock`.",
  gives: { blocks: blocksFact },
  async run(run) {
    const { research, plan, repro } = vettedState(await run.thread.task()).artifacts;
    const block = (heading: string, content = "") => content && `# ${heading}\n\n${content}`;
    return {
      blocks: {
        earlierResearchBlock: block("Earlier research", research?.content),
        earlierPlanBlock: block("The earlier plan", sections(plan?.denied, plan?.content)),
        reproBlock: block("The test that reproduces it", repro?.content),
      },
    };
  },
});

const loadPriorArt = defineStep({
  name: "loadPriorArt",
  describe: "Gives the pull requests that an artifact lists, with their diffs, as `priorArt`. Outsiders' are left out.",
  with: z.object({ artifactName: z.string().default("priorArt") }),
  gives: { priorArt: defineFact("priorArt", z.string()) },
  async run(run, _facts, { artifactName }) {
    const listed = (await run.thread.task()).state.artifacts[artifactName]?.content?.match(/\d{1,9}/g) ?? [];
    const numbers = [...new Set(listed.map(Number))].slice(0, PRIOR_ART.pulls);
    const room = Math.min(PRIOR_ART.each, Math.floor(PRIOR_ART.total / numbers.length));
    const shown = sections(...(await Promise.all(numbers.map((number) => describePull(run, number, room)))));
    return { priorArt: shown && `# Earlier pull requests on the same subject\n\n${shown}` };
  },
});

const filesSchema = z.array(z.object({ filename: z.string(), patch: z.string().optional() }));

async function describePull({ github }: StepContext, number: number, room: number): Promise<string | undefined> {
  const pull = await github.find(`pulls/${number}`, pullSchema);
  if (!pull) return undefined;
  const heading = `## #${number}, ${pull.merged_at ? "merged" : pull.state}`;
  // Whoever owns a fork can push to it, whoever opened the pull request.
  if (pull.head.repo?.id !== github.repo.id || !(await createTrust(github)(pull.user)))
    return `${heading}\n\n[from a fork, or by someone without write access; not shown]`;
  const files = await github.get(`pulls/${number}/files`, filesSchema, { per_page: FILES_LISTED });
  const diff = files.map(({ filename, patch = "" }) => `--- ${filename}\n${patch}`).join("\n");
  const cut = diff.length > room || files.length === FILES_LISTED;
  return sections(`${heading}: ${pull.title}`, fenced(diff.slice(0, room), "diff"), cut && "[the rest is left out]");
}

export const studySteps = [checkOutToStudy, loadEarlierWork, loadPriorArt];
