import { expect, onTestFinished, test, vi } from "vitest";
import { call, calls, submit } from "../../sim/model/index.ts";
import { Clones } from "../../src/workspace/clones.ts";
import { useEngine } from "../support/engine.ts";
import { buggy, done, fixBug, TEST_COMMAND, write } from "../support/project.ts";

const engine = useEngine();

/** Each time that this gate runs, it prints another stamp. */
const config = { quality: { testUnit: `echo stamp $(cat /proc/sys/kernel/random/uuid); ${TEST_COMMAND}` } };
const verify = call("verify", {});
const stampsIn = (value) => [...new Set(JSON.stringify(value).match(/stamp [\da-f-]{36}/g))];

test("a tree that has passed is not checked again by a later command, until someone says retry", async () => {
  const thread = await engine.issue({ config, turns: [fixBug, verify, done] });
  const stamps = async ({ runId }) => stampsIn((await engine.store.runs.get(runId)).progress.gates);
  const first = await stamps(await thread.run());
  expect(first).toHaveLength(1);
  thread.script([verify, done]);
  expect(await stamps(await thread.run("@kody fix look again"))).toEqual(first);
  const again = await stamps(await thread.run("@kody retry --fresh"));
  expect(again).toHaveLength(1);
  expect(again).not.toEqual(first);
});

test("the gates run while the summary is written, and count only for the files that they saw", async () => {
  const progressOf = async (thread) => {
    const runId = (await thread.state())?.runId;
    return runId && (await engine.store.runs.get(runId)).progress;
  };
  const written = [done, calls(done, write("src/total.js", buggy.replace("-", "*")))].map(async (last) => {
    let goOn = () => {};
    const goesOnAfter = new Promise((resolve) => {
      goOn = resolve;
    });
    const turns = [fixBug, { ...last, goesOnAfter }, submit({ summary: "No.", blocked: true })];
    const thread = await engine.issue({ config, turns });
    await thread.comment("@kody implement");
    const shown = async () => (await progressOf(thread))?.doing?.find(({ kind }) => kind === "gate");
    await expect.poll(shown).toMatchObject({ end: { passed: true } });
    const [early] = stampsIn(await shown());
    goOn();
    await thread.ended();
    const [final] = stampsIn((await progressOf(thread)).gates);
    return { isSame: final !== undefined && final === early, draft: (await thread.pull()).draft };
  });
  expect(await Promise.all(written)).toEqual([
    { isSame: true, draft: false },
    { isSame: false, draft: true },
  ]);
});

test("a tree that fails is run once more, and then its failure is repeated", async () => {
  const thread = await engine.issue({ config, turns: [write("a.js"), verify, verify, verify, fixBug, done] });
  expect((await thread.run()).core.status).toBe("succeeded");
  expect(stampsIn(thread.modelRequests.at(-1))).toHaveLength(2);
});

test("a repair that changes nothing is the last, and its tests are not listed again", async () => {
  const suite = `import { test } from "node:test";
    import { existsSync } from "node:fs";
    test("has no a.js", () => { if (existsSync("a.js")) throw new Error("It has."); });
    test("starts", () => {});`;
  const files = { "all.js": suite };
  const config = { quality: { testUnit: "node all.js" } };
  const thread = await engine.issue({ files, config, turns: [write("a.js"), done, done, done, done] });
  const runGates = vi.spyOn(Clones.prototype, "runGates");
  onTestFinished(() => runGates.mockRestore());
  await thread.run();
  expect([thread.modelRequests.length, (await thread.pull()).draft]).toEqual([3, true]);
  const runs = runGates.mock.calls.map(([, [{ command }]]) => (command === "node all.js" ? "plain" : "listing"));
  expect(runs).toEqual(["plain", "listing", "listing", "plain"]);
});

test("the agent hears of a failure without waiting for a slow job", async () => {
  const job = (run) => ({ "runs-on": "ubuntu-latest", steps: [{ run }] });
  const jobs = { test: job("sh test.sh"), lint: job("sh lint.sh") };
  const files = {
    ".github/workflows/ci.yml": JSON.stringify({ on: "pull_request", jobs }),
    "package.json": null,
    "test.sh": "[ -f mended ] || sleep 600",
    "lint.sh": "[ -f mended ]",
  };
  const thread = await engine.issue({ files, turns: [write("a.js"), verify, write("mended"), done] });
  expect((await thread.run()).core.status).toBe("succeeded");
  expect(JSON.stringify(thread.modelRequests[2])).toMatch(/lint failed.*Not run to the end, after that failure: test/);
});
