import type { RunStore } from "../git/types.ts";
import type { Attempt } from "../runner/attempt.ts";
import type { JournalEntry } from "../runner/journal.ts";

const MB = 2 ** 20;
/** How many bytes of checkpoints that are no longer needed a run may hold: while it works, and once it has stopped. */
const SPARE_BYTES = { working: 32 * MB, stopped: 4 * MB };
/** A run's store takes no larger pack back in. */
const MAX_PACK_BYTES = 50 * MB;

const milestones: JournalEntry["type"][] = ["step", "memo", "checkout", "checkout-closed", "fetched", "pushed"];

interface Point {
  parents: string[];
  tree: string;
  packBytes: number;
  isNeeded: boolean;
  remote: string[];
}

/** Only an entry with one has a pack. */
export const checkpointOf = (entry: JournalEntry) =>
  "checkpoint" in entry && entry.checkpoint?.packBytes ? entry.checkpoint : undefined;

/**
 * Each checkpoint's pack builds on the one before, so a file that is rewritten at every turn is stored as often.
 * A retry needs only the last checkpoint of each track, and those that a step ended on or that the run has gone back
 * to. This packs those anew and empties the rest.
 */
export class Compactor {
  readonly #attempt: Attempt;
  readonly #store: () => Promise<RunStore>;
  /** How many of the packs the last compaction covered. */
  #covered = 0;
  #running: Promise<void> = Promise.resolve();

  constructor(attempt: Attempt, store: () => Promise<RunStore>) {
    this.#attempt = attempt;
    this.#store = store;
  }

  compact(when: keyof typeof SPARE_BYTES): Promise<void> {
    this.#running = this.#running.catch(() => {}).then(() => this.#compact(SPARE_BYTES[when]));
    return this.#running;
  }

  async #compact(spareBytes: number): Promise<void> {
    const { journal, replacePacks } = this.#attempt;
    const points: Point[] = [];
    const latest = new Map<number | undefined, Point>();
    const remote: string[] = [];
    for (const entry of journal.stored) {
      const [checkpoint, last] = [checkpointOf(entry), latest.get(entry.track)];
      if ("commit" in entry && entry.type !== "pinned") remote.push(entry.commit);
      if (checkpoint) {
        const point = { ...checkpoint, isNeeded: false, remote: [...new Set(remote)] };
        points.push(point);
        latest.set(entry.track, point);
      } else if (last && milestones.includes(entry.type)) last.isNeeded = true;
      if (entry.type === "turned-back") for (const point of points) point.isNeeded ||= point.tree === entry.tree;
    }
    for (const point of latest.values()) point.isNeeded = true;
    const spare = points.slice(Math.max(0, this.#covered - 1)).filter(({ isNeeded }) => !isNeeded);
    if (spare.reduce((sum, { packBytes }) => sum + packBytes, 0) <= spareBytes) return;
    this.#covered = points.length;

    await journal.flush();
    const store = await this.#store();
    const packs: Buffer[] = [];
    const packed: string[] = [];
    for (const point of points) {
      if (!point.isNeeded) {
        packs.push(Buffer.alloc(0));
        continue;
      }
      // A resumed run has fetched these commits by the time that it comes to this pack.
      const known = [...point.remote, ...(await Promise.all(point.remote.map(store.treeOf))), ...packed];
      const pack = await store.exportPack([...point.parents, point.tree], known);
      if (pack.length > MAX_PACK_BYTES) return;
      packs.push(pack);
      packed.push(...point.parents, point.tree);
    }
    await replacePacks(packs);
  }
}
