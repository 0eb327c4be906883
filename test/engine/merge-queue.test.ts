import { expect, test } from "vitest";
import { submit } from "../../sim/model/index.ts";
import { useEngine } from "../support/engine.ts";
import { masked } from "../support/masked.ts";
import { fixBug, fixed, green } from "../support/project.ts";
import { personsPull } from "../support/pulls.ts";

const world = useEngine();

const onMain = { include: ["~DEFAULT_BRANCH"] };
const pattern = (type, operator, text) => ({ type, parameters: { operator, pattern: text } });
const queueRules = [
  { type: "merge_queue", parameters: { merge_method: "SQUASH" } },
  { type: "required_status_checks", parameters: { required_status_checks: [{ context: "test" }] } },
].map((rule) => ({ ...rule, parameters: { ...settingsOf(rule.type), ...rule.parameters } }));

/** What GitHub wants to be told of such a rule, and the simulator does not read. */
function settingsOf(type) {
  if (type !== "merge_queue") return { strict_required_status_checks_policy: true };
  const sizes = { max_entries_to_build: 1, max_entries_to_merge: 1, min_entries_to_merge: 1 };
  const times = { check_response_timeout_minutes: 60, min_entries_to_merge_wait_minutes: 0 };
  return { ...sizes, ...times, grouping_strategy: "ALLGREEN" };
}

/** The commit that the queue is testing, once Kody has nothing left to do. */
async function inQueue(repo) {
  await world.idle();
  const branch = (await repo.branches()).find((name) => name.startsWith("gh-readonly-queue/main/"));
  return branch && repo.tip(branch);
}

test("signatures, sign-off, conventional titles, a template and a queue take one `implement` and one `merge`", async () => {
  const summary = "## What\n\n`total` adds.\n\n- [ ] I have signed the CLA";
  const thread = await world.issue({
    files: { ".github/pull_request_template.md": "## What\n\n- [ ] I have signed the CLA\n" },
    config: { git: { signOff: true, branchPrefix: "kody/" }, ci: { settleSeconds: 0 } },
    turns: [fixBug, submit({ summary, title: "Add up totals", commit_message: "fix(cart): add up totals" })],
  });
  const { repo } = thread;
  const commitRules = [
    { type: "required_signatures" },
    pattern("commit_message_pattern", "regex", "^(feat|fix|chore)(\\(\\w+\\))?: "),
    pattern("commit_message_pattern", "contains", "Signed-off-by: "),
  ];
  await repo.addRuleset([...commitRules, ...queueRules], onMain);
  await repo.addRuleset([pattern("branch_name_pattern", "starts_with", "kody/")]);

  await thread.run("@kody implement");
  const { head, body, draft } = await thread.pull();
  expect([head.ref, draft]).toEqual(["kody/1-totals-are-wrong", false]);
  expect(thread.modelRequests[0].prompt).toContain("I have signed the CLA");
  expect(body).toContain(summary);
  await thread.comment("@kody merge");
  expect(await inQueue(repo)).toBeUndefined();
  await repo.setCheck(head.sha);
  const tested = await inQueue(repo);
  expect((await thread.state()).text).toContain("Waiting for the merge queue to merge #2");
  await repo.setCheck(tested);

  expect((await thread.ended()).core.lastOutcome.type).toBe("MERGE_COMPLETED");
  expect(masked(await thread.nextReply())).toMatchInlineSnapshot(
    `"✅ Merged #2 into \`main\` as <sha>. CI passed on \`<sha>\`: \`test\`."`,
  );
  const { sha, commit } = await repo.request("GET", "/commits/main");
  expect([sha, commit.verification.verified, await repo.read("src/total.js")]).toEqual([tested, true, fixed]);
  expect(commit.message).toMatch(/^fix\(cart\): add up totals \(#2\)\n.*\nSigned-off-by: kody\[bot\] /s);
  expect((await repo.issue(1)).state).toBe("closed");
});

test("what the queue drops or a person takes out is not put back, and `cancel` takes it out", async () => {
  const { thread, repo, head } = await personsPull(world);
  const main = await repo.push("main", { other: "" });
  await repo.addRuleset(queueRules, onMain);
  await repo.setCheck(head);

  await thread.comment("@kody merge");
  await repo.setCheck(await inQueue(repo), { conclusion: "failure" });
  expect(await thread.nextReply()).toMatch(/not merged.*queue dropped it.*it fails `test`/);
  expect(await inQueue(repo)).toBeUndefined();

  // The queue's next commit is another one, which has not failed.
  await repo.request("PATCH", "/pulls/1", { title: "Add notes" });
  await thread.comment("@kody merge");
  expect(await inQueue(repo)).toBeDefined();
  const query = "mutation($id: ID!) { dequeuePullRequest(input: {id: $id}) { clientMutationId } }";
  await repo.person.request("POST", "/graphql", { query, variables: { id: (await repo.pull(1)).node_id } });
  expect(await thread.nextReply()).toContain(`\`${repo.owner}\` took it out of the merge queue.`);

  await thread.comment("@kody merge");
  expect(await inQueue(repo)).toBeDefined();
  await thread.comment("@kody cancel");
  expect([await inQueue(repo), await repo.tip()]).toEqual([undefined, main]);
});

test.each([false, true])("a stack is merged on request, if all of it is ready (queue: %s)", async (hasQueue) => {
  const { thread: bottom, repo, head } = await personsPull(world);
  const top = await repo.push("top", { top: "top" }, { from: "work" });
  const thread = bottom.at((await repo.openPull({ head: "top", base: "work" })).number);
  world.github.stack(repo.fullName, [1, 2]);
  await repo.setCheck(top);
  if (hasQueue) await repo.addRuleset(queueRules, onMain);
  else {
    await repo.setCheck(head, { conclusion: "failure" });
    await thread.comment("@kody merge");
    expect(await thread.nextReply()).toContain("would also merge #1. `@kody merge --stack`");
    await thread.comment("@kody merge --stack");
    expect(await thread.nextReply()).toMatch(/#1, below it in the stack, is not ready. CI failed/);
  }

  await repo.setCheck(head, { round: 2 });
  if (hasQueue) {
    await thread.comment("@kody merge --stack");
    expect(await inQueue(repo)).toBeDefined();
    await thread.comment("@kody cancel");
    expect(await inQueue(repo)).toBeUndefined();
    await thread.nextReply();
  }
  await thread.comment("@kody merge --stack");
  for (let tested = await inQueue(repo); tested; tested = await inQueue(repo)) await repo.setCheck(tested);
  expect(await thread.nextReply()).toMatch(/Merged #2 into `main` as \w+\. So is the stack below it: #1\./);
  expect([await repo.read("notes.md"), await repo.read("top")]).toEqual(["notes\n", "top"]);
});

test("a release goes through the queue, and its tag is on the queue's commit", async () => {
  const thread = await world.issue({ files: green, config: { setup: "", ci: { settleSeconds: 0 } } });
  const { repo } = thread;
  await repo.addRuleset([{ type: "required_signatures" }, ...queueRules], onMain);
  await thread.comment("@kody release");
  await world.idle();
  await repo.setCheck(await repo.tip("release/v1.0.1"));
  const tested = await inQueue(repo);
  await repo.setCheck(tested);
  expect((await thread.ended()).core.lastOutcome.type).toBe("RELEASE_COMPLETED");
  expect((await repo.request("GET", "/commits/v1.0.1")).sha).toBe(tested);
});
