import { afterAll, beforeAll, expect, test } from "vitest";
import { openHistory, repoRef } from "../../bench/history.ts";
import { type KodyProcess, startKody } from "../../sim/kody-process.ts";
import { httpError, rateLimited, submit } from "../../sim/model/index.ts";
import { taskOf } from "../../src/store/run-record.ts";
import { done, fixBug, held } from "../support/project.ts";
import { useRedis } from "../support/shared-redis.ts";
import { Visitor } from "../support/visitor.ts";
import { useWorld } from "../support/world.ts";
import { command, eventsOf, json, parked } from "./support.ts";

// The world's own process does the work. Every request here goes to another, which serves only the web.

const [first, second] = ["groq/llama-3.3-70b-versatile", "groq/llama-3.1-8b-instant"];
const redis = useRedis();
const world = useWorld({
  directGate: true,
  env: () => ({ REDIS_URL: redis.url, KODY_MODEL: `${first},${second}`, KODY_OPERATORS: "@Olga" }),
});
let web: KodyProcess;
beforeAll(async () => {
  web = await startKody({
    env: { ...world.env, KODY_PUBLIC_URL: "https://kody.test" },
    cwd: world.folder,
    role: "web",
  });
});
afterAll(() => web.stop());

const ask = (path, init = {}) =>
  fetch(web.url + path, {
    ...init,
    headers: { ...init.headers, authorization: `Bearer ${world.env.KODY_ADMIN_TOKEN}` },
  });
const read = async (path) => (await ask(path)).json();

test("the stream, the overview and the metrics show what another process did", async () => {
  const last = held({ ...done, usage: { input: 2000, cached: 0, output: 30 } });
  const thread = await world.issue({ turns: [{ ...fixBug, usage: { input: 1000, cached: 0, output: 20 } }, last] });
  world.model.fail(first, rateLimited(600), 1);
  await thread.comment("@kody implement");
  await last.reached;
  const [{ id }] = (await read("/api/runs?status=running")).runs;

  const seen = { transcript: [], patch: "", place: "" };
  for await (const { name, data, id: place } of eventsOf(await ask(`/api/runs/${id}/events`))) {
    last.release();
    if (name === "transcript") Object.assign(seen, { transcript: [...seen.transcript, ...data], place });
    if (name === "patch") seen.patch = data;
    if (name === "run" && data.run.end) seen.end = data.run.end;
    if (seen.end && seen.patch) break;
  }
  const replies = seen.transcript.filter(({ type }) => type === "replied");
  expect(replies.map(({ model, message }) => [model, message.calls[0].name])).toEqual([
    [second, "edit"],
    [second, "submit"],
  ]);
  const resumed = eventsOf(await ask(`/api/runs/${id}/events`, { headers: { "last-event-id": seen.place } }));
  expect((await resumed.next()).value.name).toBe("run");
  await resumed.return();

  await thread.ended();
  const { usd } = (await read(`/api/runs/${id}`)).run.progress.usage;
  const overview = await read("/api/overview");
  expect(overview.workers).toMatchObject([{ name: expect.stringContaining(`:${world.kody.pid}`), slots: 4 }]);
  expect(overview.models).toMatchObject([
    { name: first, cooldown: { reason: "rate limited", needsFix: false } },
    { name: second, lastReplyAt: expect.any(Number) },
  ]);
  expect(overview.spend.byRepo).toEqual([{ name: thread.repo.fullName, tokens: 3050, usd: expect.closeTo(usd, 9) }]);

  const lines = (await (await ask("/metrics")).text()).split("\n").filter((line) => /^[^#]/.test(line));
  const metrics = Object.fromEntries(
    lines.map((line) => line.split(/ (?=\S+$)/)).map(([name, value]) => [name, +value]),
  );
  expect(lines.filter((line) => !line.startsWith("kody_"))).toEqual([]);
  expect(metrics).toMatchObject({
    'kody_runs_total{command="implement",status="succeeded"}': 1,
    [`kody_tokens_total{model="${second}",kind="input"}`]: 3000,
    [`kody_tokens_total{model="${second}",kind="output"}`]: 50,
    [`kody_cost_dollars_total{model="${second}"}`]: expect.closeTo(usd, 9),
    [`kody_model_fallbacks_total{from="${first}",to="${second}",reason="rate limited"}`]: 1,
    'kody_run_seconds_bucket{command="implement",le="0.1"}': 0,
    'kody_run_seconds_bucket{command="implement",le="300"}': 1,
    'kody_run_seconds_bucket{command="implement",le="+Inf"}': 1,
    'kody_step_seconds_count{step="agent"}': 1,
    'kody_queue_jobs{queue="runs",state="waiting"}': 0,
    'kody_live_runs{status="running"}': 0,
    kody_queue_wait_seconds_count: 1,
    kody_time_to_pull_request_seconds_count: 1,
    kody_workers: 1,
  });
  expect(metrics[`kody_model_cooldown_seconds{model="${first}"}`]).toBeGreaterThan(300);
  expect(lines).toContainEqual(expect.stringMatching(/^kody_github_writes_used\{installation="\d+"\} [1-9]/));
});

test("a model's health is its latest answer, and one that is mended is used again", async () => {
  const model = "groq/mended";
  const health = async () => (await read("/api/overview")).models.find(({ name }) => name === model);
  const run = async () => {
    const thread = await world.issue({ turns: [fixBug, done] });
    await thread.run(`@kody implement --model ${model},${second}`);
  };
  world.model.fail(model, httpError(403, "Not in your region."), 1);
  await run();
  expect((await health()).refusal.reason).toBe("access denied");
  await run();
  expect(await health()).toEqual({ name: model, lastReplyAt: expect.any(Number) });
});

test("a secret and a cap that are saved in one process hold in the other, and the secret is never shown", async () => {
  const script = { scripts: { preflight: [{ shell: "show.sh", trusted: true }], postflight: [] } };
  const files = {
    ".kody/executables/show/profile.json": JSON.stringify(script),
    ".kody/executables/show/show.sh": 'echo "length $(printf %s "$DEPLOY_TOKEN" | wc -c), value $DEPLOY_TOKEN"; exit 1',
  };
  const thread = await world.issue({
    files,
    turns: [{ ...fixBug, usage: { input: 100_000, cached: 0, output: 1 } }, done],
  });
  const { owner, fullName } = thread.repo;
  const save = async (patch) => (await ask("/api/settings/grants", json(patch))).json();
  const secret = "a-secret-of-23-letters!";
  const saved = await save({
    repositories: {
      [`${owner.toUpperCase()}/*`]: { secrets: { DEPLOY_TOKEN: secret } },
      [fullName]: { budgets: { run: 0.01 } },
    },
  });
  expect(saved.settings.log).toMatchObject([
    { by: "admin", changes: [`${owner}/*, secrets.DEPLOY_TOKEN: set`, `${fullName}, budgets.run: none → 0.01`] },
  ]);
  await thread.run("@kody show");
  await thread.run("@kody implement");
  const said = JSON.stringify(await thread.repo.comments(thread.number));
  expect(said).toContain("length 23, value [redacted]");
  expect(said).toContain("$0.01");

  const { store } = openHistory(redis.url);
  const sealed = await store.redis.hgetall((await store.redis.keys("kody:settings:*"))[0]).finally(store.close);
  const everywhere = [saved, await read("/api/settings"), said, web.log, atob(sealed.sealed.split(" ")[2])];
  expect(JSON.stringify(everywhere)).not.toContain(secret);

  const refusals = [
    [{ budgets: { day: "1,500" } }, "budgets.day", "number of dollars"],
    [{ hosts: ["a.test", "10.0.0.0/8"] }, "hosts", "Line 2: write `name`"],
    [{ mounts: ["/srv"] }, "mounts", "only in the file"],
    [{ repositories: { [fullName]: { mounts: ["/srv"] } } }, `repositories.${fullName}.mounts`, "only in the file"],
    [{ repositories: { [fullName]: { secrets: { "A B": "c" } } } }, `repositories.${fullName}.secrets.A B`, "letters"],
    [{ repositories: { [`${owner}/shpo`]: { hosts: [] } } }, `repositories.${owner}/shpo`, "not installed"],
  ];
  for (const [patch, field, words] of refusals)
    expect(await save(patch)).toEqual({ field, error: expect.stringContaining(words) });
  expect(await (await ask("/api/settings/models", json({ model: "groq/other" }))).json()).toEqual({
    field: "model",
    error: "KODY_MODEL is set in Kody's environment, which wins over this page.",
  });
  expect((await read("/api/settings")).log).toHaveLength(1);

  await thread.repo.addCollaborator("olga");
  const [member, operator] = await Promise.all(
    [owner, "olga"].map((login) => new Visitor(world.kody.url).signIn(login)),
  );
  const tries = [
    member.fetch("/api/settings"),
    ...["settings/grants", "settings/models", "health"].map((path) => member.post(`/api/${path}`)),
  ];
  expect((await Promise.all(tries)).map(({ status }) => status)).toEqual([403, 403, 403, 403]);
  const byLogin = await (await operator.post("/api/settings/grants", { repositories: { [fullName]: null } })).json();
  expect(byLogin.settings.log[0]).toMatchObject({ by: "olga", changes: [`${fullName}, budgets.run: 0.01 → none`] });
});

test("a session from one process holds in another, and an approval counts only for the wait that was shown", async () => {
  const approvals = ["First?", "Second?"].map((message) => ({ script: "approval", with: { message } }));
  const thread = await world.issue({ files: command("gate", ...approvals) });
  const path = `/api/runs/${await parked(thread)}`;
  await thread.repo.addCollaborator("ana");
  const ana = await new Visitor(world.kody.url).signIn("ana");
  ana.url = web.url;

  const { waitId } = await ana.get(path);
  expect((await ana.post(`${path}/approve`)).status).toBe(400);
  expect((await ana.post(`${path}/answer`, { waitId, text: "yes" })).status).toBe(409);
  expect((await ana.post(`${path}/approve`, { waitId })).status).toBe(202);
  await expect.poll(async () => (await ana.get(path)).run.wait?.comment).toContain("Second?");
  expect((await ana.post(`${path}/approve`, { waitId })).status).toBe(409);
  expect((await ana.post(`${path}/approve`, { waitId: (await ana.get(path)).waitId })).status).toBe(202);
  expect((await thread.ended()).core.status).toBe("succeeded");
  for (const action of ["cancel", "retry", "messages"])
    expect((await ana.post(`${path}/${action}`, { text: "more" })).status).toBe(409);
});

/** Ends an automatic run in the same task, as when CI fails and is green again before Kody looks. */
async function runWithNothingToDo(after) {
  const { store } = openHistory(redis.url);
  const request = { ...(await store.runs.get(after)).request, trigger: "automatic" };
  const end = { status: "superseded", type: "SUPERSEDED", payload: { nothingToDo: true }, headline: "Green." };
  await Promise.all([store.runs.create("unneeded", request, undefined), store.runs.endIdle("unneeded", end)]);
  expect((await store.runs.latest(taskOf(request))).id).toBe("unneeded");
  await store.close();
}

test("a run that failed at its very end is retried as a new one, once", async () => {
  const thread = await world.issue({ files: { "src/total.js": "export const total = () => 5;\n" }, turns: [done] });
  const failed = await thread.run();
  expect(failed.core.status).toBe("failed");
  await runWithNothingToDo(failed.runId);
  const retry = () => ask(`/api/runs/${failed.runId}/retry`, json({}));
  const { id } = await (await retry()).json();
  expect((await retry()).status).toBe(409);
  expect(await thread.ended()).toMatchObject({ runId: id, core: { attempts: { implement: 2 } } });
  const { run, log } = await read(`/api/runs/${id}`);
  expect(run.request.by).toBe(thread.repo.owner);
  expect((await read(`/api/runs/${id}?from=2`)).log).toEqual(log.slice(2));
});

test("a plan that the thread only links to is shown with the request to approve it", async () => {
  const plan = submit({ summary: "1. Swap the minus for a plus." });
  const thread = await world.issue({ turns: [plan] });
  const { run, artifact } = await read(`/api/runs/${await parked(thread, "@kody chore --approve-plan")}`);
  expect(run.wait.label).toBe("approval of the plan");
  expect(artifact).toContain("Swap the minus for a plus.");
});

test("a long journal is read in parts, each of which says where to go on", async () => {
  const history = openHistory(redis.url);
  const entries = Array.from({ length: 450 }, (_, at) => ({ type: "told", key: `${at}`, text: `${at}` }));
  const large = ["a", "b", "c"].map((key) => ({ type: "told", key, text: "so long ".repeat(260_000) }));
  const id = await history.add({ repo: repoRef(1, "acme/old"), entries });
  const largeId = await history
    .add({ repo: repoRef(1, "acme/old"), entries: large })
    .finally(() => history.store.close());
  const parts = [];
  for await (const { name, data, id: place } of eventsOf(await ask(`/api/runs/${id}/events?from=10`))) {
    if (name !== "transcript") break;
    parts.push([data[0].text, data.length, place]);
  }
  expect(parts).toEqual([
    ["10", 200, "210"],
    ["210", 200, "410"],
    ["410", 40, "450"],
  ]);

  const start = await read(`/api/runs/${largeId}`);
  const rest = await read(`/api/runs/${largeId}?from=${start.next}`);
  expect([start, rest].map(({ log }) => log.map(({ entry }) => entry.key))).toEqual([["a", "b"], ["c"]]);
  expect(rest.next).toBeUndefined();
});

test("behind an HTTPS proxy, links use the public address and cookies are secure", async () => {
  const headers = { "x-forwarded-proto": "https" };
  const url = new URL((await (await ask("/api/sign-in-links", { method: "POST", headers })).json()).url);
  expect(url.origin).toBe("https://kody.test");
  const answer = await new Visitor(web.url).fetch(url.pathname + url.search, { headers });
  expect(answer.headers.get("set-cookie")).toMatch(/^kody_session=.*; Secure/);
});
