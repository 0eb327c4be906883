import { expect, test } from "vitest";
import { call, say, submit } from "../../sim/model/index.ts";
import { byRole, command, rolesAsked } from "../support/flows.ts";
import { bash, done, fixBug, fixed } from "../support/project.ts";
import { useSharedWorld } from "../support/world.ts";

const world = useSharedWorld();

const planned = submit({ summary: "1. In `src/total.js`, add." });
const gaveUp = submit({ summary: "The issue names no product.", blocked: true });

async function personsPull(thread, by = thread.repo) {
  await by.push(`${by.owner}-topic`, { "src/total.js": fixed }, { from: "main" });
  const head = `${by.owner}:${by.owner}-topic`;
  const pull = await thread.repo.as(by.owner).openPull({ head, title: "Add up", body: thread.tag });
  return thread.at(pull.number);
}

test("research feeds the plan, which implement follows, reporting where it left it", async () => {
  const thread = await world.issue();
  const earlier = await personsPull(thread);
  const strangers = await personsPull(thread, await thread.repo.as("passer-by").fork());
  const found = submit({ summary: "`total` subtracts.", priorArt: [earlier.number, strangers.number, 99] });
  const departed = submit({ summary: "It adds.", departures: "No new test was needed." });
  thread.script(byRole({ research: [found], plan: [planned], implement: [fixBug, departed] }));

  expect((await thread.run("@kody research")).core).toMatchObject({ phase: "research", status: "succeeded" });
  expect(await thread.nextReply()).toMatch(/^## Research for issue #1\n\n`total` subtracts\./);

  const { artifacts } = await thread.run("@kody plan keep the signature");
  const shown = (await thread.repo.comments(1)).find(({ id }) => id === artifacts.plan.commentId);
  expect(shown.body).toMatch(/^## Plan for issue #1\n\n1\. In `src\/total.js`, add\./);
  const { prompt } = thread.modelRequests[1];
  expect(prompt).toMatch(/`total` subtracts[\s\S]*#2, open: Add up[\s\S]*\+export[\s\S]*keep the signature/);
  expect(prompt).toMatch(/#3, open\n\n\[from a fork/);

  await thread.run("@kody implement");
  expect(thread.modelRequests[2].prompt).toContain("report any departure.\n\n1. In `src/total.js`, add.");
  expect((await thread.repo.pull(4)).body).toContain("**Departures from the plan:** No new test was needed.");
});

test.each(["research", "plan", "explain why"])("%s pushes nothing, whatever the model does", async (typed) => {
  const tries = bash("echo x > src/total.js; git commit -qam x; git push origin HEAD:refs/heads/x; cat src/total.js");
  const thread = await world.issue({ turns: [tries, submit({ summary: "Seen." })] });
  const tip = await thread.repo.tip();
  expect((await thread.run(`@kody ${typed}`)).core.status).toBe("succeeded");

  expect(thread.modelRequests[0].tools.map(({ name }) => name)).not.toContain("write");
  expect([await thread.repo.branches(), await thread.repo.tip()]).toEqual([["main"], tip]);
  expect(await thread.nextReply()).toContain("Seen.");
});

test.each([
  ["research", gaveUp, "The issue names no product."],
  ["plan", gaveUp, "`@kody plan <what it needs to know>`"],
  ["plan", submit({ summary: " " }), "The agent's plan is empty."],
  ["explain", say("FAILED: There is no such module."), "There is no such module."],
  ["classify", submit({ summary: "A bug, or else a feature." }), "The agent chose no flow."],
])("%s that fails says why, stores nothing and starts nothing", async (name, turn, why) => {
  const thread = await world.issue({ turns: [turn] });
  const state = await thread.run(`@kody ${name}`);

  expect(state.core).toMatchObject({ status: "failed", lastOutcome: { type: `${name.toUpperCase()}_FAILED` } });
  expect(state.artifacts).toEqual({});
  expect(await thread.nextReply()).toContain(why);
});

test("commands for an issue refuse a person's pull request", async () => {
  const pull = await personsPull(await world.issue());
  for (const name of ["research", "plan", "classify", "reproduce", "feature", "bug", "chore", "spec"]) {
    await pull.comment(`@kody ${name}`);
    expect(await pull.nextReply()).toContain(`\`${name}\` works on an issue`);
  }
  expect(pull.modelRequests).toEqual([]);
});

test("explain reads a fork's pull request, and refuses one that is closed", async () => {
  const thread = await world.issue();
  const pull = await personsPull(thread, await thread.repo.as("outsider").fork());
  const showDiff = ({ prompt }) => bash(prompt.match(/`(git diff \w+ HEAD)`/)[1]);
  pull.script([showDiff, submit({ summary: "It makes `total` add." })]);
  await pull.run("@kody explain what changes for callers?");

  expect(pull.modelRequests[0].prompt).toMatch(/<untrusted author="outsider">[\s\S]*what changes for callers\?/);
  expect(pull.modelRequests[1].results[0].output).toContain(`+${fixed}`.trim());
  expect(await pull.nextReply()).toContain("It makes `total` add.");

  await thread.repo.close(pull.number);
  await pull.run("@kody explain");
  expect(await pull.nextReply()).toContain("Pull request #2 is closed.");
});

test("a plan asked for on Kody's pull request reads that branch, and is posted on the issue", async () => {
  const turns = byRole({ implement: [fixBug, done], plan: [call("read", { path: "src/total.js" }), planned] });
  const thread = await world.issue({ turns });
  await thread.run();
  await thread.at(2).comment("@kody plan");
  await thread.ended();

  expect(thread.modelRequests.at(-1).results[0].output).toContain("a + b");
  expect(await thread.nextReply()).toContain("## Plan for issue #1");
  expect(await thread.at(2).nextReply()).toMatch(/\[The plan\]\(.*#issuecomment-\d+\) is ready/);
});

test("classify goes by label with no spend, else by the agent, and queues the flow without a command", async () => {
  const scripts = { research: [submit({ summary: "Found." })], plan: [planned] };
  const labelled = await world.issue({ labels: ["question", "RFC"], turns: byRole(scripts) });
  const state = await labelled.run("@kody classify mind the cents");

  expect(rolesAsked(labelled)).toEqual(["research", "plan"]);
  expect(labelled.modelRequests[1].prompt).toContain("mind the cents");
  expect(state.executables.classify.lastAction).toMatchObject({
    type: "CLASSIFIED_AS_SPEC",
    payload: { source: "label" },
  });
  expect(await labelled.nextReply()).toContain("Classified as `spec`. It has the label `RFC`.");
  expect((await labelled.replies()).at(-1)).toMatch(/`spec` is done[\s\S]*`@kody implement` follows it/);
  expect((await labelled.repo.labels(1)).sort()).toEqual(["RFC", "kody-flow:spec", "kody:done", "question"]);

  for (const choice of [
    { classification: "spec", summary: "No bug." },
    { summary: "classification: Spec\nreason: No bug." },
  ]) {
    const thread = await world.issue({ turns: byRole({ ...scripts, classify: [submit(choice)] }) });
    expect((await thread.run("@kody classify")).core.lastOutcome.type).toBe("SPEC_COMPLETED");
    expect(await thread.nextReply()).toContain("Classified as `spec`. No bug.");
  }
});

test("a profile that requires departures reminds the agent once, then fails", async () => {
  const profile = { lifecycle: "pr-branch", scripts: { postflight: [{ script: "requirePlanDeviations" }] } };
  const files = command("make", profile, "Role: make\n\n{{issue.body}}\n\n{{planBlock}}");
  const thread = await world.issue({ files, turns: byRole({ plan: [planned], make: [fixBug, done, done] }) });
  await thread.run("@kody plan");
  expect((await thread.run("@kody make")).core.lastOutcome.payload.reason).toMatch(/whether it kept to the plan/);
  expect(await thread.repo.pulls()).toEqual([]);

  thread.script([fixBug, done, say("DONE\nPLAN_DEVIATIONS: none\nPR_SUMMARY:\nIt adds.")]);
  expect((await thread.run("@kody make")).core.status).toBe("succeeded");
});

test("after Redis is wiped, a plan too large for the state comes back from its comment as it was", async () => {
  const steps = Array.from({ length: 50 }, (_, index) => `${index + 1}. Change a < b${" and so on".repeat(110)}.`);
  const plan = `## Approach\n\n${steps.join("\n")}\n\n\`\`\`ts\nconst a = 1;\n\`\`\``;
  const thread = await world.issue({ turns: byRole({ plan: [submit({ summary: plan })], implement: [fixBug, done] }) });
  const { artifacts } = await thread.run("@kody plan");
  expect(artifacts.plan.content).toBeUndefined();

  await world.restart({ wipe: true });
  await thread.run("@kody implement");
  expect(thread.modelRequests.at(-1).prompt).toContain(`report any departure.\n\n${plan}\n\n# How to work`);
});
