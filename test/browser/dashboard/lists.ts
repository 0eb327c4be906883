import { readFile } from "node:fs/promises";
import { expect, onTestFinished, test } from "vitest";
import { repoRef } from "../../../bench/history.ts";
import { DAY_MS } from "../../../src/store/keys.ts";
import { OWN_BUDGETS } from "../../../src/store/spend/scripts.ts";
import { command, gate } from "../../server/support.ts";
import { withinOneDay } from "../../support/midnight.ts";
import { done, write } from "../../support/project.ts";
import { api, asMember, asOperator, backstage, eventually, follow, runOf, sees, world } from "./setup.ts";

const titles = (page) => page.locator(".run-row .title").allTextContents();

/** A repository on GitHub whose runs the test makes up, and a page of its owner's, who sees no other. */
async function ownRepo(path) {
  const real = await world.repo();
  const repo = repoRef((await real.request("GET", "")).id, real.fullName);
  return { repo, open: () => asMember(real.owner, path) };
}

test("the queue is listed in the order in which it runs, and a pause is said with what waits", async () => {
  await Promise.all([backstage.runs.pause(), backstage.runs.setGlobalConcurrency(1)]);
  onTestFinished(() => backstage.runs.removeGlobalConcurrency());
  const files = command("noop", { script: "loadTaskState" });
  const repos = await Promise.all([1, 2, 3].map(() => world.repo({ files })));
  for (const [at, repo] of [0, 0, 0, 1, 2].entries()) {
    const thread = await world.issue({ repo: repos[repo], title: `Queued ${at + 1}` });
    await thread.comment("@kody noop");
    await runOf(thread);
  }
  const page = await asOperator("/");
  await sees(page, "is paused, so no run starts. Waiting: 5 runs.");
  await sees(page, "Number 5 in the queue, but the queue is paused");
  const listed = (await titles(page)).filter((title) => title.startsWith("Queued"));
  await follow(page, /^Queued 5 waiting/);
  await sees(page, /^5 runs$/);
  await expect.poll(() => titles(page)).toEqual(listed);

  await backstage.runs.resume();
  const { runs } = await eventually(async () => {
    const list = await api("/api/runs?command=noop&status=succeeded");
    expect(list.total).toBe(5);
    return list;
  });
  expect(runs.sort((a, b) => a.startedAt - b.startedAt).map(({ request }) => request.title)).toEqual(listed);
  expect(listed.join()).toBe("Queued 1,Queued 4,Queued 5,Queued 2,Queued 3");
});

test("a run counts once, on the day of its end, and its times count from its command", async () => {
  const { repo, open } = await ownRepo("/?days=7");
  const { add, store } = backstage.history;
  const hourAgo = Date.now() - 3_600_000;
  await add({ repo, title: "Began long ago", status: "failed", at: hourAgo - 8 * DAY_MS, ms: 8 * DAY_MS });
  await add({ repo, title: "Ended long ago", status: "failed", at: hourAgo - 9 * DAY_MS });
  await add({ repo, title: "Failed twice", status: "failed", at: hourAgo - 1000, failures: 1 });
  const progress = { turns: 9, usage: { input: 9, cached: 0, output: 9, usd: null }, metered: { usd: 1.3 } };
  const late = await add({ repo, at: hourAgo - (hourAgo % 1000), lateMs: 64_000, ms: 5000, opensPull: true, progress });
  await store.pulls.update(
    { repoId: repo.id, number: (await store.runs.get(late)).request.task + 1 },
    { state: "closed" },
  );

  const page = await open();
  await sees(page, "1 ok, 2 failed, 0 stopped");
  await page.locator(".plot", { hasText: "Time to pull request" }).getByText("69 s", { exact: true }).waitFor();
  await follow(page, /^Failed 2 in the last 7 days/);
  await sees(page, "2 runs that ended in the last 7 days");
  await expect.poll(() => titles(page)).toEqual(["Began long ago", "Failed twice"]);
  await page.goto(`${world.kody.url}/runs/${late}`);
  expect(await page.locator("dl").textContent()).toContain("Cost$1.30 + unpriced turnsTime69 s");
});

test("what needs a person comes first, and has a list of its own with their pull requests", async () => {
  const { repo, open } = await ownRepo("/");
  const { add, store } = backstage.history;
  const ids = [
    await add({ repo, title: "Someone else's", waitsFor: "approval" }),
    await add({ repo, title: "Mine", waitsFor: "answer", by: repo.owner }),
  ];
  for (let count = 0; count < 11; count++) ids.push(await add({ repo, title: "Cooling", waitsFor: "cooldown" }));
  const older = { repo, title: "Older", by: repo.owner, opensPull: true, at: Date.now() - 60_000 };
  await Promise.all(Array.from({ length: 25 }, () => add(older)));
  await add({ repo, title: "My pull request", by: repo.owner, opensPull: true });
  await add({ repo, title: "Another's pull request", opensPull: true });

  const page = await open();
  await sees(page, "2 for a person");
  expect((await titles(page)).slice(0, 3)).toEqual(["Mine", "Someone else's", "Cooling"]);
  await follow(page, "Waiting 2");
  await sees(page, "My pull request");
  await expect
    .poll(() => titles(page))
    .toEqual(["Mine", "Someone else's", "My pull request", ...Array(24).fill("Older")]);
  await follow(page, "Next");
  await expect.poll(() => titles(page)).toEqual(["Older"]);
  for (const id of ids) await store.runs.endIdle(id, { status: "superseded", type: "X", payload: {}, headline: "" });
});

test("a search lives in the address, and an address that makes no sense shows the first page", async () => {
  const { repo, open } = await ownRepo("/runs?page=0&status=nonsense&days=x");
  for (const title of ["Crème brûlée is late", "Tea is late"]) await backstage.history.add({ repo, title });
  const page = await open();
  await sees(page, "2 runs");
  await page.keyboard.press("/");
  await page.getByLabel("Search").pressSequentially("LATE creme");
  await page.waitForURL(/q=LATE\+creme/);
  await page.reload();
  await sees(page, "1 run");
  expect([await titles(page), await page.getByLabel("Search").inputValue()]).toEqual([
    ["Crème brûlée is late"],
    "LATE creme",
  ]);
  expect(await api("/api/runs?page=0")).toEqual({ error: "page: must be a whole number, 1 or more." });
});

test("each pull request's fate is counted, with what the merged ones cost", async () => {
  const repo = await world.repo({ config: { quality: { testUnit: "true" } } });
  const threads = [];
  for (let count = 0; count < 5; count++)
    threads.push(await world.issue({ repo, turns: [write(`${count}.txt`), done] }));
  const [plain, amended, closed, reverted, undone] = await Promise.all(
    threads.map(async (thread) => repo.pull(Number((await thread.run()).core.prUrl.split("/").at(-1)))),
  );
  await repo.merge(plain.number);
  await repo.push(amended.head.ref, { "more.txt": "more" });
  await repo.merge(amended.number, "squash");
  await repo.close(closed.number);
  const sha = await repo.merge(reverted.number, "squash");
  await repo.push("main", { "3.txt": null }, { message: `Revert "it"\n\nThis reverts commit ${sha}.` });
  await repo.merge(undone.number, "squash");
  await repo.push("revert-it", { "4.txt": null }, { from: "main" });
  const body = `Reverts ${repo.fullName}#${undone.number}`;
  await repo.merge(
    (await repo.request("POST", "/pulls", { title: "Revert", head: "revert-it", base: "main", body })).number,
    "squash",
  );

  const usd = (await api(`/api/runs?repo=${repo.fullName}`)).runs.reduce((sum, run) => sum + run.progress.usage.usd, 0);
  await eventually(async () => {
    const row = (await api("/api/results")).byRepo.find(({ name }) => name === repo.fullName);
    expect(row).toMatchObject({
      opened: 5,
      merged: 1,
      amended: 1,
      closed: 1,
      reverted: 2,
      usdPerMerged: expect.closeTo(usd / 2, 8),
    });
  });
  const page = await asMember(repo.owner, "/results");
  await sees(page, "2 of the 5 that are no longer open");
  expect(await page.getByRole("rowheader").allTextContents()).toEqual([repo.fullName, world.env.KODY_MODEL]);
});

test("a month's spend is shown by repository, person, model and command, with its caps, and exports as text", async () => {
  await withinOneDay();
  const { repo, open } = await ownRepo("/");
  const { add, store } = backstage.history;
  const paid = (usd, model = "acme/dear") => ({ models: [model], usage: { input: 900, cached: 0, output: 100, usd } });
  const formula = '=HYPERLINK("x",1)/a';
  const lastMonth = new Date().setUTCDate(0);
  await add({ repo, by: "ana", progress: paid(6) });
  await add({ repo, by: "bo", command: "review", progress: paid(2.5, formula) });
  await add({ repo, by: "ana", at: lastMonth, progress: paid(40) });
  await add({ repo: repoRef(77, "other/vault"), by: "eve", progress: paid(1) });
  const asked = await store.spend.reserve({ repoId: repo.id, by: "ana" }, { usd: 0, limits: {}, ownBudget: 10 });
  await asked.settle([]);
  onTestFinished(() => store.redis.del(OWN_BUDGETS));

  const page = await open();
  await sees(page, `${repo.owner}/shop has spent 85% of this month's cap of $10.00.`);
  await follow(page, "See the spend");
  const list = (name) => page.getByLabel(name, { exact: true }).locator(".rank").allTextContents();
  await sees(page, "By command");
  expect(await Promise.all(["Monthly caps", "By repository", "By person", "By model", "By command"].map(list))).toEqual(
    [
      [`${repo.owner}/shop$8.50 of $10.0085%`],
      [`${repo.owner}/shop2K tokens$8.50`],
      ["ana1K tokens$6.00", "bo1K tokens$2.50"],
      ["acme/dear1K tokens$6.00", `${formula}1K tokens$2.50`],
      ["implement1K tokens$6.00", "review1K tokens$2.50"],
    ],
  );

  await page.getByRole("link", { name: "bo", exact: true }).click();
  await sees(page, "Only the person bo");
  const [download] = await Promise.all([page.waitForEvent("download"), follow(page, "Export CSV")]);
  expect((await readFile(await download.path(), "utf8")).split("\r\n")).toEqual([
    "date,repository,person,model,command,tokens,usd,usd_at_assumed_price",
    `${new Date().toISOString().slice(0, 10)},${repo.owner}/shop,bo,"'=HYPERLINK(""x"",1)/a",review,1000,2.5,0`,
    "",
  ]);
  await follow(page, "Clear filters");
  await page.getByLabel("Month", { exact: true }).selectOption({ index: 1 });
  await sees(page, "$40.00");
  await page.getByLabel("Month", { exact: true }).selectOption({ index: 12 });
  await sees(page, "Nothing spent in");
  expect((await api("/api/spend?month=2020-01")).error).toBe(
    "month: must be one of the last 13 months, written as YYYY-MM.",
  );
  expect((await api("/api/spend")).caps[0]).toMatchObject({ scope: "installation", cap: 500 });
});

test("the sweep mends what was done on the queues' board, whose jobs name their issue and lead to their run", async () => {
  const { runs, intake } = backstage;
  const leapDay = {
    role: "watch",
    kind: "scheduled",
    schedule: "0 8 29 2 *",
    scripts: { preflight: [{ script: "loadTaskState" }], postflight: [] },
  };
  const repo = await world.repo({ files: { ...gate, ".kody/executables/leap/profile.json": JSON.stringify(leapDay) } });
  await runs.pause();
  const threads = [];
  for (const spoil of [(data) => ({ ...data, epoch: 7 }), () => ({ nonsense: true })]) {
    const thread = await world.issue({ repo });
    await thread.comment("@kody gate");
    threads.push({ thread, spoil, id: await runOf(thread) });
  }
  const page = await asOperator("/queues/queue/runs?status=prioritized");
  await sees(page, `gate ${repo.fullName}#1`);
  await page.locator(`a[href="/runs/${threads[0].id}"]`).first().waitFor();

  // With no sweep, the worker meets the jobs as they were edited.
  await intake.pause();
  await eventually(async () => expect(await intake.getActiveCount()).toBe(0));
  for (const { id, spoil } of threads) await runs.getJob(`${id}-0`).then((job) => job.updateData(spoil(job.data)));
  await runs.resume();
  for (const { id } of threads)
    await eventually(async () => expect((await runs.getJob(`${id}-0`)).finishedOn).toBeDefined());
  const schedules = async () => (await intake.getJobSchedulers()).map(({ name, pattern }) => `${name} ${pattern}`);
  expect(await schedules()).toEqual([`leap ${repo.fullName} 0 8 29 2 *`]);
  await intake.obliterate({ force: true });

  for (const { thread } of threads) await thread.shows("Waiting for");
  await eventually(async () => expect(await schedules()).toEqual([`leap ${repo.fullName} 0 8 29 2 *`]));
  for (const { thread } of threads) await thread.run("@kody approve");
});
