import { readFile } from "node:fs/promises";
import { join } from "node:path";
import type { Stage } from "../../src/cli/demo/stage.ts";
import { type LocalGates, withLocalGates } from "../../src/cli/local-gates.ts";
import type { Environment } from "../../src/config/environment.ts";
import { hasCode } from "../../src/errors.ts";
import { sections } from "../../src/thread/wording/markdown.ts";
import type { Trial } from "../trial.ts";
import { failedTests, missedFaults, testCommand } from "./judge.ts";
import { importProject, type TaskProject } from "./project.ts";
import type { FixTask, RealTask, ReviewTask } from "./tasks.ts";

const MAX_TITLE = 200;
const HIDDEN_TESTS = { name: "hidden tests", timeoutMinutes: 30, maxOutput: 20_000_000 };

export interface Setting {
  stage: Stage;
  environment: Environment;
  signal: AbortSignal;
}

export async function realTrial(setting: Setting, clone: string, task: RealTask): Promise<Trial> {
  const project = await importProject(setting.stage, clone, task);
  return "faults" in task ? reviewTrial(project, task) : fixTrial(setting, project, task);
}

/** Why no model could be scored on the task here. Undefined if it is sound. */
export async function findFlaw(setting: Setting, clone: string, task: RealTask): Promise<string | undefined> {
  const project = await importProject(setting.stage, clone, task);
  if (!task.patch) return "It has no `patch` to check with.";
  const fixed = await project.branch("reference", task.patch, "Fix");
  if ("faults" in task) return undefined;
  return inEnvironment(setting, project, async (gates) => {
    const after = await runHiddenTests(gates, project, task, fixed);
    if (after.failed.length > 0) return `With its patch, this fails: ${after.failed.join(", ")}\n${after.output}`;
    const before = await runHiddenTests(gates, project, task, project.base);
    return before.failed.length === 0 ? "Its tests pass without a fix." : undefined;
  });
}

function titleAndBody({ problem_statement }: RealTask) {
  const [first = "", ...rest] = problem_statement.split(/\r?\n/);
  const body = first.length > MAX_TITLE ? problem_statement : rest.join("\n").trim();
  return { title: first.slice(0, MAX_TITLE), body };
}

async function reviewTrial({ repo, branch }: TaskProject, task: ReviewTask): Promise<Trial> {
  const { title, body } = titleAndBody(task);
  await branch("change", task.patch, title);
  const { number } = await repo.openPull({ head: "change", title, body });
  return {
    repo,
    number,
    command: "review",
    async judge() {
      const missed = missedFaults(task, await repo.inlineComments(number));
      return { resolved: missed.length === 0, isFalseReport: false, evidence: { faults: task.faults, missed } };
    },
  };
}

async function fixTrial(setting: Setting, project: TaskProject, task: FixTask): Promise<Trial> {
  const { repo } = project;
  const { title, body } = titleAndBody(task);
  const images = await Promise.all(task.images.map((file) => readFile(file)));
  const shown = images.map((bytes) => `![Image](${setting.stage.github.attach(bytes)})`);
  const { number } = await repo.openIssue({ title, body: sections(body, ...shown) });
  return {
    repo,
    number,
    command: "implement",
    async judge({ progress }) {
      const head = (await repo.pulls())[0]?.head.sha;
      if (!head) return { resolved: false, isFalseReport: false };
      const claimed = new Set(progress.gates?.filter(({ passed }) => passed).map(({ name }) => name));
      return inEnvironment(setting, project, async (gates) => {
        const hidden = await runHiddenTests(gates, project, task, head);
        const again = gates.all.filter(({ name }) => claimed.has(name));
        const refuted = (await gates.run(head, again)).filter(({ name, passed }) => !passed && claimed.has(name));
        return {
          resolved: hidden.failed.length === 0,
          isFalseReport: refuted.length > 0,
          evidence: { hidden, refuted },
        };
      }).catch((error) => {
        if (!hasCode(error, "setup")) throw error;
        return { resolved: false, isFalseReport: claimed.size > 0, evidence: error.message };
      });
    },
  };
}

/** The environment that Kody reads from the base, built anew, so that nothing that the run left can count. */
function inEnvironment<T>(setting: Setting, { repo, base }: TaskProject, use: (gates: LocalGates) => Promise<T>) {
  const { stage, environment, signal } = setting;
  return withLocalGates({ repo, commit: base, dataDir: join(stage.folder, "judge"), environment, signal }, use);
}

async function runHiddenTests(gates: LocalGates, project: TaskProject, task: FixTask, head: string) {
  const { commit, paths } = await project.overlay(`hidden-${head}`, head, task.test_patch);
  const last = (await gates.run(commit, [{ ...HIDDEN_TESTS, command: testCommand(task, paths) }])).at(-1);
  return { failed: last ? failedTests(task, last) : [HIDDEN_TESTS.name], output: last?.output.slice(-4000) };
}
