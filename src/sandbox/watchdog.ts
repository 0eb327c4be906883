import { readdirSync, readFileSync, statfsSync } from "node:fs";
import { readdir, readFile, statfs } from "node:fs/promises";
import { execa } from "execa";
import type { Logger } from "pino";
import type { ServerConfig } from "../config/server-config.ts";
import type { Connection } from "./connection.ts";

const MB = 1024 * 1024;
const TICK_MS = 500;
/** Another writer may free as much as a sandbox takes, so the folders are measured now and then regardless. */
const MEASURE_EVERY_MS = 120_000;
/** Lets a sandbox that is over its disk limit run the commands that bring it back under. */
const DISK_SLACK_BYTES = MB;

/**
 * Holds one sandbox to its memory and disk limits, by stopping its guest. The kernel holds it to the limit on
 * processes; its limit on address space would break WebAssembly and the JVM.
 */
export class Watchdog {
  readonly #limits: ServerConfig["sandbox"];
  readonly #folders: string[];
  readonly #log: Logger;
  /** The most that the folders can hold now, going by what their file system has lost since they were measured. */
  #mostBytes = 0;
  #allowedBytes: number;
  #freeBytes: number | undefined;
  #measuredAt = Date.now();

  constructor(limits: ServerConfig["sandbox"], writableFolders: string[], log: Logger) {
    this.#log = log;
    this.#limits = limits;
    this.#folders = writableFolders;
    this.#allowedBytes = limits.diskMb * MB;
  }

  async watch(connection: Connection, root: string): Promise<void> {
    const { memoryMb, diskMb } = this.#limits;
    await Promise.all([this.#isOverDisk(), readdir(root)]).catch((err) => {
      this.#log.warn(
        { err },
        "Cannot watch a sandbox's memory and disk. In a container, run Kody as an ordinary user.",
      );
    });
    const repeat = (isOver: () => Promise<boolean>, reason: string) => {
      const timer = setTimeout(async () => {
        // A look that fails is one at a sandbox that is ending.
        if (await isOver().catch(() => false)) await connection.stop(reason);
        else if (!connection.stopReason) timer.refresh();
      }, TICK_MS).unref();
      void connection.ended.then(() => clearTimeout(timer));
    };
    repeat(() => isOverMemory(root, memoryMb * MB), `it used more than its ${memoryMb} MB of memory`);
    repeat(() => this.#isOverDisk(), `it used more than its ${diskMb} MB of disk space`);
  }

  async #isOverDisk(): Promise<boolean> {
    const { bfree, bsize } = await statfs(this.#folders[0] ?? "/");
    this.#mostBytes += Math.max(0, (this.#freeBytes ?? 0) - bfree * bsize);
    this.#freeBytes = bfree * bsize;
    if (this.#mostBytes <= this.#allowedBytes && Date.now() - this.#measuredAt < MEASURE_EVERY_MS) return false;
    // `du` follows no links and opens no files. It fails over files that vanish meanwhile, but still gives a total.
    const { stdout } = await execa("du", ["-skc", "--", ...this.#folders], { reject: false, stderr: "ignore" });
    this.#mostBytes = 1024 * Number(/(\d+)\s+\S+$/.exec(stdout)?.[1] ?? 0);
    this.#measuredAt = Date.now();
    const isOver = this.#mostBytes > this.#allowedBytes;
    const next = Math.max(this.#limits.diskMb * MB, this.#mostBytes + DISK_SLACK_BYTES);
    this.#allowedBytes = isOver ? next : Math.min(this.#allowedBytes, next);
    return isOver;
  }
}

/** Looks through the sandbox's own /proc, which lists its processes and no others. */
async function isOverMemory(root: string, limit: number): Promise<boolean> {
  const processes = readdirSync(`${root}/proc`).flatMap((name) => (Number(name) ? `${root}/proc/${name}` : []));
  const sum = (texts: string[], fields: RegExp) =>
    [...texts.join("").matchAll(fields)].reduce((total, [, kb]) => total + 1024 * Number(kb), 0);
  const dev = statfsSync(`${root}/dev`);
  const room = limit - (dev.blocks - dev.bfree) * dev.bsize;
  // The first figure is cheap, but counts what forked processes share once for each of them.
  if (sum(processes.map(statusOf), /^(?:RssAnon|RssShmem|VmSwap):\s+(\d+)/gm) <= room) return false;
  const rollups = processes.map((folder) => readFile(`${folder}/smaps_rollup`, "utf8").catch(() => ""));
  return sum(await Promise.all(rollups), /^(?:Pss_Anon|Pss_Shmem|SwapPss):\s+(\d+)/gm) > room;
}

/** The kernel has this at hand, so a trip through the thread pool would cost ten times the reading. */
function statusOf(folder: string): string {
  try {
    return readFileSync(`${folder}/status`, "utf8");
  } catch {
    return ""; // The process has ended.
  }
}
