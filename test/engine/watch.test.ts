import { expect, test } from "vitest";
import { submit } from "../../sim/model/index.ts";
import { MINUTE, useEngine } from "../support/engine.ts";
import { byRole, rolesAsked } from "../support/flows.ts";
import { masked } from "../support/masked.ts";
import { fixBug, held, write } from "../support/project.ts";
import { parentsOf, personsPull } from "../support/pulls.ts";

const engine = useEngine();
const reply = async (thread) => masked(await thread.nextReply());
const status = async (thread) => {
  await engine.idle();
  return masked((await thread.state()).text);
};

test("a watch repairs CI, merges the base and acts on a writer's review, then ends and does not merge", async () => {
  const turns = byRole({
    "fix-ci": [write("lint.md"), submit({ summary: "Linted." })],
    fix: [write("asked.md"), submit({ summary: "As asked." })],
  });
  const { thread, repo, head } = await personsPull(engine, { turns });
  const pass = async () => repo.setCheck(await repo.tip("work"), { name: "lint" });
  const bo = await repo.addCollaborator("bo");
  await repo.protect("main", { checks: ["lint"], approvals: 1 });
  await thread.comment("@kody watch");
  expect(await status(thread)).toContain("Waiting for CI on");

  await repo.setCheck(head, { name: "lint", conclusion: "failure" });
  expect(await reply(thread)).toContain("Linted.");
  await pass();
  await repo.as("stranger").review(thread.number, { body: "Add a miner." });
  expect(await status(thread)).toContain("Waiting for a person (it needs an approving review)");
  expect(await repo.labels(thread.number)).toEqual(["kody:watching"]);

  await engine.restart();
  const main = await repo.push("main", { "new.md": "new\n" });
  expect(await reply(thread)).toContain("Merged `main` into `work`");
  expect(await parentsOf(repo, await repo.tip("work"))).toContain(main);
  await bo.review(thread.number, { event: "REQUEST_CHANGES", body: "Say what was asked." });
  expect(await reply(thread)).toContain("As asked.");
  await pass();
  expect(await status(thread)).toContain("a reviewer has requested changes");

  await bo.review(thread.number, { event: "APPROVE" });
  expect(await reply(thread)).toMatchInlineSnapshot(`
    "✅ **#1 can be merged, so the watch has ended.** CI passed on \`<sha>\`: \`lint\`. \`@kody merge\` merges it.

    <sub>4 turns · <usage></sub>"
  `);
  expect(await status(thread)).toMatchInlineSnapshot(`
    "### ✅ Succeeded · \`watch\`

    #1 can be merged. CI passed on \`<sha>\`: \`lint\`.

    - [x] Repair CI
    - [x] Merge the base
    - [x] Act on a review
    - [x] Watch the pull request

    - **Pull request:** <url>/<owner>/shop/pull/1
    - **Gates:** ✅ test passed
    - **Model:** \`groq/llama-3.3-70b-versatile\`
    - **Used:** 4 turns · <usage> · <seconds>
    - **Log:** \`/runs/<run>\` on Kody's server, asked by \`<owner>\`"
  `);
  expect(rolesAsked(thread)).toEqual(["fix-ci", "fix"]);
  expect(await repo.tip()).toBe(main);
});

test("on Kody's own pull request a watch takes the place of automatic repair, and stops at its cap", async () => {
  const thread = await engine.issue();
  const done = submit({ summary: thread.tag });
  thread.script(byRole({ implement: [fixBug, done], "fix-ci": [write("lint.md"), done] }));
  const fail = async () => thread.repo.setCheck((await thread.pull()).head.sha, { conclusion: "failure" });
  await thread.run();
  await thread.comment("@kody watch --rounds 1");
  await engine.idle();
  await fail();
  await engine.idle();
  await fail();
  await engine.idle();
  expect(masked((await thread.replies()).at(-1))).toContain("stopped watching #2.** CI still fails after 1 round.");
  expect(rolesAsked(thread)).toEqual(["implement", "fix-ci"]);
});

test("a new watch replaces the old, unwatch ends it alone, and so does a person's merge", async () => {
  const { thread, repo, head } = await personsPull(engine, { turns: [] });
  await repo.setCheck(head, { conclusion: null });
  for (const text of ["unwatch", "watch", "watch", "sync --in 1h", "unwatch"]) {
    await thread.comment(`@kody ${text}`);
    await engine.idle();
  }
  await repo.setCheck(head, { conclusion: "failure" });
  await thread.comment("@kody status");
  expect(await reply(thread)).toBe("Kody is not watching this.");
  await thread.nextReply();
  expect(await reply(thread)).toContain("`<owner>` ended the watch.");
  expect(await reply(thread)).toMatch(/Cancelled · `watch`.*Put off.*`sync`/s);

  await repo.push("work", { "notes.md": "more\n" });
  await repo.protect("main", { checks: ["test"] });
  await thread.comment("@kody watch");
  await engine.idle();
  await repo.merge(thread.number);
  expect(await reply(thread)).toContain("**Dropped:**");
  expect(await reply(thread)).toContain("#1 is merged, so the watch has ended.");
  expect(thread.modelRequests).toHaveLength(0);
});

test("a round that a bot's rebase overtakes is void, and retry reaches a command that failed beside the watch", async () => {
  const turn = held(write("lint.md"));
  const { thread, repo, head } = await personsPull(engine, { turns: [turn, submit({ summary: "Linted." })] });
  await repo.protect("main", { approvals: 1 });
  await repo.setCheck(head, { conclusion: "failure" });
  await thread.comment("@kody watch");
  await turn.reached;
  const bot = await repo.addCollaborator("dependabot[bot]");
  const rebased = await bot.push("work", { "notes.md": "newer\n" }, { from: "main", force: true });
  turn.release();
  expect(await reply(thread)).toContain("The watch goes on from the new head.");
  expect(await repo.tip("work")).toBe(rebased);

  await thread.comment("@kody revert abcdef");
  const failure = await reply(thread);
  await engine.skip(20 * MINUTE);
  expect(await status(thread)).toContain("Waiting · `watch`");
  await thread.comment("@kody retry");
  expect(await reply(thread)).toBe(failure);
});
