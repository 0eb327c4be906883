import { expect, test } from "vitest";
import { progressSchema } from "../../src/store/run-record.ts";
import { Meter } from "../../src/work/agent/meter.ts";

test("priced and unpriced models spend one budget", () => {
  const meter = new Meter({
    spend: { add: async () => 0 },
    repoId: 1,
    budgets: { run: 5, day: 50 },
    progress: progressSchema.parse({}),
    baseline: { usd: 0, tokens: 0 },
    spentToday: 0,
  });
  const levels = [
    { input: 10, usd: 3 },
    { input: 2_000_000, usd: null },
    { input: 2_000_000, usd: null },
  ].map((usage) => {
    meter.charge({ cached: 0, output: 0, ...usage }, "acme/any");
    return meter.status().level;
  });
  expect(levels).toEqual(["ok", "near", "reached"]);
});
