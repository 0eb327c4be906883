import { z } from "zod";
import { labelSchema } from "../../github/labels.ts";
import { defineFact } from "../../runner/step.ts";
import { type TaskState, taskStateSchema } from "../../thread/task-state.ts";
import { commandWords } from "../../thread/wording/commands.ts";
import { bullets } from "../../thread/wording/markdown.ts";
import { readHouseRules } from "../../work/agent/house-rules.ts";
import { outsideTextFact } from "../../work/deliver.ts";
import { issueFact } from "../facts.ts";
import { defineStep, type StepContext } from "../step.ts";

const EARLIER_SUMMARY_LIMIT = 1500;

export function targetNumber({ args, request }: StepContext): number {
  const number = Number(args.issue ?? args.pr ?? request.task);
  if (number > 0) return number;
  throw commandWords.needsIssue();
}

export const loadIssueContext = defineStep({
  name: "loadIssueContext",
  describe: "Loads the issue or pull request with its trusted comments, as the `issue.*` tokens.",
  gives: { issue: issueFact, outsideText: outsideTextFact },
  async run(run) {
    const issue = await run.thread.read(targetNumber(run));
    return { issue, outsideText: !issue.trusted };
  },
});

export const loadConventions = defineStep({
  name: "loadConventions",
  describe: "Loads the default branch's rules for agents, such as `AGENTS.md`, as `conventionsBlock`.",
  gives: { conventions: defineFact("conventionsBlock", z.string()) },
  run: async ({ work, catalog }) => ({ conventions: (await readHouseRules(work.mirror, catalog.commit)).block }),
});

export const loadCoverageRules = defineStep({
  name: "loadCoverageRules",
  describe: "Gives the config's `testRequirements` as `coverageBlock`.",
  gives: { coverage: defineFact("coverageBlock", z.string()) },
  async run({ config }) {
    const rules = config.testRequirements.map(({ pattern, requireSibling }) => `${pattern}: ${requireSibling}`);
    return {
      coverage:
        rules.length > 0 ? `Each new file that matches a pattern needs a new test beside it:\n${bullets(rules)}` : "",
    };
  },
});

export const taskStateFact = defineFact("taskState", taskStateSchema, {
  taskState: (state) => state,
  historyBlock: describeHistory,
  planBlock: describePlan,
  artifacts: ({ artifacts }) =>
    Object.fromEntries(Object.entries(artifacts).map(([name, { content }]) => [name, content])),
});

export const loadTaskState = defineStep({
  name: "loadTaskState",
  describe: "Loads what earlier commands did, as `taskState`, `historyBlock`, `planBlock` and `artifacts.*`.",
  gives: { taskState: taskStateFact },
  run: async (run) => ({ taskState: (await run.thread.task()).state }),
});

function describePlan({ artifacts: { plan } }: TaskState): string {
  if (!plan?.content || plan.denied) return "";
  return `# The plan\n\nFollow it, and report any departure.\n\n${plan.content}`;
}

function describeHistory({ executables }: TaskState): string {
  const actions = Object.entries(executables)
    .flatMap(([command, { lastAction }]) => (lastAction ? [{ command, ...lastAction }] : []))
    .sort((a, b) => a.timestamp.localeCompare(b.timestamp));
  const lines = actions.map(({ command, type, payload }) => {
    const said = [payload.reason, payload.summary].filter((text) => typeof text === "string").join(" ");
    return `${command} (${type}): ${said.slice(0, EARLIER_SUMMARY_LIMIT).replace(/\s+/g, " ")}`;
  });
  return lines.length > 0 ? `# What Kody did earlier on this task\n\n${bullets(lines)}` : "";
}

export const setLifecycleLabel = defineStep({
  name: "setLifecycleLabel",
  describe: "Labels the task while the run works. At its end a `kody:` label becomes `kody:done` or `kody:failed`.",
  traits: ["showsNoAnswer"],
  afterFailure: (_facts, _options, isAsked) => isAsked,
  with: z.object({
    label: labelSchema.shape.name,
    color: labelSchema.shape.color,
    description: labelSchema.shape.description,
  }),
  async run({ thread }, _facts, { label, ...look }) {
    thread.progress.label({ name: label, ...look });
    return undefined;
  },
});
