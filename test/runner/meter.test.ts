import { expect, onTestFinished, test, vi } from "vitest";
import { progressSchema } from "../../src/store/run-record.ts";
import { Meter } from "../../src/work/agent/meter.ts";

const costing = (usd) => ({ input: 1, cached: 0, output: 0, usd });

/** As a worker opens it, from the run's stored progress. */
function open(stored = {}, spentToday = 0) {
  const progress = progressSchema.parse(JSON.parse(JSON.stringify(stored)));
  const options = { spend: { add: async () => 0 }, repoId: 1, budgets: { run: 5, day: 50 }, baseline: { usd: 0 } };
  return { progress, meter: new Meter({ ...options, progress, spentToday }) };
}

test("replies and requests with no reply spend one budget", () => {
  const { meter } = open();
  meter.chargeTurn(costing(4), "acme/any");
  expect(meter.status().level).toBe("near");
  meter.chargeUnanswered(costing(1), "acme/any");
  expect(meter.status().level).toBe("reached");
});

test("unanswered requests are counted across waits, until a reply or a retry", () => {
  let { meter, progress } = open({ unanswered: 5 });
  meter.chargeTurn(costing(0), "acme/any");
  for (let request = 0; request < 6; request++) {
    meter.refuseToPayAgain("Stalled.");
    ({ meter, progress } = open(progress));
    meter.chargeUnanswered(costing(0), "acme/any");
  }
  expect(() => meter.refuseToPayAgain("Stalled.")).toThrow(/6 requests in a row.*Stalled/);
  expect(() => open(progress).meter.refuseToPayAgain("Stalled.")).not.toThrow();
});

test("the daily budget starts anew at midnight, in mid-run too", () => {
  vi.setSystemTime("2027-01-01T23:59:00Z");
  onTestFinished(() => void vi.useRealTimers());
  const { meter } = open({}, 50);
  expect(meter.status().level).toBe("reached");
  vi.setSystemTime("2027-01-02T00:01:00Z");
  expect(meter.status().level).toBe("ok");
});
