import { expect, test } from "vitest";
import { useGitHub } from "./setup.ts";

const sim = useGitHub();

test("the combined status is pending with no statuses, and follows the latest of each context", async () => {
  const { repo, kody } = await sim.scene();
  const sha = await repo.push("fix/a", { b: "b" });
  const combined = () => kody.request("GET", "/commits/fix/a/status");
  expect(await combined()).toMatchObject({ state: "pending", total_count: 0 });
  await repo.setStatus(sha, "error");
  expect((await combined()).state).toBe("failure");
  await repo.setStatus(sha, "success");
  expect(await combined()).toMatchObject({ state: "success", total_count: 1 });
  expect(await kody.list(`/commits/${sha}/statuses`)).toMatchObject([{ state: "success" }, { state: "error" }]);
  await expect(kody.setStatus(sha, "success")).rejects.toThrow("not accessible by integration");
});

test("a person plays Actions, and the App reads the run, its jobs and a log whose link expires", async () => {
  const { github, repo, kody, token } = await sim.scene();
  const sha = await repo.push("topic", { b: "b" });
  await repo.openPull({ head: "topic" });
  await sim.events();
  const { id } = await repo.setCheck(sha, { conclusion: null });
  await repo.request("PATCH", `/check-runs/${id}`, { conclusion: "failure", log: "one\nFAIL two" });
  expect(await sim.eventNames()).toEqual(["check_run.completed", "check_run.created", "check_suite.completed"]);

  const { check_suites: suites } = await kody.request("GET", `/commits/${sha}/check-suites`);
  expect(suites).toMatchObject([
    { app: { slug: "kody" }, status: "queued", latest_check_runs_count: 0 },
    { app: { slug: "github-actions" }, conclusion: "failure", pull_requests: [{ number: 1 }] },
  ]);
  for (const path of [
    `/check-suites/${suites[1].id}`,
    `/actions/runs/${suites[1].id}`,
    `/check-runs/${id}`,
    `/actions/jobs/${id}`,
  ]) {
    expect(await kody.request("GET", path)).toMatchObject({ conclusion: "failure", head_sha: sha });
  }
  const { workflow_runs: runs } = await kody.request("GET", `/actions/runs?head_sha=${sha}`);
  expect((await kody.request("GET", `/actions/runs/${runs[0].id}/jobs`)).jobs).toMatchObject([{ id }]);
  const link = await fetch(`${github.url}/repos/${repo.fullName}/actions/jobs/${id}/logs`, {
    headers: { authorization: `token ${token}` },
    redirect: "manual",
  });
  expect(await (await fetch(link.headers.get("location"))).text()).toMatch(/Z one\n\S+Z FAIL two\n$/);
  github.advanceClock(61_000);
  expect((await fetch(link.headers.get("location"))).status).toBe(403);

  await repo.setCheck(sha);
  expect((await kody.request("GET", `/commits/${sha}/check-runs`)).check_runs).toMatchObject([
    { conclusion: "success" },
  ]);
  expect((await kody.request("GET", `/check-suites/${suites[1].id}/check-runs?filter=all`)).total_count).toBe(2);
  await expect(kody.request("PATCH", `/check-runs/${id}`, { conclusion: "success" })).rejects.toThrow("403");
});

test("the App's own check run takes 50 annotations at a time", async () => {
  const { repo, kody } = await sim.scene();
  const head_sha = await repo.tip();
  const annotation = { path: "a.txt", start_line: 1, end_line: 1, annotation_level: "failure", message: "Wrong" };
  const output = (count) => ({ title: "Config", summary: "Wrong", annotations: Array(count).fill(annotation) });
  const create = (who, count) =>
    who.request("POST", "/check-runs", { name: "kody", head_sha, conclusion: "failure", output: output(count) });
  await expect(create(repo, 51)).rejects.toThrow("422");
  expect(await kody.list(`/check-runs/${(await create(kody, 50)).id}/annotations`)).toHaveLength(50);
  expect(await repo.request("POST", "/check-suites", { head_sha })).toMatchObject({ status: "queued" });
});
