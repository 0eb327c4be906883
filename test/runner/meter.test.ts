import { expect, test } from "vitest";
import { progressSchema } from "../../src/store/run-record.ts";
import { Meter } from "../../src/work/agent/meter.ts";

const costing = (usd) => ({ input: 1, cached: 0, output: 0, usd });

/** As a worker opens it, from the run's stored progress. */
function open(stored = {}, nearest = undefined) {
  const progress = progressSchema.parse(JSON.parse(JSON.stringify(stored)));
  return {
    progress,
    meter: new Meter({ budget: () => 5, baseline: { usd: 0 }, progress, shared: { nearest: () => nearest } }),
  };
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

test("the model is told of a shared limit only when it could end this run", () => {
  expect(open({}, { what: "the cap", usdLeft: 90 }).meter.status()).toEqual({ level: "ok" });
  expect(open({}, { what: "the cap", usdLeft: 0.5 }).meter.status()).toEqual({ level: "near", what: "the cap" });
});
