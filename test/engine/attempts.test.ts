import { expect, test } from "vitest";
import { call, submit } from "../../sim/model/index.ts";
import { allTests, attempt, barelyRight, byAttempt, nearlyRight, right } from "../support/attempts.ts";
import { useEngine } from "../support/engine.ts";
import { bash, done, fixBug, fixed, held, write } from "../support/project.ts";

const engine = useEngine();

const pushed = async (thread, path = "src/total.js") => thread.repo.read(path, (await thread.pull()).head.sha);
const choice = ({ text }) => /Attempt \d of.*/.exec(text)?.[0].replace(/\$[\d.]+\d/g, "$");

test("of three attempts that pass their gates, each other's tests pick the right one", async () => {
  const thread = await engine.issue({ turns: byAttempt([barelyRight, nearlyRight, right]), config: allTests });
  expect(choice(await thread.run("@kody implement --attempts 3"))).toMatchInlineSnapshot(
    `"Attempt 3 of 3 was chosen: it did best in the others' new tests. Attempts: 1 passed (2 turns, $), 2 passed (2 turns, $), 3 passed (2 turns, $)."`,
  );
  expect(await pushed(thread)).toBe(fixed);
  const { draft, body } = await thread.pull();
  expect([draft, body]).toEqual([false, expect.stringContaining("Made it a + b.")]);
  expect(thread.modelRequests).toHaveLength(6);
});

test("a reviewing model settles a tie, and a turn of an attempt that lost can be gone back to", async () => {
  const lists = [attempt("5"), attempt("a + b"), attempt("a * b"), [submit({ summary: "No.", blocked: true })]];
  const thread = await engine.issue({ turns: byAttempt(lists, submit({ best: 2, reason: "It adds." })) });
  const state = await thread.run("@kody implement --attempts=4");
  expect(choice(state)).toMatchInlineSnapshot(
    `"Attempt 2 of 4 was chosen: the gates and tests left a tie, and a reviewing model preferred it. Attempts: 1 passed (2 turns, $), 2 passed (2 turns, $), 3 failed (3 turns, $), 4 blocked (1 turn, $); the review cost $."`,
  );
  expect(await pushed(thread)).toBe(fixed);
  const review = thread.modelRequests.at(-1);
  expect(review.prompt.match(/^# Attempt \d/gm)).toEqual(["# Attempt 1", "# Attempt 2"]);
  expect(review.tools.map(({ name }) => name)).toEqual(["read", "grep", "glob", "submit"]);

  const { log } = await (await engine.admin(`/api/runs/${state.runId}`)).json();
  const turns = log.filter(({ entry }) => entry?.type === "replied");
  const turn = turns.findLastIndex(({ track }) => track === 1) + 1;
  const { text } = await thread.run(`@kody retry --from-turn ${turn}`);
  expect(text).toContain(`Went back to before turn ${turn}, and on with attempt 1.`);
  expect(await pushed(thread)).toContain("=> 5");
  expect((await thread.pull()).body.match(/Made it .*/g)).toEqual(["Made it 5."]);
});

test("attempts share one budget and one answer, and go on where they stood", async () => {
  const asking = (formula) => [call("ask", { question: "Add?" }), ...attempt(formula)];
  const [ask, edit, finish] = asking("a + b");
  const dear = { ...edit, usage: { input: 100, output: 20_000 } };
  const waits = held(asking("a * b")[1]);
  const turns = byAttempt([
    [ask, () => waits.reached.then(() => dear), finish],
    [ask, waits, finish],
  ]);
  const thread = await engine.issue({ turns });
  await thread.comment("@kody implement --attempts 2 --budget 0.01");
  expect(await thread.nextReply()).toContain("Add?");
  await thread.comment("@kody Yes.");
  await waits.reached;
  await expect.poll(async () => (await engine.store.runs.recent(1))[0].progress.usage.output).toBeGreaterThan(20_000);
  waits.release();
  await thread.ended();
  expect(await thread.nextReply()).toMatch(/reached the run's budget.*\+export const total = \(a, b\) => a \+ b/s);

  expect(choice(await thread.run("@kody retry"))).toContain("Attempt 1 of 2 was chosen: it did best in the gates.");
  expect(await pushed(thread)).toBe(fixed);
});

test("a takeover in the middle hands over an attempt that has changed something", async () => {
  const [first, second] = [held(done), held(done)];
  const thread = await engine.issue({ turns: byAttempt([[first], [fixBug, second]]) });
  await thread.comment("@kody implement --attempts 2");
  await Promise.all([first.reached, second.reached]);
  await thread.comment("@kody takeover");
  await thread.nextReply();
  expect(await thread.repo.read("src/total.js", "1-totals-are-wrong")).toBe(fixed);
  second.release();
  expect((await thread.run("@kody resume")).core.status).toBe("succeeded");
});

test("retry --from-turn undoes later turns and their files, also on top of a push", async () => {
  const turns = [fixBug, write("src/a.js"), bash("echo b >src/b.js"), done];
  const thread = await engine.issue({ turns });
  await thread.run();
  const first = (await thread.pull()).head.sha;
  await thread.comment("@kody retry --from-turn 9");
  await thread.comment("@kody retry --from-turn 1 --fresh");
  await thread.comment("@kody plan --attempts 2");
  await thread.comment("@kody implement --attempts 6");
  await engine.idle();
  expect((await thread.replies()).slice(-4).map((reply) => reply.replace(/\s*<!--.*/s, ""))).toMatchInlineSnapshot(`
    [
      "⚠️ There is no turn 9: this run has had 4 turns.

    The transcript on the run's page numbers them.",
      "⚠️ \`--from-turn\` goes with none of \`--fresh\`, \`--from\` and \`--attempts\`.

    Give one of them.",
      "⚠️ \`plan\` does not take \`--attempts\`: only changes that the gates check can be ranked.

    Leave the flag out.",
      "⚠️ \`--attempts\` needs a number from 1 to 5.",
    ]
  `);

  thread.script([...turns.slice(0, 2), bash("ls src"), done]);
  await thread.run("@kody retry --from-turn 3 Leave b out.");
  const [resumed, listed] = thread.modelRequests.slice(4);
  expect([resumed.turn, JSON.stringify(resumed.messages)]).toEqual([2, expect.stringContaining("Leave b out.")]);
  expect(listed.results[0].output.trim().split("\n")).toEqual(["a.js", "total.js"]);
  const { head } = await thread.pull();
  expect((await thread.repo.request("GET", `/git/commits/${head.sha}`)).parents).toMatchObject([{ sha: first }]);
  expect([await pushed(thread, "src/a.js"), await pushed(thread, "src/b.js")]).toEqual(["src/a.js\n", undefined]);

  thread.script([fixBug, done]);
  await thread.run("@kody retry --from-turn 1");
  expect([await pushed(thread), await pushed(thread, "src/a.js")]).toEqual([fixed, undefined]);
});
