import { expect, test } from "vitest";
import { submit } from "../../sim/model/index.ts";
import { useEngine } from "../support/engine.ts";
import { bash, done, fixBug } from "../support/project.ts";

const engine = useEngine();

/** Gives a command, expects Kody to advise another, and gives that one with its blank filled in. */
async function follow(thread, first, advice, filling, turns) {
  await thread.comment(first);
  await engine.idle();
  expect((await thread.replies()).at(-1)).toContain(`\`${advice}\``);
  thread.script(turns);
  await thread.comment(advice.replace(/<.*>/, filling));
  await engine.idle();
  return thread.state();
}

test("a model that goes round in circles is replaced as advised, and its work is kept", async () => {
  const thread = await engine.issue({ turns: ({ turn }) => (turn === 0 ? fixBug : bash("true")) });
  const advice = "@kody retry --model <provider/model>";
  const state = await follow(thread, "@kody implement", advice, "groq/other", () => done);
  expect(state.core.status).toBe("succeeded");
  expect(thread.modelRequests.at(-1).model).toBe("other");
  expect((await thread.pull()).draft).toBe(false);
});

test("a bug that could not be shown is tried again with more detail, as advised", async () => {
  const thread = await engine.issue({ turns: [submit({ summary: "I cannot show it.", blocked: true })] });
  const shown = submit({ summary: "It subtracts.", test_path: "test/total.test.js", failure: "-1 == 5" });
  const state = await follow(thread, "@kody reproduce", "@kody reproduce <more detail>", "try 2 and 3", [shown]);
  expect(state.core.status).toBe("succeeded");
  expect(thread.modelRequests.at(-1).prompt).toContain("try 2 and 3");
});
