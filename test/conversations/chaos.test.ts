import { expect, test } from "vitest";
import { brokenPromises, runChaos } from "../../bench/chaos-run.ts";
import { shortPath } from "../support/short-path.ts";
import { quickMain } from "../support/world.ts";

test("through kills, lost deliveries and faults, each command is carried out once", { timeout: 300_000 }, async () => {
  const options = { seed: 1, repositories: 2, commands: 8, killEveryMs: 1500, timeoutMs: 240_000 };
  expect(brokenPromises(await runChaos({ ...options, main: quickMain, path: shortPath }), options)).toEqual([]);
});
