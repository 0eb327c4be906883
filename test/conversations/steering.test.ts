import { expect, test } from "vitest";
import { call, submit } from "../../sim/model/index.ts";
import { bash, done, fixBug, fixed, held, write } from "../support/project.ts";
import { useWorld } from "../support/world.ts";

const world = useWorld({ directGate: true });
const branch = "1-totals-are-wrong";
const lastHeard = (request) => JSON.stringify(request.messages.slice(-3));

/** A repository command made of these steps and no agent. */
const command = (name, ...preflight) => ({
  [`.kody/executables/${name}/profile.json`]: JSON.stringify({ scripts: { preflight, postflight: [] } }),
});

test.each([
  ["a model call", () => held(done)],
  ["a command", () => bash("sleep 300")],
])("cancel stops %s, empties the task's list and keeps the patch", async (_kind, makeTurn) => {
  const thread = await world.issue({ turns: [fixBug, makeTurn()] });
  await thread.comment("@kody implement");
  await expect.poll(() => thread.modelRequests.length).toBe(2);
  await thread.comment("@kody implement it again");
  await thread.comment("@kody status");
  expect(await thread.nextReply()).toMatch(/Running[\s\S]*Next:\*\* 1 command/);

  const state = await thread.run("@kody stop");
  expect(state.core.status).toBe("cancelled");
  expect(await (await world.admin(`/api/runs/${state.runId}/patch`)).text()).toContain(`+${fixed}`);
  await thread.settled();
  expect(thread.modelRequests).toHaveLength(2);
  expect(await thread.repo.labels(1)).toEqual([]);

  thread.script([fixBug, done, done]);
  expect((await thread.run("@kody retry")).core.status).toBe("succeeded");
  expect(await thread.repo.read("src/total.js", branch)).toBe(fixed);
});

test("a command whose webhook arrives after the cancel that followed it does not start", async () => {
  const thread = await world.issue({ turns: [fixBug, done] });
  await world.github.delivered();
  world.github.faults.delivery({ effect: "drop", event: "issue_comment.created" });
  world.github.advanceClock(-1000);
  await thread.comment("@kody implement it late");
  world.github.advanceClock(1000);
  await thread.comment("@kody cancel");
  await thread.nextReply();

  await world.github.redeliver(world.github.deliveries.findLast(({ body }) => body.includes("implement it late")));
  await thread.until(async () => (await thread.replies()).some((reply) => /not started|was cancelled/.test(reply)));
  expect(await thread.repo.pulls()).toEqual([]);
});

test("the label starts its run though an earlier command is waiting", async () => {
  const thread = await world.issue({ files: command("gate", { script: "approval" }), turns: [fixBug, done] });
  await thread.comment("@kody gate");
  await thread.nextReply();
  world.github.advanceClock(120_000);
  await thread.repo.label(1, "kody");
  world.github.advanceClock(-120_000);
  expect(await thread.until(() => thread.repo.read("src/total.js", branch))).toBe(fixed);
});

test("a cancel whose webhook is late spares what was asked for after it", async () => {
  const first = held(fixBug);
  const thread = await world.issue({ turns: [first, done] });
  const late = held(undefined);
  world.github.faults.delivery({ effect: "delay", event: "issue_comment.created", until: late({}) });
  await thread.comment("@kody cancel");
  world.github.advanceClock(2000);
  await thread.comment("@kody implement");
  world.github.advanceClock(-2000);
  await first.reached;
  late.release();
  expect(await thread.nextReply()).toContain("Nothing was running");
  first.release();
  expect((await thread.ended()).core.status).toBe("succeeded");
});

test("closing the issue cancels its run", async () => {
  const first = held(fixBug);
  const thread = await world.issue({ turns: [first] });
  await thread.comment("@kody implement");
  await first.reached;
  await thread.repo.close(1);
  expect((await thread.ended()).text).toContain("closed the issue");
});

test("free text joins the agent's next turn, and a named command waits its turn", async () => {
  const first = held(fixBug);
  const thread = await world.issue({ turns: [first, done] });
  await thread.comment("@kody implement");
  await first.reached;
  await thread.comment("@kody Keep the API as it is");
  await thread.comment("@kody implement the second part");
  await thread.settled();
  world.model.script("the second part", [write("TWO.md"), done]);
  first.release();

  expect((await thread.ended()).core.attempts).toEqual({ implement: 2 });
  expect(lastHeard(thread.modelRequests[1])).toContain("Keep the API as it is");
  expect(thread.modelRequests).toHaveLength(4);
  expect(await thread.repo.read("TWO.md", branch)).toBeDefined();
});

test("free text that comes too late for the agent follows as the next command", async () => {
  const thread = await world.issue({ turns: [fixBug, done] });
  let open = () => {};
  const until = new Promise((resolve) => {
    open = resolve;
  });
  const fault = world.github.faults.request({ effect: "delay", method: "POST", path: /\/pulls$/, until });
  await thread.comment("@kody implement");
  await fault.struck;
  await thread.comment("@kody add the late notes");
  await thread.settled();
  thread.script([write("LATE.md"), done]);
  open();

  await thread.until(() => thread.repo.read("LATE.md", branch));
  expect(thread.modelRequests[2].prompt).toContain("add the late notes");
});

test("a question parks the run, and the answer resumes the same conversation after a restart", async () => {
  const thread = await world.issue({ turns: [fixBug, call("ask", { question: "Round up or down?" }), done] });
  await thread.comment("@kody implement");
  expect(await thread.nextReply()).toContain("Round up or down?");
  await thread.shows("Waiting for an answer");
  await world.restart();

  expect((await thread.run("@kody Down, always.")).core).toMatchObject({
    status: "succeeded",
    attempts: { implement: 1 },
  });
  expect(thread.modelRequests).toHaveLength(3);
  expect(lastHeard(thread.modelRequests[2])).toContain("Down, always.");
  expect(await thread.repo.read("src/total.js", branch)).toBe(fixed);
});

test("takeover pushes the work so far, and resume goes on from the person's commits after a restart", async () => {
  const stuck = held(done);
  const thread = await world.issue({ turns: [write("DRAFT.md"), stuck] });
  await thread.comment("@kody implement");
  await stuck.reached;
  await thread.comment("@kody takeover");
  expect(await thread.nextReply()).toMatch(
    new RegExp(`It's yours[\\s\\S]*git switch ${branch}[\\s\\S]*write DRAFT.md`),
  );
  expect(await thread.repo.read("DRAFT.md", branch)).toBeDefined();
  const theirs = await thread.repo.push(branch, { "THEIRS.md": "from a person\n" });
  await world.restart();

  thread.script([write("DRAFT.md"), bash("cat THEIRS.md"), fixBug, done]);
  expect((await thread.run("@kody resume I added a file")).core.status).toBe("succeeded");
  expect(lastHeard(thread.modelRequests[2])).toContain("I added a file");
  expect(thread.modelRequests[3].results[0].output).toContain("from a person");
  const { head } = await thread.pull();
  expect((await thread.repo.request("GET", `/git/commits/${head.sha}`)).parents[0].sha).toBe(theirs);
});

test("takeover is also a step", async () => {
  const profile = { inputs: [{ name: "issue" }], claudeCode: { tools: ["write"] } };
  const names = (...list) => list.map((script) => ({ script }));
  const scripts = {
    preflight: names("runFlow", "composePrompt"),
    postflight: names("parseAgentResult", "takeover", "verify", "commitAndPush", "ensurePr", "postIssueComment"),
  };
  const files = {
    ".kody/executables/pair/profile.json": JSON.stringify({ ...profile, scripts }),
    ".kody/executables/pair/prompt.md": "{{issue.body}}",
  };
  const thread = await world.issue({ files, turns: [write("DRAFT.md"), done] });
  await thread.comment("@kody pair");
  await thread.nextReply();
  const theirs = await thread.repo.push(branch, { "src/total.js": fixed });
  expect((await thread.run("@kody resume")).core.status).toBe("succeeded");
  expect(await thread.pull()).toMatchObject({ draft: false, head: { sha: theirs } });
});

test("retry --from redoes a step and those after it, and --fresh starts a new conversation", async () => {
  const thread = await world.issue({ turns: [fixBug, done, write("MORE.md"), done] });
  await thread.run();
  await thread.comment("@kody retry");
  expect(await thread.nextReply()).toContain("nothing to retry");
  await thread.comment("@kody retry --from nowhere");
  expect(await thread.nextReply()).toContain("`agent`, `parseAgentResult`");

  await thread.run("@kody retry --from agent");
  expect(thread.modelRequests.map(({ turn }) => turn)).toEqual([0, 1, 2, 3]);
  expect(await thread.repo.read("MORE.md", branch)).toBeDefined();

  thread.script([submit({ summary: "All is there." })]);
  await thread.run("@kody retry --fresh");
  expect(thread.modelRequests.at(-1).turn).toBe(0);
  await thread.pull();
});

test("an approval step records who decided, and an approval that came first does not count", async () => {
  const thread = await world.issue({ files: command("gate", { script: "approval", with: { message: "Ship it?" } }) });
  await thread.comment("@kody approve");
  expect(await thread.nextReply()).toContain("Nothing here waits for approval");
  await thread.comment("@kody gate");
  expect(await thread.nextReply()).toContain("Ship it?");
  await world.restart();
  await thread.repo.addCollaborator("ana");
  await thread.comment("@kody approve", "ana");
  expect((await thread.ended()).text).toMatch(/Succeeded[\s\S]*`ana` approved/);
});

test("a signal wakes its wait from the thread or over HTTP, and one that came early counts once", async () => {
  const thread = await world.issue({ files: command("deploy", { script: "waitForSignal", with: { name: "staged" } }) });
  await thread.comment("@kody signal Staged");
  expect((await thread.run("@kody deploy")).core.status).toBe("succeeded");

  await thread.comment("@kody deploy");
  await thread.shows("Waiting for the signal");
  await world.restart();
  expect((await thread.run("@kody signal staged")).core.attempts).toEqual({ deploy: 2 });

  await thread.comment("@kody deploy");
  const { runId } = await thread.shows("Waiting for the signal");
  const path = `/api/runs/${runId}/signals/staged`;
  expect((await fetch(`${world.kody.url}${path}`, { method: "POST" })).status).toBe(401);
  expect((await world.admin(path, { method: "POST" })).status).toBe(202);
  expect((await thread.ended()).core.attempts).toEqual({ deploy: 3 });
});

test("a wait's deadline survives a restart, and a parked run can be cancelled", async () => {
  const files = {
    ...command("brief", { script: "approval", with: { timeoutMinutes: 0.05 } }),
    ...command("long", { script: "approval" }),
  };
  const thread = await world.issue({ files });
  await thread.comment("@kody brief");
  await thread.until(() => thread.state());
  await world.restart();
  expect((await thread.ended()).text).toMatch(/Failed[\s\S]*Kody waited 3.0 s for approval/);

  await thread.comment("@kody long");
  await thread.shows("Waiting for approval");
  expect((await thread.run("@kody cancel")).core.status).toBe("cancelled");
});
