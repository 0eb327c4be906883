import { writeFile } from "node:fs/promises";
import { setTimeout as delay } from "node:timers/promises";
import { NICER_BY } from "../protocol.ts";

/** Linux takes one such change in this time, from all of the machine's programs together. */
const KERNEL_PAUSE_MS = 100;

/**
 * Outside a control group, Linux shares the processor out by session, and `nice` counts only within one. So each
 * session is lowered as a whole, or a hundred sandboxes would weigh a hundred times as much as the worker.
 */
export async function lowerSession(leader: number, isOver = () => false): Promise<void> {
  const isRefused = () =>
    writeFile(`/proc/${leader}/autogroup`, `${NICER_BY}`, { flag: "r+" }).then(
      () => false,
      ({ code }) => code === "EAGAIN",
    );
  // Most commands have ended by then, and leave their turn to those that last.
  do await delay(KERNEL_PAUSE_MS * (0.5 + Math.random()), undefined, { ref: false });
  while (!isOver() && (await isRefused()));
}
