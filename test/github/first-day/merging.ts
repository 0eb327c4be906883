import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { readCi } from "../../../src/github/checks.ts";
import { openJobLog } from "../../../src/github/job-log.ts";
import { mergePull } from "../../../src/github/merging/merge.ts";
import { withRetries } from "../../../src/github/transport.ts";
import { useClient } from "../support.ts";

const scene = useClient();

async function withPull(files = { b: "b" }) {
  const world = await scene();
  const sha = await world.repo.push("topic", files);
  await world.repo.openPull({ head: "topic" });
  const merge = (at = sha, number = 1) => mergePull(world.api, { number, sha: at, prefer: ["squash"] });
  return { ...world, sha, merge };
}

const failed = { conclusion: "failure" };

test.each([
  ["a later run of the workflow replaces a failure", [failed, { round: 2 }], ["passed"]],
  ["and a pass", [{}, { ...failed, round: 2 }], ["failed"]],
  [
    "one that has yet to reach the job is waited for",
    [failed, { name: "build", conclusion: null, round: 2 }],
    ["pending", "pending"],
  ],
  ["the older run, run again, is the later one", [failed, { ...failed, round: 2 }, {}], ["passed"]],
  ["another workflow's job of that name replaces nothing", [failed, { workflow: "docs" }], ["failed", "passed"]],
  ["nor does the run for another event", [{ ...failed, event: "pull_request" }, {}], ["failed", "passed"]],
])("%s", async (_name, jobs, states) => {
  const { repo, api } = await scene();
  const sha = await repo.tip();
  for (const job of jobs) await repo.setCheck(sha, job);
  expect((await readCi(api, sha)).checks.map(({ state }) => state).sort()).toEqual(states);
});

test("a log that is not there as its job ends is asked for again", async () => {
  const { github, repo, api } = await scene();
  const { id } = await repo.setCheck(await repo.tip(), { ...failed, log: "FAIL two" });
  github.faults.request({ effect: "error-before", path: "/logs", status: 404 });
  const source = { apiUrl: github.url, job: id, signal: new AbortController().signal };
  expect(await withRetries(async () => text(await openJobLog(api, source)))).toContain("FAIL two");
});

test("a block that nothing explains may pass", async () => {
  const { github, merge } = await withPull();
  github.faults.lag({ of: "merge-state" });
  expect(await merge()).toMatchObject({ status: "blocked", mayPass: true });
  expect(await merge()).toMatchObject({ status: "merged" });
});

test("an approval that only a ruleset asks for is named", async () => {
  const { repo, merge } = await withPull();
  const rule = { type: "pull_request", parameters: { required_approving_review_count: 1 } };
  await repo.addRuleset([rule], { include: ["~DEFAULT_BRANCH"] });
  expect(await merge()).toMatchObject({ status: "blocked", needsReview: true });
});

test("a pull request that edits a workflow names the permission, and merges once it is granted", async () => {
  const { installation, merge } = await withPull({ ".github/workflows/ci.yml": "on: push" });
  expect(await merge()).toMatchObject({ reason: expect.stringContaining("Workflows") });
  installation.permissions.workflows = "write";
  expect(await merge()).toMatchObject({ status: "merged" });
});

test("a head that lags its branch is neither a move nor the commit to merge", async () => {
  const { github, repo, sha, merge } = await withPull();
  const pushed = await repo.push("topic", { c: "c" });
  github.faults.lag({ of: "head", times: 2 });
  expect(await merge(sha)).toEqual({ status: "head-moved", head: pushed });
  expect(await merge(pushed)).toMatchObject({ status: "merged" });
});

test("the bottom of a stack is merged, and nothing that would take other pull requests along", async () => {
  const { github, repo, merge } = await withPull();
  const top = await repo.push("top", { c: "c" }, { from: "topic" });
  await repo.openPull({ head: "top", base: "topic" });
  github.stack(repo.fullName, [1, 2]);
  expect(await merge(top, 2)).toMatchObject({ status: "blocked", reason: expect.stringContaining("stack") });
  expect(await merge()).toEqual({ status: "merged", commit: await repo.tip() });
  expect([await repo.read("b"), await repo.read("c")]).toEqual(["b", undefined]);
});
