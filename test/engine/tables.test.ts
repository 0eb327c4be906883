import { expect, test } from "vitest";
import { httpError, inOrder, submit } from "../../sim/model/index.ts";
import { useEngine } from "../support/engine.ts";
import { asking, byRole, command, rolesAsked } from "../support/flows.ts";
import { held } from "../support/project.ts";

const world = useEngine();

const ok = submit({ summary: "Fine." });
const no = submit({ summary: "It is not ready.", blocked: true });
const row = (after, script, options) => ({
  script,
  with: options,
  runWhen: { "data.taskState.core.lastOutcome.type": after },
});

function table(entry, ...rows) {
  const preflight = [{ script: "loadIssueContext" }, { script: "loadTaskState" }, { script: "skipAgent" }];
  const postflight = [{ script: "startFlow", with: { entry } }, ...rows, { script: "persistFlowState" }];
  return {
    ...asking("draft"),
    ...asking("judge"),
    ...command("ship", { role: "orchestrator", scripts: { preflight, postflight } }),
  };
}

const files = table(
  "draft",
  row("DRAFT_COMPLETED", "dispatch", { next: "judge" }),
  row("DRAFT_COMPLETED", "dispatch", { next: "draft" }),
  row("JUDGE_COMPLETED", "finishFlow", { reason: "judged", label: "kody:done" }),
  row("DRAFT_FAILED", "finishFlow", { reason: "aborted", label: "kody:failed" }),
);

/** A flow is several runs, so its end is its closing comment. */
async function closing(thread, pattern) {
  const reply = await thread.until(async () => (await thread.replies()).find((text) => pattern.test(text)));
  const state = await thread.until(async () => {
    const now = await thread.state();
    return !now.flow && now.core.status !== "running" && !now.text.includes("**Next:**") && now;
  });
  return { reply, state };
}

test("a table takes one transition for each outcome, ignores an earlier run's, and posts no commands", async () => {
  const thread = await world.issue({ files, turns: [ok] });
  await thread.run("@kody judge");
  await thread.comment("@kody ship keep it short");
  const { state } = await closing(thread, /The flow `ship` has ended: `judged`/);

  expect(rolesAsked(thread)).toEqual(["judge", "draft", "judge"]);
  expect(thread.modelRequests[2].prompt).toContain("Asked: keep it short");
  expect(state.core).toMatchObject({ status: "succeeded", lastOutcome: { type: "SHIP_COMPLETED" } });
  // The first is the answer of the `judge` that ran alone.
  expect(await thread.replies()).toHaveLength(2);
  expect(await thread.repo.labels(1)).toEqual(["kody:done"]);
});

test.each([
  ["a row for the failure", { draft: [no] }, /has ended: `aborted`/],
  ["no route", { draft: [ok], judge: [no] }, /`judge` gave `JUDGE_FAILED`, for which the flow has no route/],
])("a command that fails with %s ends the flow in sight", async (_case, scripts, pattern) => {
  const thread = await world.issue({ files, turns: byRole(scripts) });
  await thread.comment("@kody ship");
  expect((await closing(thread, pattern)).state.core.status).toBe("failed");
  expect(await thread.repo.labels(1)).toEqual(["kody:failed"]);
});

test("a command that breaks ends the flow, and retry takes both up again", async () => {
  const draft = inOrder(httpError(400, "This request is malformed."), ok);
  const thread = await world.issue({ files, turns: byRole({ draft: [draft], judge: [ok] }) });
  await thread.comment("@kody ship");
  expect((await closing(thread, /The flow `ship` ends here/)).reply).toContain("malformed");

  await thread.comment("@kody retry");
  await closing(thread, /has ended: `judged`/);
});

test("a cancelled command ends the flow, which can then start again", async () => {
  const drafting = held(ok);
  const thread = await world.issue({ files, turns: [drafting] });
  await thread.comment("@kody ship");
  await drafting.reached;
  await thread.comment("@kody cancel");
  expect((await closing(thread, /The flow `ship` ends here/)).state.core.status).toBe("cancelled");

  drafting.release();
  await thread.comment("@kody ship");
  await closing(thread, /has ended: `judged`/);
  expect(rolesAsked(thread)).toEqual(["draft", "draft", "judge"]);
});

test("a table that loops stops after 25 hops", async () => {
  const idle = command("idle", { scripts: { preflight: [], postflight: [] } });
  const thread = await world.issue({
    files: { ...idle, ...table("idle", row("IDLE_COMPLETED", "dispatch", { next: "idle" })) },
  });
  await thread.comment("@kody ship");
  const { state } = await closing(thread, /has queued 25 commands/);
  expect(state.core).toMatchObject({ status: "failed", attempts: { idle: 25 } });
});

test("a command for a pull request that does not exist gives AGENT_NOT_RUN", async () => {
  const onPull = table("draft", row("DRAFT_COMPLETED", "dispatch", { next: "judge", target: "pr" }));
  const thread = await world.issue({ files: onPull, turns: [ok] });
  await thread.comment("@kody ship");
  const { state } = await closing(thread, /`judge` works on a pull request/);
  expect(state.core).toMatchObject({ status: "failed", lastOutcome: { type: "AGENT_NOT_RUN" } });
});

test("a table that names an unknown command is refused before any spend", async () => {
  const thread = await world.issue({ files: table("draft", row("X", "dispatch", { next: "absent" })), turns: [ok] });
  await thread.comment("@kody ship");
  expect(await thread.nextReply()).toContain('scripts.postflight[1].with.next: there is no command "absent"');
  expect(thread.modelRequests).toEqual([]);
});
