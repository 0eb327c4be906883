import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, readdir, readFile, rmdir, stat, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { execa } from "execa";
import type { ServerConfig } from "../../config/server-config.ts";

const HIERARCHY = "/sys/fs/cgroup";
const CONTROLLERS = ["memory", "pids", "cpu"];
/** A group that hands controllers down may hold no process itself, so Kody's own move here. */
const OWN_GROUP = "kody";
/** All sandboxes together, against 100 for Kody's own processes. */
const CPU_WEIGHT = 10;
/** The watchdog should come first, since it can say why. The kernel stops what is too quick for it, or hidden from it. */
const MEMORY_MARGIN = 1.1;

export interface Cgroups {
  /** Puts a process in a new group with the limits of one sandbox. Gives the function that removes the group. */
  confine(pid: number): Promise<() => Promise<void>>;
}

/** This process's cgroup (version 2), if its owner has handed it over. To be able to write to it is not enough. */
export async function findDelegatedCgroup(): Promise<string | undefined> {
  const own = /^0::(\/.*)$/m.exec(await readFile("/proc/self/cgroup", "utf8").catch(() => ""))?.[1];
  if (!own) return undefined;
  const path = basename(own) === OWN_GROUP ? dirname(own) : own;
  const folder = join(HIERARCHY, path);
  // The machine's own root has no type.
  if (!existsSync(join(folder, "cgroup.type"))) return undefined;
  const { uid } = await stat(folder);
  if (uid !== process.getuid?.()) return undefined;
  // A container's runtime delegates by giving the container's group to its user.
  if (path === "/") return uid === 0 ? undefined : folder;
  // Not a scope: that of a terminal or a container's shell holds other people's processes too.
  if (!path.endsWith(".service")) return undefined;
  const manager = /\/user@\d+\.service\//.test(path) ? "--user" : "--system";
  const ask = [manager, "show", "--property=Delegate", "--value", "--", basename(path)];
  const { stdout } = await execa("systemctl", ask, { reject: false, timeout: 5000 });
  return stdout === "yes" ? folder : undefined;
}

/** Divides a delegated cgroup between Kody and its sandboxes. */
export async function divideCgroup(folder: string, limits: ServerConfig["sandbox"]): Promise<Cgroups> {
  const words = async (name: string) => (await readFile(join(folder, name), "utf8")).match(/\S+/g) ?? [];
  const controllers = (await words("cgroup.controllers")).filter((name) => CONTROLLERS.includes(name));
  const [own, sandboxes] = [join(folder, OWN_GROUP), join(folder, "sandboxes")];
  await Promise.all([own, sandboxes].map((group) => mkdir(group, { recursive: true })));
  // A process may end before it is moved.
  for (const pid of await words("cgroup.procs")) await writeFile(join(own, "cgroup.procs"), pid).catch(() => {});
  for (const group of [folder, sandboxes]) {
    await writeFile(join(group, "cgroup.subtree_control"), controllers.map((name) => `+${name}`).join(" "));
  }
  if (controllers.includes("cpu")) await writeFile(join(sandboxes, "cpu.weight"), `${CPU_WEIGHT}`);
  // The kernel removes only a group that is empty, as those are that a killed Kody left.
  for (const name of await readdir(sandboxes)) await rmdir(join(sandboxes, name)).catch(() => {});

  return {
    async confine(pid) {
      const group = join(sandboxes, randomUUID());
      const set = (name: string, value: number) => writeFile(join(group, name), `${value}`);
      await mkdir(group);
      if (controllers.includes("memory")) {
        await set("memory.max", Math.ceil(limits.memoryMb * MEMORY_MARGIN) * 2 ** 20);
        if (existsSync(join(group, "memory.swap.max"))) await set("memory.swap.max", 0);
      }
      if (controllers.includes("pids")) await set("pids.max", limits.processes);
      await set("cgroup.procs", pid);
      return () => rmdir(group).catch(() => {});
    },
  };
}
