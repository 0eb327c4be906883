import { describe, expect, test } from "vitest";
import { submit } from "../../sim/model/index.ts";
import { bash, buggy, done, fixBug, fixed, held, write } from "../support/project.ts";
import { parentsOf, personsPull } from "../support/pulls.ts";
import { useSharedWorld } from "../support/world.ts";

const world = useSharedWorld({ directGate: true });
const poem = (first, last = "end") => `${first}\n2\n3\n4\n5\n6\n7\n8\n${last}\n`;
const workflow = ".github/workflows/ci.yml";
const settled = submit({ summary: "Kept both titles." });

/** Both sides change the poem's first line, and the base changes its last line too. */
async function conflicting(turns = undefined) {
  const pull = await personsPull(world, {
    files: { "poem.txt": poem("start") },
    changes: { "poem.txt": poem("ours") },
    turns,
  });
  return { ...pull, base: await pull.repo.push("main", { "poem.txt": poem("theirs", "new end") }) };
}

/** Git merges these cleanly, but the base's new test fails on the branch's change. */
async function clashing(turns = undefined) {
  const pull = await personsPull(world, { files: { "limit.txt": "1" }, changes: { "limit.txt": "2" }, turns });
  const check =
    'import fs from "node:fs";\nif (fs.readFileSync("limit.txt", "utf8") !== "1") throw new Error("wrong limit");\n';
  await pull.repo.push("main", { "test/total.test.js": check });
  return pull;
}

test.each(["sync", "resolve", "revert abcd", "merge", "fix-ci"])(
  "%s on an issue with no pull request says so",
  async (command) => {
    const thread = await world.issue();
    await thread.comment(`@kody ${command}`);
    expect(await thread.nextReply()).toContain("works on a pull request, and this issue has none yet");
  },
);

describe("sync", () => {
  test("pushes a checked merge, with the base's workflows and tracked build output", async () => {
    const { thread, repo, head } = await personsPull(world, {
      files: { "dist/app.js": "old\n" },
      changes: { "dist/own.js": "own\n" },
    });
    const base = await repo.push("main", { [workflow]: "on: push\n", "dist/app.js": "new\n" });
    const state = await thread.run("@kody sync");

    expect(state.core.lastOutcome.type).toBe("SYNC_COMPLETED");
    expect(await parentsOf(repo, await repo.tip("work"))).toEqual([head, base]);
    const kept = await Promise.all([workflow, "dist/app.js", "dist/own.js"].map((path) => repo.read(path, "work")));
    expect(kept).toEqual(["on: push\n", "new\n", "own\n"]);
    expect(await thread.nextReply()).toMatch(/Merged `main` into `work`\. Pushed[\s\S]*\*\*test\*\* passed/);
    expect(await repo.labels(1)).toEqual(["kody:done"]);

    await thread.run("@kody sync");
    expect(await thread.nextReply()).toContain("`work` already has all of `main`");
  });

  test("names the conflicts and points to resolve", async () => {
    const { thread, repo, head } = await conflicting();
    expect((await thread.run("@kody sync")).core.lastOutcome.type).toBe("SYNC_FAILED");
    expect(await thread.nextReply()).toMatch(/conflicts with `main` in `poem.txt`[\s\S]*kody resolve/);
    expect(await repo.tip("work")).toBe(head);
  });

  test("pushes no merge that fails the gates", async () => {
    const { thread, repo, head } = await clashing();
    expect((await thread.run("@kody sync")).core.status).toBe("failed");
    expect(await thread.nextReply()).toMatch(/Nothing was pushed[\s\S]*wrong limit/);
    expect(await repo.tip("work")).toBe(head);
  });

  test("on an issue goes to Kody's pull request, whose body then lists only its own changes", async () => {
    const thread = await world.issue({ turns: [fixBug, done] });
    await thread.run();
    await thread.repo.push("main", { "elsewhere.txt": "x\n" });
    expect((await thread.run("@kody sync")).core.lastOutcome.type).toBe("SYNC_COMPLETED");

    const pull = await thread.pull();
    expect(await thread.repo.read("elsewhere.txt", pull.head.ref)).toBe("x\n");
    expect(pull.body).toContain(`clean checkout of ${pull.head.sha}`);
    expect(pull.body).not.toContain("elsewhere.txt");
  });

  test("pushes by itself in a profile that has no step for that", async () => {
    const scripts = { preflight: [{ script: "syncFlow" }, { script: "skipAgent" }], postflight: [] };
    const files = { ".kody/executables/catch-up/profile.json": JSON.stringify({ inputs: [{ name: "pr" }], scripts }) };
    const { thread, repo, head } = await personsPull(world, { files });
    const base = await repo.push("main", { "new.txt": "new\n" });
    expect((await thread.run("@kody catch-up")).core.lastOutcome.type).toBe("CATCH_UP_COMPLETED");
    expect(await parentsOf(repo, await repo.tip("work"))).toEqual([head, base]);
  });
});

describe("resolve", () => {
  test("has the agent settle conflicts, through a restart and someone else's push", async () => {
    const last = held(settled);
    const { thread, repo, head, base } = await conflicting([write("poem.txt", poem("both", "new end")), last]);
    await thread.comment("@kody resolve");
    await last.reached;
    await world.restart({ signal: "SIGTERM" });
    const theirs = await repo.push("work", { "meanwhile.txt": "mine\n" });
    last.release();

    expect((await thread.ended()).core.lastOutcome.type).toBe("RESOLVE_COMPLETED");
    expect(thread.modelRequests[0].prompt).toMatch(/<<<<<<< .*\nours\n[\s\S]*theirs\n>>>>>>>/);
    const [resolved, merged] = await parentsOf(repo, await repo.tip("work"));
    expect([...(await parentsOf(repo, resolved)), merged]).toEqual([head, base, theirs]);
    expect(await repo.read("poem.txt", "work")).toBe(poem("both", "new end"));
    expect(await thread.nextReply()).toMatch(/settled the conflicts in `poem.txt`[\s\S]*Kept both titles/);
  });

  test("pushes nothing when the agent says that it is done and leaves markers", async () => {
    const { thread, repo, head } = await conflicting([bash("git add -A"), ...Array(5).fill(settled)]);
    expect((await thread.run("@kody resolve")).core.lastOutcome.type).toBe("RESOLVE_FAILED");
    expect(await thread.nextReply()).toMatch(/Conflicts remain in `poem.txt`[\s\S]*Nothing was pushed/);
    expect(await repo.tip("work")).toBe(head);
  });

  test.each(["ours", "theirs"])("%s wins only where the sides conflict, and no agent runs", async (side) => {
    const { thread, repo } = await personsPull(world, {
      files: { "poem.txt": poem("start"), "old.txt": "old\n", [workflow]: poem("# start") },
      changes: { "poem.txt": poem("ours"), "old.txt": "edited\n", [workflow]: poem("# ours") },
    });
    await repo.push("main", { "poem.txt": poem("theirs", "new end"), "old.txt": null, [workflow]: poem("# theirs") });
    expect((await thread.run(`@kody resolve ${side}`)).core.lastOutcome.type).toBe("RESOLVE_COMPLETED");

    expect(await repo.read("poem.txt", "work")).toBe(poem(side, "new end"));
    expect(await repo.read(workflow, "work")).toBe(poem(`# ${side}`));
    expect(await repo.read("old.txt", "work")).toBe(side === "ours" ? "edited\n" : undefined);
    expect(await thread.nextReply()).toMatch(
      /where they conflict in .*`old.txt`, `poem.txt`[\s\S]*\*\*test\*\* passed/,
    );
    expect(thread.modelRequests).toEqual([]);
  });

  test("pushes a clean merge with no agent", async () => {
    const { thread, repo, head } = await personsPull(world);
    const base = await repo.push("main", { "new.txt": "new\n" });
    expect((await thread.run("@kody resolve")).core.lastOutcome.type).toBe("RESOLVE_COMPLETED");
    expect(await parentsOf(repo, await repo.tip("work"))).toEqual([head, base]);
    expect(thread.modelRequests).toEqual([]);
  });

  test("has the agent repair a clean merge that fails the gates", async () => {
    const { thread, repo } = await clashing([write("limit.txt", "1"), settled]);
    expect((await thread.run("@kody resolve")).core.lastOutcome.type).toBe("RESOLVE_COMPLETED");
    expect(thread.modelRequests[0].prompt).toContain("wrong limit");
    expect(await repo.read("limit.txt", "work")).toBe("1");
  });

  test("spends nothing on a conflict in a workflow", async () => {
    const { thread, repo } = await personsPull(world, { files: { [workflow]: "a\n" }, changes: { [workflow]: "b\n" } });
    await repo.push("main", { [workflow]: "c\n" });
    await thread.run("@kody resolve");
    expect(await thread.nextReply()).toContain("which the agent may not change");
    expect(thread.modelRequests).toEqual([]);
  });
});

describe("revert", () => {
  test("undoes commits newest first, however they are written, and keeps the others", async () => {
    const { thread, repo, head } = await personsPull(world, { changes: { "notes.md": "one\n" } });
    const second = await repo.push("work", { "notes.md": "two\n" }, { message: "Fixes #9" });
    const third = await repo.push("work", { "kept.txt": "kept\n" });
    const command = `@kody revert \`${head.slice(0, 8).toUpperCase()}\`, and https://github.com/o/r/pull/1/commits/${second}.`;
    expect((await thread.run(command)).core.lastOutcome.type).toBe("REVERT_COMPLETED");

    expect([await repo.read("notes.md", "work"), await repo.read("kept.txt", "work")]).toEqual([undefined, "kept\n"]);
    const [first] = await parentsOf(repo, await repo.tip("work"));
    expect(await parentsOf(repo, first)).toEqual([third]);
    const { message } = await repo.request("GET", `/git/commits/${first}`);
    expect(message).toContain(`This reverts commit ${second}.`);
    expect(message).not.toContain("Fixes #9");

    expect((await thread.run(`@kody revert ${head}`)).core.lastOutcome.type).toBe("REVERT_NO_CHANGE");
  });

  test("is pushed even if the gates then fail, and says so", async () => {
    const { thread, repo, head } = await personsPull(world, {
      files: { "src/total.js": buggy },
      changes: { "src/total.js": fixed },
    });
    await thread.run(`@kody revert ${head}`);
    expect(await repo.read("src/total.js", "work")).toBe(buggy);
    expect(await thread.nextReply()).toMatch(/^⚠️ Reverted .* Gates failed: `test`/);
  });

  test("changes nothing for a conflict, a foreign commit, the first commit or words", async () => {
    const { thread, repo, head } = await personsPull(world, { changes: { "notes.md": "one\n" } });
    const tip = await repo.push("work", { "notes.md": "two\n" });
    const refusals = {
      [head]: "conflicts with later changes to `notes.md`",
      [await repo.push("other", { "x.txt": "x" })]: "is not a commit of this pull request's branch",
      [await repo.tip()]: "the repository's first commit",
      "the last one": "`the` is not a commit's SHA",
    };
    for (const [shas, reason] of Object.entries(refusals)) {
      expect((await thread.run(`@kody revert ${shas}`)).core.lastOutcome.type).toBe("REVERT_FAILED");
      expect(await thread.nextReply()).toContain(reason);
    }
    expect(await repo.tip("work")).toBe(tip);
  });
});

test("as onPullRequest, a sync with nothing to merge posts nothing and records no result", async () => {
  const { thread } = await personsPull(world, { config: { onPullRequest: "sync" } });
  expect((await thread.shows("already has all")).core.lastOutcome).toBeNull();
  expect(await thread.replies()).toEqual([]);
});
