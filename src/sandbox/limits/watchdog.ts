import { statfsSync } from "node:fs";
import { readdir, readFile } from "node:fs/promises";
import type { Logger } from "pino";
import type { ServerConfig } from "../../config/server-config.ts";
import type { Connection } from "../connection.ts";
import { DiskQuota, DiskReserve } from "./disk.ts";
import { namelessBytes, processesOf, readFact, sumOf } from "./processes.ts";

const MB = 1024 * 1024;
const TICK_MS = 500;
/** To list every open file costs more than the other checks together. */
const OPEN_FILES_EVERY_MS = 2000;

/** Gives the reason to stop the sandbox, if there is one. */
type Check = () => Promise<string | false> | string | false;

/**
 * Holds one sandbox to its memory and disk limits, by stopping its guest. The kernel holds it to the limit on
 * processes; its limit on address space would break WebAssembly and the JVM.
 */
export class Watchdog {
  readonly #limits: ServerConfig["sandbox"];
  readonly #quota: DiskQuota;
  readonly #reserve: DiskReserve;
  readonly #log: Logger;

  constructor(limits: ServerConfig["sandbox"], writableFolders: string[], log: Logger) {
    this.#log = log;
    this.#limits = limits;
    this.#quota = new DiskQuota(writableFolders, limits.diskMb * MB);
    this.#reserve = new DiskReserve(writableFolders[0] ?? "/");
  }

  async watch(connection: Connection, root: string): Promise<void> {
    const { memoryMb, diskMb } = this.#limits;
    await Promise.all([this.#quota.isOver(0), readdir(root)]).catch((err) => {
      this.#log.warn(
        { err },
        "Cannot watch a sandbox's memory and disk. In a container, run Kody as an ordinary user.",
      );
    });
    this.#reserve.reset();
    const repeat = (check: Check, waitMs = () => TICK_MS) => {
      const look = async () => {
        // A look that fails is one at a sandbox that is ending.
        const reason = await (async () => check())().catch(() => false as const);
        if (reason) await connection.stop(reason);
        else if (!connection.stopReason) timer = setTimeout(look, waitMs()).unref();
      };
      let timer = setTimeout(look, waitMs()).unref();
      void connection.ended.then(() => clearTimeout(timer));
    };

    let nameless = { inMemory: 0, onDisk: 0 };
    const countNameless = async () => {
      nameless = await namelessBytes(root);
      return false as const;
    };
    repeat(countNameless, () => OPEN_FILES_EVERY_MS);
    repeat(
      async () =>
        (await isOverMemory(root, memoryMb * MB, nameless.inMemory)) &&
        `it used more than its ${memoryMb} MB of memory`,
    );
    repeat(
      async () => (await this.#quota.isOver(nameless.onDisk)) && `it used more than its ${diskMb} MB of disk space`,
    );
    repeat(
      () => this.#reserve.isEatingIn(root) && "it was writing to a disk that is nearly full",
      () => Math.min(TICK_MS, this.#reserve.safeForMs),
    );
  }
}

async function isOverMemory(root: string, limit: number, inMemoryFiles: number): Promise<boolean> {
  const processes = processesOf(root);
  const dev = statfsSync(`${root}/dev`);
  const inFiles = (dev.blocks - dev.bfree) * dev.bsize + inMemoryFiles;
  // Shared memory is mostly those same files, mapped.
  const used = (texts: string[], own: RegExp, shared: RegExp) =>
    1024 * sumOf(texts, own) + Math.max(inFiles, 1024 * sumOf(texts, shared));
  // The first figure is cheap, but counts what forked processes share once for each of them.
  const statuses = processes.map((folder) => readFact(folder, "status"));
  if (used(statuses, /^(?:RssAnon|VmSwap):\s+(\d+)/gm, /^RssShmem:\s+(\d+)/gm) <= limit) return false;
  const rollups = processes.map((folder) => readFile(`${folder}/smaps_rollup`, "utf8").catch(() => ""));
  return used(await Promise.all(rollups), /^(?:Pss_Anon|SwapPss):\s+(\d+)/gm, /^Pss_Shmem:\s+(\d+)/gm) > limit;
}
