import { readdir, rm, statfs, truncate } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { execa } from "execa";
import type { Repository } from "../sim/github/person.ts";

export interface Task {
  repo: Repository;
  issue: number;
  commands: string[];
  /** How many of its pull requests a person merged. */
  merges: number;
}

const pick = <T>(items: T[], random: () => number): T | undefined => items[Math.floor(random() * items.length)];

/** Each gives whether it found something to hit. `data` is a worker's data folder. */
export async function deleteCaches(data: string): Promise<boolean> {
  const repositories = await readdir(join(data, "repositories")).catch(() => []);
  const caches = repositories.flatMap((id) =>
    ["mirror", "installs"].map((cache) => join(data, "repositories", id, cache)),
  );
  // A worker may be writing there.
  await Promise.allSettled(caches.map((cache) => rm(cache, { recursive: true, force: true })));
  return caches.length > 0;
}

export async function corruptCaches(data: string): Promise<boolean> {
  const { stdout } = await execa("find", [join(data, "repositories"), "-path", "*/mirror/*", "-name", "*.pack"], {
    reject: false,
  });
  const packs = stdout.split("\n").filter(Boolean);
  await Promise.allSettled(packs.map((pack) => truncate(pack, 40)));
  return packs.length > 0;
}

export async function fillDisk(data: string): Promise<boolean> {
  const ballast = join(data, "ballast");
  const { bavail, bsize } = await statfs(data);
  const { failed } = await execa("fallocate", ["-l", String(bavail * bsize), ballast], { reject: false });
  await delay(1500);
  await rm(ballast, { force: true });
  return !failed;
}

/** Commits to the base, lets runs begin there, and takes the commit out of the history. */
export async function forcePushBase({ repo }: Task, forMs: number): Promise<boolean> {
  const before = await repo.tip();
  await repo.push("main", { "key.txt": "hunter2\n" });
  await delay(forMs);
  await repo.request("PATCH", "/git/refs/heads/main", { sha: before, force: true });
  return true;
}

export async function mergeInMidRun(tasks: Task[], random: () => number): Promise<boolean> {
  const task = pick(tasks, random);
  const pull = task && (await pullsOf(task)).find(({ state }) => state === "open");
  const isMerged = pull && (await task.repo.merge(pull.number, "squash").catch(() => false));
  if (task && isMerged) task.merges++;
  return Boolean(isMerged);
}

export async function pullsOf({ repo, issue }: Task) {
  return (await repo.pulls()).filter(({ head }) => head.ref.startsWith(`${issue}-`));
}
