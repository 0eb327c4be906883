import { z } from "zod";
import { toFailure } from "../../errors.ts";
import { labelSchema } from "../../github/labels.ts";
import { defineFact } from "../../runner/step.ts";
import { shownParts } from "../../thread/discussion.ts";
import { type TaskState, taskStateSchema } from "../../thread/task-state.ts";
import { commandWords } from "../../thread/wording/commands.ts";
import { bullets, sections } from "../../thread/wording/markdown.ts";
import { readHouseRules } from "../../work/agent/house-rules.ts";
import { vettedState } from "../../work/context/outside.ts";
import { artifactsShownBy } from "../../work/context/read.ts";
import { outsideTextFact } from "../../work/deliver.ts";
import { issueFact } from "../facts.ts";
import { defineStep, type StepContext } from "../step.ts";
import { targetPullFact } from "../target-pull.ts";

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
  historyBlock: ({ executables }) => describeHistory(executables),
  planBlock: describePlan,
  artifacts: ({ artifacts }) =>
    Object.fromEntries(Object.entries(artifacts).map(([name, { content }]) => [name, content])),
});

export const loadTaskState = defineStep({
  name: "loadTaskState",
  describe: "Loads what earlier commands did, as `taskState`, `historyBlock`, `planBlock` and `artifacts.*`.",
  gives: { taskState: taskStateFact, history: defineFact("historyBlock", z.string()) },
  async run(run) {
    const state = vettedState(await run.thread.task());
    // An artifact that the prompt has whole need not begin again in the history.
    const whole = artifactsShownBy(run.profile).map(({ name }) => state.artifacts[name]?.producedBy);
    const executables = Object.entries(state.executables).filter(([command]) => !whole.includes(command));
    return { taskState: state, history: describeHistory(Object.fromEntries(executables)) };
  },
});

export const loadTaskIssue = defineStep({
  name: "loadTaskIssue",
  describe: "For a command on Kody's pull request, gives the issue that it is for as `taskBlock`.",
  needs: { pr: targetPullFact },
  gives: { task: defineFact("taskBlock", z.string()), outsideText: outsideTextFact },
  async run({ request, thread }, { pr }) {
    if (request.task === 0 || request.task === pr.number) return { task: "" };
    // An issue that is gone, or that an outsider has just edited, must not stop work on its pull request.
    const issue = await thread.read(request.task, { isBrief: true }).catch((error) => {
      if (toFailure(error).retryable) throw error;
    });
    if (!issue) return { task: "" };
    const { title, body, commentsFormatted } = shownParts;
    const heading = `# The task, from issue #${request.task}: ${title(issue)}`;
    return {
      task: sections(heading, body(issue), commentsFormatted({ ...issue, leftOut: 0 })),
      outsideText: !issue.trusted,
    };
  },
});

function describePlan({ artifacts: { plan } }: TaskState): string {
  if (!plan?.content || plan.denied) return "";
  return `# The plan\n\nFollow it, and report any departure.\n\n${plan.content}`;
}

function describeHistory(executables: TaskState["executables"]): string {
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
