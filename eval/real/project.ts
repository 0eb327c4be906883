import { existsSync } from "node:fs";
import { mkdtemp } from "node:fs/promises";
import { join, resolve } from "node:path";
import { execa } from "execa";
import { person } from "../../sim/github/person.ts";
import type { Stage } from "../../src/cli/demo/stage.ts";
import { KodyError } from "../../src/errors.ts";
import type { RealTask } from "./tasks.ts";

export type TaskProject = Awaited<ReturnType<typeof importProject>>;

/** The clone in `repos` that has the task's commit. */
export async function findClone(repos: string, { repo, base_commit, instance_id }: RealTask): Promise<string> {
  const clone = [repo, repo.replace("/", "__")].map((name) => resolve(repos, name)).find((path) => existsSync(path));
  if (!clone) {
    const command = `git clone --bare https://github.com/${repo} ${join(repos, repo)}`;
    throw new KodyError("input", `${instance_id} needs a clone of ${repo}. Run: ${command}`);
  }
  const { failed } = await execa("git", ["-C", clone, "cat-file", "-e", `${base_commit}^{commit}`], { reject: false });
  if (failed) throw new KodyError("input", `${instance_id} needs the commit ${base_commit}, which ${clone} lacks.`);
  return clone;
}

/**
 * Puts the task's files on the simulated GitHub as one commit, so that no later history gives the fix away. The commit
 * has the last tag, from which many builds take their version.
 */
export async function importProject(
  { github, folder }: Pick<Stage, "github" | "folder">,
  clone: string,
  task: RealTask,
) {
  // An owner for each task, since GitHub's rate limits count by installation.
  const owner = person(github, task.instance_id.replace(/[\W_]+/g, "-"));
  const repo = await owner.createRepo({ name: task.repo.replace(/.*\//, ""), files: {}, private: true });
  const read = async (...args: string[]) => (await execa("git", ["-C", clone, ...args])).stdout;
  const env = {
    GIT_DIR: await mkdtemp(join(folder, "git-")),
    GIT_ALTERNATE_OBJECT_DIRECTORIES: resolve(clone, await read("rev-parse", "--git-path", "objects")),
  };
  const identity = ["-c", "user.name=Maintainer", "-c", "user.email=maintainer@localhost"];
  const git = async (args: string[], input = "") =>
    (await execa("git", [...identity, ...args], { env, input, cwd: env.GIT_DIR })).stdout;
  const push = (commit: string, ref: string) => git(["push", "--quiet", repo.cloneUrl, `${commit}:${ref}`]);

  await git(["init", "--quiet", "--bare"]);
  const base = await git(["commit-tree", `${task.base_commit}^{tree}`, "-m", "Import"]);
  const tag = await read("describe", "--tags", "--abbrev=0", task.base_commit).catch(() => undefined);
  if (tag) await push(base, `refs/tags/${tag}`);
  await push(base, "refs/heads/main");

  async function commitOn(parent: string, message: string, change: () => Promise<unknown>) {
    await git(["read-tree", parent]);
    await change();
    return git(["commit-tree", await git(["write-tree"]), "-p", parent, "-m", message]);
  }
  const apply = (patch: string) =>
    git(["apply", "--cached", "--whitespace=nowarn", "-"], patch.endsWith("\n") ? patch : `${patch}\n`).catch(
      (cause) => {
        throw new KodyError("input", `A patch of ${task.instance_id} does not fit its base_commit: ${cause.stderr}`);
      },
    );

  return {
    repo,
    base,
    /** Makes a branch of the base and a patch. */
    async branch(name: string, patch: string, message: string): Promise<string> {
      const commit = await commitOn(base, message, () => apply(patch));
      await push(commit, `refs/heads/${name}`);
      return commit;
    },
    /** Makes a branch of `head` in which the files that the patch touches are as the patch leaves them on the base. */
    async overlay(name: string, head: string, patch: string): Promise<{ commit: string; paths: string[] }> {
      const patched = await commitOn(base, name, () => apply(patch));
      const raw = await git(["diff-tree", "-r", "-z", base, patched]);
      const entries = [...raw.matchAll(/:\d+ (\d+) \w+ (\w+) (\w)\0([^\0]*)\0/g)];
      await git(["fetch", "--quiet", repo.cloneUrl, "+refs/heads/*:refs/heads/*"]);
      const lines = entries.map(([, mode, blob, , path]) => `${mode} ${blob}\t${path}\0`).join("");
      const commit = await commitOn(head, name, () => git(["update-index", "-z", "--index-info"], lines));
      await push(commit, `refs/heads/${name}`);
      return { commit, paths: entries.flatMap(([, , , status, path = ""]) => (status === "D" ? [] : path)) };
    },
  };
}
