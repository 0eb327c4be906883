import { expect, test } from "vitest";
import { httpError, inOrder, submit } from "../../sim/model/index.ts";
import { useEngine } from "../support/engine.ts";
import { asking, byRole, command, rolesAsked } from "../support/flows.ts";

const world = useEngine();

const ok = submit({ summary: "Fine." });
const no = submit({ summary: "It is not ready.", blocked: true });
const then = (exec, next, more = {}) => ({ exec, next: typeof next === "string" ? { "*": next } : next, ...more });
const flow = (...children) => ({ ...asking("draft"), ...asking("judge"), ...command("ship", { children }) });
const loop = flow(
  then("draft", "judge", { maxVisits: 2 }),
  then("judge", { JUDGE_COMPLETED: "done", JUDGE_FAILED: "draft" }),
);
const actions = (state) => state.history.map(({ action }) => action);

test("a loop runs a child again though it has completed, and a fresh request runs all of it anew", async () => {
  const thread = await world.issue({ files: loop, turns: byRole({ draft: [ok], judge: [inOrder(no, ok)] }) });
  const state = await thread.run("@kody ship keep it short");

  expect(actions(state)).toEqual([
    "DRAFT_COMPLETED",
    "JUDGE_FAILED",
    "DRAFT_COMPLETED",
    "JUDGE_COMPLETED",
    "SHIP_COMPLETED",
  ]);
  expect(state.core).toMatchObject({ status: "succeeded", attempts: { draft: 2, judge: 2, ship: 1 } });
  expect(state.flow).toBeUndefined();
  expect(state.text).toContain("- [x] Draft\n- [ ] Judge ❌\n- [x] Draft, round 2\n- [x] Judge, round 2");
  expect(thread.modelRequests[0].prompt).toContain("Asked: keep it short");
  expect(thread.modelRequests[2].prompt).toMatch(/judge \(JUDGE_FAILED\).*It is not ready/);
  expect(await thread.nextReply()).toMatch(/`ship` is done[\s\S]*#### Judge[\s\S]*It is not ready/);

  await thread.run("@kody ship");
  expect(rolesAsked(thread).slice(4)).toEqual(["draft", "judge"]);
});

test("a loop ends at a child's maxVisits, with what the last child said", async () => {
  const thread = await world.issue({ files: loop, turns: byRole({ draft: [ok], judge: [no] }) });
  const state = await thread.run("@kody ship");

  expect(rolesAsked(thread)).toEqual(["draft", "judge", "draft", "judge"]);
  expect(state.core).toMatchObject({ status: "failed", lastOutcome: { type: "SHIP_FAILED" } });
  expect(await thread.nextReply()).toMatch(
    /`judge` gave `JUDGE_FAILED`, and `draft` has had its 2 rounds[\s\S]*not ready/,
  );
});

test("no flow takes more than 50 steps", async () => {
  const idle = { scripts: { preflight: [], postflight: [] } };
  const children = [
    then("ping", "pong", { maxVisits: 50 }),
    then("pong", { NEVER: "done", "*": "ping" }, { maxVisits: 50 }),
  ];
  const files = { ...command("ping", idle), ...command("pong", idle), ...command("ship", { children }) };
  const thread = await world.issue({ files });
  const state = await thread.run("@kody ship");

  expect(state.core).toMatchObject({ status: "failed", attempts: { ping: 25, pong: 25 } });
  expect(await thread.nextReply()).toContain("the flow has taken 50 steps");
});

test("an action without a route ends the flow and names the fix", async () => {
  const files = flow(then("judge", { JUDGE_COMPLETED: "done" }));
  const thread = await world.issue({ files, turns: [no] });
  expect((await thread.run("@kody ship")).core.status).toBe("failed");
  expect(await thread.nextReply()).toMatch(/no route\. Add `JUDGE_FAILED` to[\s\S]*It is not ready/);
});

test("a skipped child takes its * route, and one that lacks its pull request gives AGENT_NOT_RUN", async () => {
  const files = flow(
    then("draft", { DRAFT_COMPLETED: "done", "*": "judge" }, { runWhen: { "args.request": "draft" } }),
    then("judge", { AGENT_NOT_RUN: "abort", "*": "done" }, { target: "pr" }),
  );
  const thread = await world.issue({ files });
  const state = await thread.run("@kody ship");

  expect(actions(state)).toEqual(["AGENT_NOT_RUN", "SHIP_FAILED"]);
  expect(state.text).not.toContain("Draft");
  expect(await thread.nextReply()).toContain("`judge` works on a pull request, and this task has none.");
  expect(thread.modelRequests).toEqual([]);
});

test("a child that breaks stops the flow in sight, and retry goes on with that child", async () => {
  const judge = inOrder(httpError(400, "This request is malformed."), ok);
  const thread = await world.issue({ files: loop, turns: byRole({ draft: [ok], judge: [judge] }) });
  const state = await thread.run("@kody ship");
  expect(state.core.status).toBe("failed");
  expect(state.flow).toBeUndefined();
  expect(state.text).toContain("- [x] Draft\n- [ ] Judge ❌");
  expect(await thread.nextReply()).toContain("malformed");

  expect((await thread.run("@kody retry")).core).toMatchObject({ status: "succeeded", attempts: { draft: 1 } });
});

test("a container can be a child, and artifacts pass from one child to the next", async () => {
  const files = {
    ...asking("draft", { output: { artifacts: [{ name: "outline", from: "prSummary" }] } }),
    ...asking(
      "judge",
      { input: { artifacts: [{ name: "outline", required: true }] } },
      "Outline: {{artifacts.outline}}",
    ),
    ...command("inner", { children: [then("draft", "done", { with: { request: "about {{args.request}}" } })] }),
    ...command("ship", { children: [then("inner", { INNER_COMPLETED: "judge" }), then("judge", "done")] }),
  };
  const thread = await world.issue({ files, turns: [submit({ summary: "Three parts." })] });
  await thread.run("@kody judge");
  expect(await thread.nextReply()).toMatch(/needs the artifact `outline`[\s\S]*`@kody draft` makes it/);
  expect(thread.modelRequests).toEqual([]);

  const state = await thread.run("@kody ship cats");
  expect(state.artifacts.outline).toMatchObject({ content: "Three parts.", producedBy: "draft" });
  expect(thread.modelRequests[0].prompt).toContain("Asked: about cats");
  expect(thread.modelRequests[1].prompt).toContain("Outline: Three parts.");
});

test.each([
  ["does not exist", then("absent", "done"), 'children[1].exec: there is no command "absent"'],
  ["contains it", then("outer", "done"), '"outer" and "ship" contain each other'],
  ["lacks an argument", then("judge", "done", { with: { depth: 2 } }), '"judge" has no such argument'],
])("a container whose child %s is refused before any spend", async (_fault, child, message) => {
  const files = {
    ...flow(then("draft", child.exec), child),
    ...command("outer", { children: [then("ship", "done")] }),
  };
  const thread = await world.issue({ files, turns: [ok] });
  await thread.comment("@kody ship");
  expect(await thread.nextReply()).toContain(message);
  expect(thread.modelRequests).toEqual([]);
});
