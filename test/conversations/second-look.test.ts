import { Redis } from "ioredis";
import { expect, test } from "vitest";
import { submit } from "../../sim/model/index.ts";
import { byRole } from "../support/flows.ts";
import { withinOneDay } from "../support/midnight.ts";
import { bash, done, fixBug, fixed, green, held, write } from "../support/project.ts";
import { parentsOf } from "../support/pulls.ts";
import { useRedis } from "../support/shared-redis.ts";
import { useWorld } from "../support/world.ts";

const redis = useRedis();
const world = useWorld({ env: () => ({ REDIS_URL: redis.url }) });
const config = { setup: "", quality: { testUnit: "grep -q 'a + b' src/total.js" } };
const shown = (reply) =>
  reply.replace(/\n\n(<sub>|<!--|The work so far is kept).*/s, "").replace(/`[0-9a-f]{7}`/g, "`SHA`");

/** A command whose last turn the model keeps back. */
async function underWay(thread, text, ...turns) {
  const last = held(done);
  thread.script([...turns, last]);
  await thread.comment(text);
  await last.reached;
  return last;
}

async function leakedOnMain(leak = { "key.txt": "hunter2\n" }) {
  const thread = await world.issue({ config });
  const clean = await thread.repo.tip();
  await thread.repo.push("main", leak);
  const rewrite = () => thread.repo.push("main", { "notes.md": "notes\n" }, { from: clean, force: true });
  return { thread, rewrite };
}

test("work on a base that loses a commit moves onto the new base, and is checked there", async () => {
  const { thread, rewrite } = await leakedOnMain();
  const last = await underWay(thread, "@kody implement", fixBug);
  const tip = await rewrite();
  last.release();

  expect((await thread.ended()).text).toContain("`main` was rewritten meanwhile");
  const { head, body } = await thread.pull();
  expect(await parentsOf(thread.repo, head.sha)).toEqual([tip]);
  expect(await thread.repo.read("key.txt", head.ref)).toBeUndefined();
  expect(await thread.repo.read("src/total.js", head.ref)).toBe(fixed);
  expect(body).not.toMatch(/key\.txt|notes\.md/);
});

test("work that builds on the lost commit's lines stops, shows none of them, and can start afresh", async () => {
  const { thread, rewrite } = await leakedOnMain({
    "src/total.js": "export const total = (a, b) => a - b; // hunter2\n",
  });
  const last = await underWay(thread, "@kody implement", fixBug);
  await rewrite();
  last.release();

  const reply = await thread.nextReply();
  expect(shown(reply)).toMatchInlineSnapshot(`
    "⚠️ **\`implement\` failed.** While Kody worked, \`main\` was rewritten and lost \`SHA\`. The work conflicts with the new history in \`src/total.js\`, so nothing was pushed.

    \`@kody retry --fresh\` starts again."
  `);
  expect(reply).not.toContain("hunter2");
  expect(await thread.repo.branches()).toEqual(["main"]);
  await thread.ended();
  expect((await thread.run("@kody retry --fresh")).core.status).toBe("succeeded");
});

test("a branch that already has the lost commit gets no more", async () => {
  const { thread, rewrite } = await leakedOnMain();
  thread.script([fixBug, done]);
  await thread.run();
  const { head } = await thread.pull();
  const last = await underWay(thread, "@kody implement more", write("more.txt"));
  await rewrite();
  last.release();

  expect(shown(await thread.nextReply())).toMatchInlineSnapshot(`
    "⚠️ **\`implement\` failed.** While Kody worked, \`main\` was rewritten and lost \`SHA\`. \`1-totals-are-wrong\` builds on it, so nothing was pushed.

    Rebase that branch or delete it, if it must not hold that commit. Then \`@kody retry --fresh\` starts again."
  `);
  expect(await thread.repo.tip(head.ref)).toBe(head.sha);
});

test("work for a pull request that was merged unheard gets a new one, and one that was closed gets none", async () => {
  for (const end of ["merge", "close"]) {
    const thread = await world.issue({ config, turns: [fixBug, done] });
    await thread.run();
    const first = await thread.pull();
    const last = await underWay(thread, "@kody implement more", write("more.txt"));
    const unheard = world.github.faults.delivery({ effect: "drop", event: ".closed", times: 2 });
    await (end === "merge" ? thread.repo.merge(2, "squash") : thread.repo.close(2));
    await world.github.delivered();
    unheard.remove();
    last.release();

    const state = await thread.ended();
    const [old, added] = await thread.repo.pulls();
    expect([old.body, old.head.sha]).toEqual([first.body, first.head.sha]);
    if (end === "close") {
      expect([state.core.status, added]).toEqual(["cancelled", undefined]);
    } else {
      expect([state.core.status, state.core.prUrl]).toEqual(["succeeded", added.html_url]);
      expect(await parentsOf(thread.repo, added.head.sha)).toEqual([await thread.repo.tip()]);
      expect(await thread.repo.read("more.txt", added.head.ref)).toBe("more.txt\n");
    }
  }
});

test("what a person writes between a failed edit and its repeat stays", async () => {
  const thread = await world.issue({ config, turns: [fixBug, done] });
  await thread.run();
  const last = await underWay(thread, "@kody implement more", write("more.txt"));
  const edit = { method: "PATCH", path: "/pulls/2" };
  const refusal = held(undefined);
  const refused = world.github.faults.request({
    ...edit,
    effect: "secondary-limit",
    retryAfter: 1,
    until: refusal({}),
  });
  last.release();
  await refused.struck;
  await thread.repo.request("PATCH", "/pulls/2", { body: `Mine.\n\n${(await thread.pull()).body}` });
  refusal.release();

  await thread.ended();
  const { body, head } = await thread.pull();
  expect(body).toMatch(new RegExp(`^Mine\\.\\n.*${head.sha.slice(0, 7)}`, "s"));
});

test("a command that was cancelled half-way is not run again, and a closed issue gets no pull request", async () => {
  const thread = await world.issue({ config, turns: [bash("echo x >> ran.txt; sleep 100"), fixBug, done] });
  const { runId } = await thread.comment("@kody implement").then(() => thread.shows("Running"));
  const activity = async () => (await (await world.admin(`/api/runs/${runId}`)).json()).run.progress.activity;
  await expect.poll(activity).toContain("sleep 100");
  await thread.run("@kody cancel");
  await thread.repo.close(1);

  expect((await thread.run("@kody retry")).core.status).toBe("cancelled");
  expect(shown((await thread.replies()).at(-1))).toMatchInlineSnapshot(`
    "🛑 **\`implement\` was cancelled.** #1 is closed, so Kody has stopped.

    Reopen it, and \`@kody retry\` goes on from here."
  `);
  expect(thread.modelRequests).toHaveLength(1);

  await thread.repo.request("PATCH", "/issues/1", { state: "open" });
  expect((await thread.run("@kody retry")).core.status).toBe("succeeded");
  expect(thread.modelRequests[1].results[0].output).toContain("interrupted");
});

test("what a person adds during one step of a flow reaches the later ones", async () => {
  const researched = held(submit({ summary: "It subtracts." }));
  const thread = await world.issue({ config });
  thread.script(byRole({ research: [researched, submit()], plan: [submit({ summary: "Add." })] }));
  await thread.comment("@kody spec");
  await researched.reached;
  await thread.comment("@kody use integer cents");
  await thread.settled();
  researched.release();

  expect((await thread.ended()).core.lastOutcome.type).toBe("SPEC_COMPLETED");
  expect(thread.modelRequests.at(-1).prompt).toMatch(/How to plan.*adds:\nuse integer cents/s);
});

test("a retry takes the fix that Kody asked for: a config, or a file on the base", async () => {
  const thread = await world.issue({ config: { ...config, setup: "test -f ready" }, turns: [fixBug, fixBug, done] });
  expect((await thread.run()).text).toContain("`test -f ready` failed");
  const tip = await thread.repo.push("main", { ready: "" });
  expect((await thread.run("@kody retry")).core.status).toBe("succeeded");
  expect(await parentsOf(thread.repo, (await thread.pull()).head.sha)).toEqual([tip]);

  await withinOneDay();
  for (const limit of [{ budgets: { day: 0.000001 } }, { agent: { maxTurns: 1 } }]) {
    const limited = await world.issue({
      config: { ...config, ...limit },
      turns: [fixBug, write("a"), write("b"), done],
    });
    expect((await limited.run()).core.status).toBe("failed");
    await limited.repo.push("main", { "kody.config.json": JSON.stringify(config) });
    expect((await limited.run("@kody retry")).core.status).toBe("succeeded");
    expect(limited.modelRequests.map(({ turn }) => turn)).toEqual([0, 1, 2, 3]);
  }
});

test("the checklist ticks no push that did not happen", async () => {
  const gaveUp = submit({ summary: "It cannot be done.", blocked: true });
  const thread = await world.issue({ config, files: green, turns: [gaveUp] });
  const { text } = await thread.run();
  expect(text).toContain("Nothing was pushed");
  expect(text.match(/^- \[.\] .*/gm)).toEqual(["- [x] Work on the task"]);
});

test.each([
  [
    "the App is suspended and unsuspended",
    "🛑 Cancelled",
    async (thread, runId) => {
      const installation = world.github.installation(thread.repo.owner);
      installation.suspend();
      const status = async () => (await (await world.admin(`/api/runs/${runId}`)).json()).run.status;
      await expect.poll(status).toBe("cancelled");
      installation.unsuspend();
    },
  ],
  [
    "Redis is flushed",
    "❌ Failed",
    async () => {
      const client = new Redis(redis.url);
      await client.flushall().finally(() => client.disconnect());
    },
  ],
])("when %s in mid-run, the comment and the label say so, and `retry` works", async (_what, status, disturb) => {
  const thread = await world.issue({ config });
  const last = await underWay(thread, "@kody implement", fixBug);
  await thread.until(async () => (await thread.repo.labels(1)).includes("kody:running"));
  await disturb(thread, (await thread.shows("Running")).runId);

  expect((await thread.ended()).text).toMatch(new RegExp(`^### ${status}.*\`@kody retry\``, "s"));
  expect(await thread.repo.labels(1)).not.toContain("kody:running");
  last.release();
  expect((await thread.run("@kody retry")).core.status).toBe("succeeded");
});

test("a write that GitHub answers after Redis was flushed does not hide the task's state", async () => {
  const thread = await world.issue({ config });
  let answer = () => {};
  const until = new Promise<void>((resolve) => {
    answer = resolve;
  });
  const slow = world.github.faults.request({ effect: "delay", method: "POST", path: /\/issues\/1\/labels$/, until });
  const last = await underWay(thread, "@kody implement", fixBug);
  await Promise.all([slow.struck, thread.shows("Running")]);
  const client = new Redis(redis.url);
  await client.flushall().finally(() => client.disconnect());
  answer();

  expect((await thread.ended()).text).toContain("Redis lost this run");
  last.release();
});
