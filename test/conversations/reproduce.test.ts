import { expect, test } from "vitest";
import { say, submit } from "../../sim/model/index.ts";
import { failingTest, untestedBug } from "../support/flows.ts";
import { fixed, write } from "../support/project.ts";
import { useSharedWorld } from "../support/world.ts";

const world = useSharedWorld();

const path = "test/total.test.js";
const addTest = write(path, failingTest);
const claim = (failure) => submit({ summary: "2 and 3 should make 5.", test_path: path, failure });
const branch = "1-totals-are-wrong";

test("a test that Kody saw fail is pushed, with no pull request", async () => {
  const noise =
    'process.on("exit", () => console.error("noise\\n".repeat(9000)));\nconsole.log("noise\\n".repeat(9000));\n';
  const noisy = `${noise}import assert from "node:assert";\ntry { assert.fail("it's -1, not 5"); } catch (error) { console.log(error.message); process.exitCode = 1; }\n`;
  const thread = await world.issue({ files: untestedBug, turns: [write(path, noisy), claim("it's -1, not 5")] });
  const state = await thread.run("@kody reproduce");

  expect(state.core).toMatchObject({ status: "succeeded", branch, lastOutcome: { type: "REPRODUCE_COMPLETED" } });
  expect(state.artifacts["repro.testPath"].content).toBe(path);
  expect(JSON.parse(state.artifacts["repro.failureSignature"].content)).toEqual({ messageContains: "it's -1, not 5" });
  expect(await thread.repo.read(path, branch)).toBe(noisy);
  expect(await thread.repo.pulls()).toEqual([]);
  const tip = (await thread.repo.tip(branch)).slice(0, 7);
  expect(await thread.nextReply()).toContain(`at ${tip}, Kody saw \`npm test\` fail with \`it's -1, not 5\``);
});

test.each([
  ["passes", [write("test/other.js")], "-1 == 5", "`npm test` passes"],
  ["fails for another reason", [write(path, "this is not code(")], "-1 == 5", "its output lacks `-1 == 5`"],
  ["does not load", [write(path, "this is not code(")], undefined, "some code cannot be loaded"],
  ["changes the code under test", [addTest, write("src/total.js", fixed)], "-1 == 5", "`src/total.js` is not a test"],
])("a test that %s goes back to the agent, and is not pushed", async (_fault, edits, failure, problem) => {
  const gaveUp = submit({ summary: "I cannot show it.", blocked: true });
  const thread = await world.issue({ files: untestedBug, turns: [...edits, claim(failure), gaveUp] });
  const state = await thread.run("@kody reproduce");

  expect(thread.modelRequests.at(-1).messages.at(-1).text).toContain(problem);
  expect(state.core).toMatchObject({ status: "failed", lastOutcome: { type: "REPRODUCE_FAILED" } });
  expect(state.artifacts).toEqual({});
  expect(await thread.repo.branches()).toEqual(["main"]);
  expect(await thread.nextReply()).toMatch(/I cannot show it[\s\S]*Nothing was pushed/);
});

test("a failure that the base has too proves nothing, and the agent gets two more tries", async () => {
  const same = claim("-1 == 5");
  const thread = await world.issue({ turns: [write("test/other.js"), same, same, same] });
  await thread.run("@kody reproduce");

  expect(thread.modelRequests).toHaveLength(4);
  expect(await thread.nextReply()).toContain("fails without this change too");
  expect(await thread.repo.branches()).toEqual(["main"]);
});

test("a test that exists already counts, and nothing is pushed", async () => {
  const thread = await world.issue({ turns: [claim("-1 == 5")] });
  expect((await thread.run("@kody reproduce")).core.status).toBe("succeeded");
  expect(await thread.nextReply()).toContain("A test exists already in `test/total.test.js`. On `main`");
  expect(await thread.repo.branches()).toEqual(["main"]);
});

test.each([
  ["a summary alone", submit({ summary: "It fails." }), "the agent named no message to look for"],
  [
    "markers",
    say(`DONE\nTEST_PATH: ${path}\nFAILURE_SIGNATURE:\n{"errorType": "AssertionError", "messageContains": "-1 == 5"}`),
    "fail with `AssertionError` and `-1 == 5`",
  ],
])("a result given as %s is checked as far as it goes", async (_form, result, said) => {
  const thread = await world.issue({ files: untestedBug, turns: [addTest, result] });
  expect((await thread.run("@kody reproduce")).core.status).toBe("succeeded");
  expect(await thread.nextReply()).toContain(said);
});

test("a project with no test command is refused before any spend", async () => {
  const thread = await world.issue({ files: { "package.json": null }, turns: [addTest] });
  await thread.run("@kody reproduce");
  expect(await thread.nextReply()).toContain("Set `quality.testUnit`");
  expect(thread.modelRequests).toEqual([]);
});
