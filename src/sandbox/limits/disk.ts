import { statfsSync } from "node:fs";
import { statfs } from "node:fs/promises";
import { execa } from "execa";
import { processesOf, readFact, sumOf } from "./processes.ts";

const MB = 1024 * 1024;
/** Another writer may free as much as a sandbox takes, so the folders are measured now and then regardless. */
const MEASURE_EVERY_MS = 120_000;
/** Lets a sandbox that is over a limit run the commands that bring it back under. */
const SLACK_BYTES = MB;

/** What one sandbox may write. */
export class DiskQuota {
  readonly #folders: string[];
  readonly #limit: number;
  /** The most that the sandbox can hold now, going by what the file system has lost since it was measured. */
  #mostBytes = 0;
  #namelessBytes = 0;
  #allowedBytes: number;
  #freeBytes: number | undefined;
  #measuredAt = Date.now();

  constructor(folders: string[], limit: number) {
    this.#folders = folders;
    this.#limit = limit;
    this.#allowedBytes = limit;
  }

  async isOver(namelessBytes: number): Promise<boolean> {
    const { bfree, bsize } = await statfs(this.#folders[0] ?? "/");
    const lost = (this.#freeBytes ?? 0) - bfree * bsize;
    this.#mostBytes += Math.max(0, lost, namelessBytes - this.#namelessBytes);
    this.#freeBytes = bfree * bsize;
    this.#namelessBytes = namelessBytes;
    if (this.#mostBytes <= this.#allowedBytes && Date.now() - this.#measuredAt < MEASURE_EVERY_MS) return false;
    // `du` follows no links and opens no files. It fails over files that vanish meanwhile, but still gives a total.
    const { stdout } = await execa("du", ["-skc", "--", ...this.#folders], { reject: false, stderr: "ignore" });
    const inFolders = 1024 * Number(/(\d+)\s+\S+$/.exec(stdout)?.[1] ?? 0);
    this.#mostBytes = inFolders + namelessBytes;
    this.#measuredAt = Date.now();
    const isOver = this.#mostBytes > this.#allowedBytes;
    // The nameless files go with the processes that are about to be stopped.
    const next = Math.max(this.#limit, inFolders + SLACK_BYTES);
    this.#allowedBytes = isOver ? next : Math.min(this.#allowedBytes, next);
    return isOver;
  }
}

const MOST_RESERVED = 2048 * MB;
/** About as fast as a program can fill the page cache. */
const FASTEST_BYTES_PER_MS = 4 * MB;
const SHORTEST_WAIT_MS = 10;
const SAMPLE_KEPT_MS = 1000;
/** A disk also fills by its count of files. Each that it has left counts as this much room. */
const BYTES_PER_FILE = 16_384;

/**
 * The last part of the disk, which is left to Redis and to the other runs. It goes by the disk's own count, so no
 * program can hide from it.
 */
export class DiskReserve {
  readonly #folder: string;
  #reserve: number | undefined;
  #free = 0;
  #freeAtStart = 0;
  /** What the disk had free and the sandbox had written a moment ago: oldest first. */
  #samples: { at: number; free: number; written: number }[] = [];

  constructor(folder: string) {
    this.#folder = folder;
  }

  /** For each start of the sandbox's guest. */
  reset(): void {
    const { free, size } = this.#measure();
    // On a disk that is short of room already, small jobs should still run.
    const usual = Math.min(MOST_RESERVED, size / 3);
    this.#reserve ??= Math.max(Math.min(usual, free / 2), usual / 16);
    this.#free = this.#freeAtStart = free;
    this.#samples = [{ at: Date.now(), free, written: 0 }];
  }

  /** How long the reserve is out of reach. */
  get safeForMs(): number {
    return Math.max(SHORTEST_WAIT_MS, (this.#free - (this.#reserve ?? 0)) / FASTEST_BYTES_PER_MS);
  }

  /** Whether the sandbox at `root` must stop. */
  isEatingIn(root: string): boolean {
    const { free } = this.#measure();
    const reserve = this.#reserve ?? 0;
    const isFalling = free < this.#free;
    this.#free = free;
    if (!isFalling && Date.now() - (this.#samples.at(-1)?.at ?? 0) < SAMPLE_KEPT_MS) return false;

    const counters = processesOf(root).map((folder) => readFact(folder, "io"));
    const now = { at: Date.now(), free, written: sumOf(counters, /^wchar: (\d+)/gm) };
    const [before = now] = this.#samples;
    this.#samples = [...this.#samples.filter(({ at }) => now.at - at < SAMPLE_KEPT_MS), now];
    if (!isFalling || free >= Math.min(reserve, this.#freeAtStart - SLACK_BYTES)) return false;
    // First the sandboxes that are writing. If the disk still fills, by a way that is not counted, then all of them.
    const lost = Math.max(before.free - free, SLACK_BYTES);
    return now.written - before.written >= lost / 4 || free < reserve / 2;
  }

  #measure(): { free: number; size: number } {
    const { bavail, blocks, bsize, files, ffree } = statfsSync(this.#folder);
    // A file system with no fixed count of files gives 0 for both.
    const byFiles = files > 0 ? ffree * BYTES_PER_FILE : Number.POSITIVE_INFINITY;
    return {
      free: Math.min(bavail * bsize, byFiles),
      size: Math.min(blocks * bsize, files * BYTES_PER_FILE || byFiles),
    };
  }
}
