import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { Admission } from "../../src/queue/admission.ts";

let [now, utilization, looks] = [0, 0, 0];

beforeEach(() => {
  [now, utilization, looks] = [0, 0, 0];
  vi.spyOn(performance, "now").mockImplementation(() => now);
  vi.spyOn(performance, "eventLoopUtilization").mockImplementation(() => {
    looks++;
    return { utilization };
  });
});
afterEach(() => vi.restoreAllMocks());

function afterEvents(count) {
  const admission = new Admission();
  for (let index = 0; index < count; index++) admission.noteEvent();
  return admission;
}

test("a run starts at once on a busy worker with few events, and in a burst that leaves room", async () => {
  utilization = 1;
  await expect(Promise.race([afterEvents(3).turn(), new Promise(setImmediate).then(() => "late")])).resolves.toBe();
  utilization = 0.2;
  await expect(Promise.race([afterEvents(50).turn(), new Promise(setImmediate).then(() => "late")])).resolves.toBe();
});

test.each([
  ["there is room", () => (utilization = 0)],
  ["five seconds have passed", () => (now = 5000)],
])("in a burst on a busy worker, runs wait in order until %s", async (_, change) => {
  utilization = 1;
  const [admission, started] = [afterEvents(50), []];
  const turns = [1, 2, 3, 4, 5].map((run) => admission.turn().then(() => started.push(run)));
  await expect.poll(() => looks).toBeGreaterThan(5);
  expect(started).toEqual([]);
  change();
  await Promise.all(turns);
  expect(started).toEqual([1, 2, 3, 4, 5]);
});
