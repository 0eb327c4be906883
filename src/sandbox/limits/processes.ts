import { readdirSync, readFileSync } from "node:fs";
import { readdir, readlink, stat } from "node:fs/promises";

/** Looks through the sandbox's own /proc, which lists its processes and no others. Gives each one's folder. */
export function processesOf(root: string): string[] {
  return readdirSync(`${root}/proc`).flatMap((name) => (Number(name) ? `${root}/proc/${name}` : []));
}

/** The kernel has this at hand, so a trip through the thread pool would cost ten times the reading. */
export function readFact(folder: string, name: string): string {
  try {
    return readFileSync(`${folder}/${name}`, "utf8");
  } catch {
    return ""; // The process has ended.
  }
}

export function sumOf(texts: string[], fields: RegExp): number {
  return [...texts.join("").matchAll(fields)].reduce((total, [, figure]) => total + Number(figure), 0);
}

/** The size of the files that are open but in no folder, where `du` cannot find them. */
export async function namelessBytes(root: string): Promise<{ inMemory: number; onDisk: number }> {
  const total = { inMemory: 0, onDisk: 0 };
  const seen = new Set<string>();
  const count = async (descriptor: string) => {
    const name = await readlink(descriptor);
    // What lies under /dev is counted with that file system.
    if (!name.endsWith(" (deleted)") || name.startsWith("/dev/")) return;
    const { dev, ino, blocks } = await stat(descriptor);
    if (seen.has(`${dev}:${ino}`)) return;
    seen.add(`${dev}:${ino}`);
    total[name.startsWith("/memfd:") ? "inMemory" : "onDisk"] += 512 * blocks;
  };
  for (const folder of processesOf(root)) {
    const descriptors = await readdir(`${folder}/fd`).catch(() => []);
    await Promise.allSettled(descriptors.map((name) => count(`${folder}/fd/${name}`)));
  }
  return total;
}
