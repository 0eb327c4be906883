import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { statusOf } from "../../../src/github/failure.ts";
import * as lookups from "../../../src/github/lookups.ts";
import { ensurePullRequest } from "../../../src/github/pulls.ts";
import { getReleasePull } from "../../../src/github/releases.ts";
import { useClient } from "../support.ts";

const scene = useClient();

test.each([401, 403, 404])("a new token that gets %i at first is given time, and no other is made", async (status) => {
  const { github, repo, api, mints } = await scene({ private: true });
  github.faults.lag({ of: "token", status, probability: 1 });
  expect(await lookups.canWrite(api, repo.owner)).toBe(true);
  expect(mints()).toBe(1);
});

test("what is really not there is told at once, by a token that works", async () => {
  const { github, api } = await scene();
  await lookups.branchTip(api, "main");
  const before = github.requests.length;
  expect(await lookups.branchTip(api, "none")).toBeUndefined();
  expect(github.requests.length - before).toBe(1);
});

test("a permission counts as soon as it is granted", async () => {
  const { repo, api, installation } = await scene();
  await repo.openIssue({ title: "One" });
  Object.assign(installation.permissions, { issues: "read", pull_requests: "read" });
  const label = () => api.send("POST", "issues/1/labels", { labels: ["kody"] });
  await expect(label()).rejects.toMatchObject({ code: "permission" });
  installation.permissions.issues = "write";
  await label();
  expect(await repo.labels(1)).toEqual(["kody"]);
});

test.each([
  { resource: "PullRequestReview", code: "abuse", field: "base" },
  { resource: "PullRequest", code: "custom", message: "was submitted too quickly" },
])("a 422 for writing too quickly is a pause, and no verdict on the request: %o", async (problem) => {
  const { github, repo, api, pauses } = await scene();
  await repo.push("topic", { b: "b" });
  const body = { message: "Validation Failed", errors: [problem] };
  github.faults.request({ effect: "answer", method: "POST", path: "/pulls", status: 422, body });
  const pull = { head: "topic", base: "main", title: "B", body: "", draft: true };
  const error = await ensurePullRequest(api, pull).catch((failure) => failure);
  expect([error.retryable, statusOf(error), pauses, await repo.pulls()]).toEqual([true, 429, [60_000], []]);
});

test.each([
  [{ type: "RATE_LIMIT", message: "API rate limit already exceeded" }, { retryAfterMs: 60_000 }],
  [{ type: "RATE_LIMITED", message: "API rate limit exceeded" }, { retryAfterMs: 60_000 }],
  [{ type: "UNPROCESSABLE", message: "was submitted too quickly" }, { retryAfterMs: 60_000 }],
  [{ message: "Something went wrong while executing your query. Please include `1A:2B`" }, "answered"],
  [{ type: "NOT_FOUND", message: "Could not resolve to a node" }, { retryable: false }],
])("GraphQL's %o", async (error, outcome) => {
  const { github, repo, api } = await scene();
  await lookups.branchTip(api, "main");
  github.faults.request({ effect: "answer", path: "/graphql", body: { data: null, errors: [error] } });
  const query = `{ repository(owner: "${repo.owner}", name: "shop") { name } }`;
  const answer = api.graphql(query, {}, z.unknown());
  if (outcome === "answered") expect(await answer).toEqual({ repository: { name: "shop" } });
  else await expect(answer).rejects.toMatchObject(outcome);
});

test("a deprecated route is one line of the log, and nothing on the console", async () => {
  const { github, api, logged } = await scene();
  const warn = vi.spyOn(console, "warn");
  onTestFinished(() => warn.mockRestore());
  const headers = { deprecation: "Tue, 10 Mar 2026 00:00:00 GMT", sunset: "Fri, 10 Mar 2028 00:00:00 GMT" };
  github.faults.request({ effect: "answer", path: "/issues/", status: 410, headers, times: 2 });
  for (const number of [1, 2]) await api.find(`issues/${number}`, z.unknown());
  expect(warn).not.toHaveBeenCalled();
  expect(logged).toMatchObject([{ msg: expect.stringContaining("10 Mar 2028") }]);
});

test("an empty repository has no branch", async () => {
  expect(await lookups.branchTip((await scene({ files: {} })).api, "main")).toBeUndefined();
});

test("a merged pull request's commit is found where REST leaves it out", async () => {
  const { github, repo, api } = await scene();
  await repo.push("topic", { b: "b" });
  await repo.openPull({ head: "topic" });
  const commit = await repo.merge(1);
  const body = { ...(await repo.pull(1)), merge_commit_sha: null };
  github.faults.request({ effect: "answer", path: "/pulls/1", body });
  expect((await getReleasePull(api, 1)).mergedAs).toBe(commit);
});

test("a writer is a member unless they own the repository or are an outside collaborator", async () => {
  const [{ github, repo, api }, personal] = [await scene({ org: "acme" }), await scene()];
  github.addMember("acme", "ana", "concealed");
  await Promise.all([repo.addCollaborator("ana"), repo.addCollaborator("bo"), personal.repo.addCollaborator("bo")]);
  const asked = [
    [api, "Ana"],
    [api, "Bo"],
    [personal.api, "bo"],
    [personal.api, personal.repo.owner],
  ];
  const associations = await Promise.all(asked.map(([where, login]) => lookups.associationOfWriter(where, login)));
  expect(associations).toEqual(["MEMBER", "COLLABORATOR", "COLLABORATOR", "OWNER"]);
});

test("an answer that breaks off is asked for again", async () => {
  const { github, repo, api } = await scene();
  const headers = { "content-type": "application/json" };
  github.faults.request({ effect: "answer", path: "/git/ref/", body: '{"object": {"sh', headers });
  expect(await lookups.branchTip(api, "main")).toBe(await repo.tip());
});

test.each([
  ["Repository was archived so is read-only.", "Unarchive"],
  ["The `acme` organization has an IP allow list enabled, and your IP address is not permitted.", "allow list"],
])("%s is not blamed on the App's permissions", async (message, advice) => {
  const { github, api } = await scene();
  github.faults.request({ effect: "answer", path: "/labels", status: 403, body: { message } });
  await expect(api.send("POST", "labels", { name: "a" })).rejects.toMatchObject({
    hint: expect.stringContaining(advice),
  });
});
