import { z } from "zod";
import { KodyError } from "../../errors.ts";
import { labelSchema } from "../../github/labels.ts";
import { bullets } from "../../markdown.ts";
import { defineFact } from "../../runner/fact.ts";
import { defineStep, type StepRun } from "../../runner/step.ts";
import { createTrust, type Discussion, discussionSchema } from "../../thread/discussion.ts";
import { readAsOf, snapshotOf } from "../../thread/snapshot.ts";
import { type TaskState, taskStateSchema } from "../../thread/task-state.ts";
import { issueFact, outsideTextFact } from "../facts.ts";

const CONVENTIONS_LIMIT = 30_000;
const EARLIER_SUMMARY_LIMIT = 1500;

/** An issue or pull request. What an outsider wrote in it is as it stood when the command was given. */
export async function loadDiscussion(run: StepRun, number: number): Promise<Discussion> {
  const { api, services, config, request } = run;
  const snapshot = await snapshotOf(services, run.id);
  const moment = { trust: createTrust(api), limits: config.issueContext, asOf: request.askedAt ?? run.createdAt };
  const discussion =
    [snapshot, snapshot?.issue].find((thread) => thread?.subject.number === number) ??
    (await readAsOf(api, number, moment));
  if (discussion) return discussionSchema.parse(discussion);
  throw new KodyError("input", `#${number} is by someone without write access, and was edited after this command.`, {
    hint: "Read it as it is now, then repeat the command.",
  });
}

export function isOutside(discussion: Discussion): boolean {
  return !discussion.trusted;
}

export function targetNumber({ args, request }: StepRun): number {
  const number = Number(args.issue ?? args.pr ?? request.task);
  if (number > 0) return number;
  throw new KodyError("profile", "This step needs an issue, and a scheduled run has none.");
}

export const loadIssueContext = defineStep({
  name: "loadIssueContext",
  describe: "Loads the issue or pull request with its trusted comments, as the `issue.*` tokens.",
  gives: { issue: issueFact, outsideText: outsideTextFact },
  async run(run) {
    const issue = await loadDiscussion(run, targetNumber(run));
    return { issue, outsideText: isOutside(issue) };
  },
});

export const loadConventions = defineStep({
  name: "loadConventions",
  describe: "Loads `AGENTS.md` and `CLAUDE.md` from the default branch, as `conventionsBlock`.",
  gives: { conventions: defineFact("conventionsBlock", z.string()) },
  async run({ checkout, catalog }) {
    const names = ["AGENTS.md", "CLAUDE.md"];
    const texts = await Promise.all(names.map((name) => checkout.mirror.readFile(catalog.commit, name)));
    // Many repositories keep one as a copy of the other.
    const blocks = texts.flatMap((text, index) =>
      text?.trim() && texts.indexOf(text) === index
        ? [`# The repository's ${names[index]}\n\n${text.trim().slice(0, CONVENTIONS_LIMIT)}`]
        : [],
    );
    return { conventions: blocks.join("\n\n") };
  },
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
  run: async (run) => ({ taskState: (await run.task()).state }),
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
  with: z.object({
    label: labelSchema.shape.name,
    color: labelSchema.shape.color,
    description: labelSchema.shape.description,
  }),
  async run({ progress }, _needs, { label, ...look }) {
    progress.label({ name: label, ...look });
    return undefined;
  },
});
