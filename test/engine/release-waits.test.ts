import { expect, test } from "vitest";
import { useEngine } from "../support/engine.ts";
import { done, green, write } from "../support/project.ts";

/** No sweep comes during a test, so only a webhook can wake a run. */
const world = useEngine();

async function waitingForCi(rules = {}) {
  const thread = await world.issue({ files: green, config: { setup: "", ci: { settleSeconds: 0 } } });
  const { repo } = thread;
  await repo.protect("main", { checks: ["ci"], ...rules });
  await thread.comment("@kody release");
  await thread.shows("Waiting for CI on");
  const passCi = async () => repo.setStatus(await repo.tip("release/v1.0.1"), "success");
  const released = async () => expect((await thread.ended()).core.lastOutcome.type).toBe("RELEASE_COMPLETED");
  return { thread, repo, passCi, released };
}

test("CI and then a review wake a release", async () => {
  const { thread, repo, passCi, released } = await waitingForCi({ approvals: 1 });
  await passCi();
  expect(await thread.nextReply()).toContain("It needs an approving review");
  await repo.review(2, { event: "APPROVE" });
  await released();
});

test("a person who closes its pull request wakes it", async () => {
  const { thread, repo } = await waitingForCi();
  await repo.request("PATCH", "/pulls/2", { state: "closed" });
  expect(await thread.nextReply()).toContain("#2 was closed without being merged");
});

test("a writer's request for changes holds it with no rule that says so, and starts no fix", async () => {
  const { thread, repo, passCi, released } = await waitingForCi();
  await repo.as("stranger").review(2, { event: "REQUEST_CHANGES", body: "Never." });
  await repo.review(2, { event: "REQUEST_CHANGES", body: "Not today." });
  await thread.at(2).settled();
  await passCi();
  expect(await thread.nextReply()).toContain(`\`${repo.owner}\` has requested changes`);
  await repo.review(2, { event: "APPROVE" });
  await released();
  expect(await thread.at(2).state()).toBeUndefined();
});

test("what a model pushed to its pull request is released only on approval", async () => {
  const { thread, repo, passCi, released } = await waitingForCi();
  world.model.script("add the notice", [write("notice.js"), done]);
  await thread.at(2).run("@kody fix add the notice");
  await passCi();
  expect(await thread.nextReply()).toContain("Approve the release of");
  expect((await repo.pull(2)).merged_at).toBeNull();
  await thread.comment("@kody approve");
  await released();
});
