import { setImmediate as settle } from "node:timers/promises";
import { expect, test } from "vitest";
import { Lanes } from "../../src/workspace/lanes.ts";

test("a run's jobs share the free cores, and a run always has a lane", async () => {
  const lanes = new Lanes(2);
  const running = new Map();
  const start = (jobs) => lanes.runAll(jobs, (job) => new Promise((end) => running.set(job, end)));
  const runningAfter = async (job = undefined) => {
    running.get(job)?.();
    running.delete(job);
    await settle();
    return [...running.keys()];
  };
  const runs = [start(["a1", "a2", "a3", "a4"]), start(["b1"])];
  expect(await runningAfter()).toEqual(["a1", "a2", "b1"]);
  expect(await runningAfter("a1")).toEqual(["a2", "b1"]);
  expect(await runningAfter("a2")).toEqual(["b1", "a3"]);
  await runningAfter("b1");
  expect(await runningAfter("a3")).toEqual(["a4"]);
  await runningAfter("a4");
  await Promise.all(runs);
});
