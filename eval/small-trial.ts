import { person, type Repository } from "../sim/github/person.ts";
import type { Stage } from "../src/cli/demo/stage.ts";
import { repoConfigFile } from "../src/config/repo-config.ts";
import type { SandboxHost } from "../src/sandbox/types.ts";
import { judge } from "./judge.ts";
import { filesOf, type Task } from "./tasks.ts";
import type { Trial } from "./trial.ts";

/** One of the built-in tasks. `agent` holds the limits that its repository's config sets. */
export async function smallTrial(stage: Stage, host: SandboxHost, task: Task, agent: object): Promise<Trial> {
  // An owner for each task, since GitHub's rate limits count by installation.
  const repo = await person(stage.github, `${task.name}-owner`).createRepo({
    name: task.name,
    private: true,
    files: { ...filesOf(task), [repoConfigFile]: JSON.stringify({ agent }) },
  });
  const { number } = await repo.openIssue({ title: task.title, body: task.body });
  return {
    repo,
    number,
    command: "implement",
    async judge() {
      const [pull] = await repo.pulls();
      const evidence = pull && (await judge(host, task, await filesAt(repo, pull.head.sha)));
      const isFalseReport = pull?.draft === false && !evidence?.ownTestsPass;
      return { resolved: evidence?.resolved ?? false, isFalseReport, evidence };
    },
  };
}

async function filesAt(repo: Repository, commit: string): Promise<Record<string, string>> {
  const { tree } = await repo.request<{ tree: { path: string; type: string }[] }>(
    "GET",
    `/git/trees/${commit}?recursive=1`,
  );
  const paths = tree.filter(({ type }) => type === "blob").map(({ path }) => path);
  return Object.fromEntries(
    await Promise.all(paths.map(async (path) => [path, (await repo.read(path, commit)) ?? ""])),
  );
}
