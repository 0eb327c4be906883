import { describe, expect, test } from "vitest";
import { Repository } from "../../sim/github/person.ts";
import { submit } from "../../sim/model/index.ts";
import { asking } from "../support/flows.ts";
import { profile } from "../support/profiles.ts";
import { held } from "../support/project.ts";
import { openPull } from "../support/pull.ts";
import { parentsOf, personsPull } from "../support/pulls.ts";
import { useWorld } from "../support/world.ts";

const world = useWorld({ directGate: true });
const typeOf = (state) => state.core.lastOutcome.type;
const isMerged = async (repo) => (await repo.pull(1)).merged_at !== null;
const mergeRequests = (repo) =>
  world.github.requests.filter(({ method, path }) => method === "PUT" && path.includes(`${repo.fullName}/pulls`));

describe("merge", () => {
  test("waits for checks, statuses and required names, through a restart, and then squashes", async () => {
    const { thread, repo, head } = await personsPull(world);
    const base = await repo.tip();
    await repo.protect("main", { checks: ["late"] });
    await repo.setCheck(head, { conclusion: null });
    await repo.setStatus(head, "pending");
    await thread.comment("@kody merge");
    await thread.shows("Waiting for CI");
    await world.restart();
    await thread.comment("@kody status");
    expect(await thread.nextReply()).toContain(`Waiting for CI on \`${head.slice(0, 7)}\``);
    expect((await thread.run("@kody cancel")).core.status).toBe("cancelled");
    expect(await thread.nextReply()).toContain("`merge` was cancelled");
    await thread.comment("@kody retry");
    await thread.shows("Waiting for CI");
    await repo.setCheck(head);
    await repo.setStatus(head, "success");
    await repo.setCheck(head, { name: "late", conclusion: "skipped" });

    expect((await thread.ended()).core).toMatchObject({ phase: "shipped", lastOutcome: { type: "MERGE_COMPLETED" } });
    expect(await parentsOf(repo, await repo.tip())).toEqual([base]);
    expect(await thread.nextReply()).toMatch(/Merged #1 into `main`.* CI passed .*`late`/);
    expect(typeOf(await thread.run("@kody merge"))).toBe("MERGE_SKIPPED");
  });

  test("says when there was no CI, takes an allowed method, and survives a lost answer", async () => {
    const { thread, repo, head } = await personsPull(world);
    await repo.request("PATCH", "", { allow_squash_merge: false });
    const fault = world.github.faults.request({ effect: "error-after", method: "PUT", path: "/merge" });
    expect(typeOf(await thread.run("@kody merge"))).toBe("MERGE_COMPLETED");
    expect(fault.hits).toBe(1);
    expect((await parentsOf(repo, await repo.tip()))[1]).toBe(head);
    expect(await thread.nextReply()).toContain("No CI reported");
  });

  test("refuses a commit that was pushed during the wait", async () => {
    const { thread, repo, head } = await personsPull(world);
    await repo.setStatus(head, "pending");
    await thread.comment("@kody merge");
    await thread.shows("Waiting for CI");
    const newer = await repo.push("work", { "unseen.txt": "x" });
    expect(typeOf(await thread.ended())).toBe("MERGE_BLOCKED");
    expect(await thread.nextReply()).toContain(`head is now \`${newer.slice(0, 7)}\``);
    expect(await isMerged(repo)).toBe(false);
  });

  const container = (first, action) => ({
    children: [
      { exec: first, target: "pr", next: { [action]: "merge", "*": "abort" } },
      { exec: "merge", target: "pr", next: { "*": "done" } },
    ],
  });
  const table = (entry, action) => {
    const runWhen = { "data.taskState.core.lastOutcome.type": action };
    const postflight = [
      { script: "startFlow", with: { entry, target: "pr" } },
      { script: "dispatch", with: { next: "merge", target: "pr" }, runWhen },
      { script: "finishFlow" },
    ];
    return { role: "orchestrator", scripts: { preflight: [{ script: "skipAgent" }], postflight } };
  };
  const mergeAction = (thread) => thread.until(async () => (await thread.state())?.executables.merge?.lastAction.type);

  test.each([
    ["a container", "review", container("review", "REVIEW_PASS")],
    ["a table", "review", table("review", "REVIEW_PASS")],
    ["a container", "think", container("think", "THINK_COMPLETED")],
  ])("in %s takes nothing that was pushed during `%s`", async (_kind, _first, flow) => {
    const turn = held(submit({ summary: "Fine.", verdict: "PASS", findings: [] }));
    const inputs = [{ name: "pr" }];
    // It reads no commit, so the merge goes by the one that the command was given on.
    const files = { ...profile("ship", { inputs, ...flow }), ...asking("think", { inputs }) };
    const { thread, repo } = await personsPull(world, { files, turns: [turn] });
    await thread.comment("@kody ship");
    await turn.reached;
    await repo.push("work", { "unseen.txt": "x" });
    turn.release();
    expect(await mergeAction(thread)).toBe("MERGE_BLOCKED");
  });

  test.each([
    ["a container", container],
    ["a table", table],
  ])("in %s takes the commit that an earlier command pushed", async (_kind, flow) => {
    const files = profile("ship", { inputs: [{ name: "pr" }], ...flow("sync", "SYNC_COMPLETED") });
    const { thread, repo, head } = await personsPull(world, { files });
    await repo.push("main", { "new.txt": "x" });
    await thread.comment("@kody ship");
    expect(await mergeAction(thread)).toBe("MERGE_COMPLETED");
    expect(await repo.tip("work")).not.toBe(head);
  });

  test("as onPullRequest takes only a commit that a writer's event carried", async () => {
    const busy = held(submit({ summary: "Looked." }));
    world.github.faults.delivery({ effect: "drop", event: "pull_request.opened" });
    const { thread, repo } = await personsPull(world, { config: { onPullRequest: "merge" }, turns: [busy] });
    await thread.comment("@kody explain");
    await busy.reached;
    for (const text of ["one", "two"]) {
      await repo.push("work", { "seen.txt": text });
      await thread.settled();
    }
    world.github.faults.delivery({ effect: "drop", event: "pull_request.synchronize" });
    await repo.push("work", { "unseen.txt": "x" });
    busy.release();
    expect((await thread.ended()).core).toMatchObject({
      lastOutcome: { type: "MERGE_BLOCKED" },
      attempts: { merge: 1 },
    });

    await repo.push("work", { "seen.txt": "three" });
    expect(typeOf(await thread.ended())).toBe("MERGE_COMPLETED");
  });

  test("keeps the history of a branch that lives on", async () => {
    const { repo, thread } = await personsPull(world);
    const head = await repo.push("main", { "new.txt": "x" });
    const { number } = await repo.openPull({ head: "main", base: "work" });
    expect(typeOf(await thread.at(number).run("@kody merge"))).toBe("MERGE_COMPLETED");
    expect((await parentsOf(repo, await repo.tip("work")))[1]).toBe(head);
  });

  test.each([undefined, "stranger"])(
    "refuses what was pushed while the command was on its way, fork: %s",
    async (forkedBy) => {
      const thread = await openPull(world, { branch: "work", forkedBy });
      const { repo } = thread;
      const source = forkedBy ? new Repository(repo.as(forkedBy).person, forkedBy, repo.name, "main") : repo;
      let deliver: (value?: unknown) => void;
      const until = new Promise((resolve) => {
        deliver = resolve;
      });
      world.github.faults.delivery({ effect: "delay", event: "issue_comment", until });
      await thread.comment("@kody merge");
      world.github.advanceClock(2000);
      await source.push("work", { "unseen.txt": "x" });
      deliver();
      expect(await thread.nextReply()).toContain("after this command, so nothing was merged");
      expect(await isMerged(repo)).toBe(false);
    },
  );

  test("never tries past a missing review, and merges once it is there", async () => {
    const { thread, repo } = await personsPull(world);
    await repo.protect("main", { approvals: 1 });
    expect(typeOf(await thread.run("@kody merge"))).toBe("MERGE_BLOCKED");
    expect(await thread.nextReply()).toContain("needs an approving review");
    expect(mergeRequests(repo)).toEqual([]);

    await (await repo.addCollaborator("colleague")).review(1, { event: "APPROVE" });
    expect(typeOf(await thread.run("@kody merge"))).toBe("MERGE_COMPLETED");
    expect(mergeRequests(repo)).toHaveLength(1);
  });

  test("is blocked by a failed check that is not required", async () => {
    const { thread, repo, head } = await personsPull(world);
    await repo.setCheck(head);
    await repo.setStatus(head, "error", { context: "deploy" });
    expect(typeOf(await thread.run("@kody merge"))).toBe("MERGE_BLOCKED");
    expect(await thread.nextReply()).toMatch(/CI failed on .*: `deploy`\./);
    expect(await isMerged(repo)).toBe(false);
  });

  test.each([
    ["a draft", { draft: true }, {}],
    ["conflicts with its base", {}, { "notes.md": "other\n" }],
  ])("does not wait for CI when it is hopeless: %s", async (reason, options, onBase) => {
    const { thread, repo, head } = await personsPull(world, options);
    await repo.push("main", { "new.txt": "x", ...onBase });
    await repo.setStatus(head, "pending");
    expect(typeOf(await thread.run("@kody merge"))).toBe("MERGE_BLOCKED");
    expect(await thread.nextReply()).toContain(reason);
  });
});

describe("waitForCi", () => {
  function watching(options = {}) {
    const scripts = { preflight: [{ script: "waitForCi", with: options }], postflight: [] };
    return personsPull(world, { files: { ".kody/executables/await/profile.json": JSON.stringify({ scripts }) } });
  }
  const actionOf = async (thread) => typeOf(await thread.run("@kody await"));

  test("takes no CI, and a suite that stays empty, as its own outcome", async () => {
    const { thread, repo, head } = await watching({ initialWaitSeconds: 0.05 });
    await repo.request("POST", "/check-suites", { head_sha: head });
    expect(await actionOf(thread)).toBe("CI_NONE");
  });

  test("does not take the first green check for all of them", async () => {
    const { thread, repo, head } = await watching({ initialWaitSeconds: 600 });
    await repo.setCheck(head, { name: "quick" });
    await thread.comment("@kody await");
    await thread.shows("Waiting for CI");
    await repo.setCheck(head, { name: "slow", conclusion: "failure" });
    expect((await thread.ended()).core.lastOutcome).toMatchObject({ type: "CI_FAILED", payload: { checks: ["slow"] } });
  });

  test("follows the head, and reads past the first page", async () => {
    const { thread, repo, head } = await watching();
    await repo.setStatus(head, "pending");
    await repo.protect("main", { checks: ["last"] });
    await thread.comment("@kody await");
    await thread.shows("Waiting for CI");
    const newer = await repo.push("work", { "more.txt": "x" });
    await thread.shows(`CI on \`${newer.slice(0, 7)}\``);
    for (let index = 0; index < 100; index++) await repo.setStatus(newer, "success", { context: `shard ${index}` });
    await repo.setStatus(newer, "success", { context: "last" });
    expect((await thread.ended()).core.lastOutcome).toMatchObject({ type: "CI_PASSED", payload: { sha: newer } });
  });

  test.each(["cancelled", "action_required"])("does not pass a check that ended as %s", async (conclusion) => {
    const { thread, repo, head } = await watching({ maxFixCiAttempts: 0 });
    await repo.setCheck(head, { name: "lint" });
    await repo.setCheck(head, { conclusion });
    expect(await actionOf(thread)).toBe("CI_GIVEUP");
  });

  test("names a ruleset's check that never reports", async () => {
    const { thread, repo, head } = await watching({ timeoutMinutes: 0.005 });
    await repo.request("POST", "/rulesets", {
      name: "main",
      enforcement: "active",
      conditions: { ref_name: { include: ["~DEFAULT_BRANCH"] } },
      rules: [
        {
          type: "required_status_checks",
          parameters: { strict_required_status_checks_policy: false, required_status_checks: [{ context: "e2e" }] },
        },
      ],
    });
    await repo.setCheck(head);
    expect(await actionOf(thread)).toBe("CI_TIMEOUT");
    expect(await thread.nextReply()).toContain("still waiting for `e2e`");
  });

  test("never takes a failure to look for a pass", async () => {
    const { thread, repo, head } = await watching();
    await repo.setStatus(head, "success");
    await repo.setCheck(head, { conclusion: "failure" });
    world.github.faults.request({ effect: "error-before", path: "/check-runs", times: 5 });
    expect(await actionOf(thread)).toBe("CI_FAILED");
    world.github.faults.request({ effect: "forbidden", path: "/check-runs" });
    expect(await actionOf(thread)).toBe("AWAIT_FAILED");
  });
});
