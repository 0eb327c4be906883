import { expect, test } from "vitest";
import { createTokenCheck } from "../../src/server/auth/token-check.ts";
import { Visitor } from "../support/visitor.ts";
import { useWorld } from "../support/world.ts";
import { eventsOf, gate, json, parked } from "./support.ts";

const world = useWorld({ env: { KODY_SWEEP_MS: "250" } });
const visitor = () => new Visitor(world.kody.url);
const whereTo = (response) => response.headers.get("location");

async function memberOf(thread, login) {
  await thread.repo.addCollaborator(login);
  return visitor().signIn(login);
}

test("all but health, the webhook, sign-in and the assets is closed", async () => {
  const closed = [
    ...["/", "/runs", "/runs/r1", "/metrics", "/queues", "/queues/api/queues", "/queues/static/x.js", "/elsewhere"],
    ...["/api/runs", "/api/overview", "/api/runs/r1", "/api/runs/r1/patch", "/api/runs/r1/events", "/api/unknown"],
  ];
  for (const path of closed) {
    for (const headers of [{}, { authorization: "Bearer wrong" }, { cookie: "kody_session=wrong" }])
      expect([path, (await visitor().fetch(path, { headers })).status]).toEqual([path, 401]);
  }
  for (const path of ["/api/sign-in-links", "/api/runs/r1/cancel", "/api/unknown"])
    expect((await visitor().fetch(path, { method: "POST" })).status).toBe(401);
  for (const path of ["/healthz", "/readyz", "/sign-in", "/assets/main.js", "/assets/style.css"])
    expect([path, (await visitor().fetch(path)).status]).toEqual([path, 200]);
  expect((await visitor().fetch("/assets/missing.js", { headers: { accept: "text/html" } })).status).toBe(404);

  const page = await visitor().fetch("/runs?status=failed", { headers: { accept: "text/html" } });
  expect(whereTo(page)).toBe("/sign-in?next=%2Fruns%3Fstatus%3Dfailed");
  for (const path of ["/", "/metrics", "/queues", "/api/runs"]) expect((await world.admin(path)).status).toBe(200);
  expect((await world.admin("/api/unknown")).status).toBe(404);
  expect((await world.admin("/")).headers.get("content-security-policy")).toContain("default-src 'none'");
});

test("a sign-in link works once, and leads only to Kody's own pages", async () => {
  const link = async (body) => (await (await world.admin("/api/sign-in-links", body)).json()).url;
  const url = await link(json({ next: "/runs/r1" }));
  const first = visitor();
  const answer = await first.fetch(url);
  expect(whereTo(answer)).toBe("/runs/r1");
  expect(answer.headers.get("set-cookie")).toMatch(/HttpOnly; SameSite=Lax/);
  expect(answer.headers.get("set-cookie")).not.toContain("Secure");
  expect((await first.fetch("/metrics")).status).toBe(200);
  expect(whereTo(await visitor().fetch(url))).toContain("/sign-in?problem=link");

  for (const next of ["//example.invalid", "/\\example.invalid", "https://example.invalid"])
    expect(whereTo(await visitor().fetch(`${await link({ method: "POST" })}&${new URLSearchParams({ next })}`))).toBe(
      "/",
    );
});

test("a cookie alone changes nothing, and signing out ends the session", async () => {
  const operator = visitor();
  expect((await operator.fetch("/auth/token", json({ token: world.env.KODY_ADMIN_TOKEN }))).status).toBe(403);
  expect((await operator.post("/auth/token", { token: ` ${world.env.KODY_ADMIN_TOKEN}\n` })).status).toBe(200);
  for (const path of ["/api/sign-in-links", "/auth/sign-out"]) {
    const refused = await operator.fetch(path, { method: "POST" });
    expect([refused.status, await refused.text()]).toEqual([403, expect.stringContaining("Reload it")]);
  }
  expect((await operator.fetch("/queues/api/queues/runs/pause", { method: "PUT" })).status).toBe(403);
  expect((await operator.post("/api/sign-in-links")).status).toBe(200);

  const kept = new Map(operator.cookies);
  await operator.post("/auth/sign-out");
  operator.cookies = kept;
  expect((await operator.fetch("/api/runs")).status).toBe(401);
});

test("GitHub's answer counts only in the browser that asked, and only for someone who can write", async () => {
  const { repo } = await world.issue();
  await repo.addCollaborator("ana");
  await repo.addCollaborator("reader", "pull");
  const [ana, other, reader] = [visitor(), visitor(), visitor()];
  expect(whereTo(await other.fetch("/auth/github"))).toMatch(
    /state=.{43}&code_challenge=.{43}&code_challenge_method=S256/,
  );

  const callback = await ana.authorize("ana", "/runs");
  expect(whereTo(await other.fetch(callback))).toContain("problem=expired");
  expect(whereTo(await ana.fetch(callback))).toBe("/runs");
  expect(whereTo(await reader.fetch(await reader.authorize("reader")))).toContain("problem=no-access");
  const statuses = await Promise.all([ana, other, reader].map(async (it) => (await it.fetch("/api/runs")).status));
  expect(statuses).toEqual([200, 401, 401]);
});

test("a member gets nothing of a repository that they can only read, and loses one soon after losing access", async () => {
  const [own, hidden] = await Promise.all([world.issue({ files: gate }), world.issue({ files: gate, name: "vault" })]);
  const [ownId, hiddenId] = await Promise.all([parked(own), parked(hidden)]);
  await hidden.repo.addCollaborator("bo", "pull");
  const bo = await memberOf(own, "bo");

  for (const path of ["/api/runs", "/api/overview"]) {
    const text = await (await bo.fetch(path)).text();
    expect(text).toContain(ownId);
    expect(text).not.toMatch(new RegExp(`vault|${hiddenId}|${hidden.repo.owner}\\b`));
  }
  expect((await bo.get(`/api/runs?repo=${hidden.repo.owner}/vault`)).total).toBe(0);
  for (const part of ["", "/patch", "/events"])
    expect((await bo.fetch(`/api/runs/${hiddenId}${part}`)).status).toBe(404);
  for (const action of ["cancel", "retry", "approve", "deny", "answer", "messages", "signals/go"])
    expect((await bo.post(`/api/runs/${hiddenId}/${action}`)).status).toBe(404);
  for (const path of ["/metrics", "/queues", "/queues/api/queues"]) expect((await bo.fetch(path)).status).toBe(403);
  expect((await bo.post("/api/sign-in-links")).status).toBe(403);
  expect(await (await bo.fetch("/queues", { headers: { accept: "text/html" } })).text()).toMatch(
    /^<!doctype html>.*This is for Kody&#39;s operator/s,
  );
  expect((await bo.post(`/api/runs/${ownId}/signals/a%20%60b`)).status).toBe(400);

  await hidden.run("@kody cancel");
  const stopped = ({ days }) => days.reduce((sum, day) => sum + day.stopped, 0);
  expect(stopped(await (await world.admin("/api/overview")).json())).toBe(1);
  expect(stopped(await bo.get("/api/overview"))).toBe(0);

  const events = eventsOf(await bo.fetch(`/api/runs/${ownId}/events`));
  await events.next();
  await own.repo.request("DELETE", "/collaborators/bo");
  expect([403, 404]).toContain((await bo.post(`/api/runs/${ownId}/cancel`)).status);
  let last = "";
  for await (const { name } of events) last = name;
  expect(last).toBe("gone");
  expect((await bo.get("/api/runs")).runs).toEqual([]);
});

test("a config that narrows who may command Kody holds on the dashboard too", async () => {
  const thread = await world.issue({ files: gate, config: { access: { allowedAssociations: ["OWNER"] } } });
  const path = `/api/runs/${await parked(thread)}/cancel`;
  const refused = await (await memberOf(thread, "cy")).post(path);
  expect([refused.status, await refused.text()]).toEqual([403, expect.stringContaining("allowedAssociations")]);
  expect((await (await visitor().signIn(thread.repo.owner)).post(path)).status).toBe(202);
});

test("a broken config stops no member from cancelling, and a suspended installation shows nothing", async () => {
  const [thread, other] = await Promise.all([world.issue({ files: gate }), world.issue({ files: gate })]);
  const [id] = await Promise.all([parked(thread), parked(other), other.repo.addCollaborator("ed")]);
  await thread.repo.push("main", { "kody.config.json": "{" });
  world.github.installation(other.repo.owner).suspend();
  const ed = await memberOf(thread, "ed");
  expect((await ed.get("/api/runs")).runs).toMatchObject([{ id }]);
  expect((await ed.post(`/api/runs/${id}/cancel`)).status).toBe(202);
});

test("a person follows at most 100 runs at once, and each closed stream makes room", async () => {
  const path = `/api/runs/${await parked(await world.issue({ files: gate }))}/events`;
  const open = await Promise.all(Array.from({ length: 100 }, () => world.admin(path)));
  expect([open.every(({ ok }) => ok), (await world.admin(path)).status]).toEqual([true, 429]);
  await Promise.all(open.map(({ body }) => body.cancel()));
  const statusOf = (answer) => answer.body.cancel().then(() => answer.status);
  await expect.poll(() => world.admin(path).then(statusOf)).toBe(200);
});

test("a member can sign out while GitHub cannot say who they are", async () => {
  const member = await memberOf(await world.issue(), "flo");
  const kept = new Map(member.cookies);
  world.github.faults.request({ effect: "forbidden", path: "/user/installations", times: Infinity });
  await expect.poll(async () => (await member.fetch("/api/runs")).status).toBe(503);
  expect((await member.post("/auth/sign-out")).status).toBe(200);
  member.cookies = kept;
  expect((await member.fetch("/api/runs")).status).toBe(401);
});

test("a session ends with its GitHub token", async () => {
  const member = await memberOf(await world.issue(), "di");
  world.github.advanceClock(9 * 3_600_000);
  await expect.poll(async () => (await member.fetch("/api/runs")).status).toBe(401);
});

test("guesses at a short token are limited by address, and no stranger can shut a long one out", () => {
  const long = "x".repeat(24);
  const [checkShort, checkLong] = [createTokenCheck("short"), createTokenCheck(long)];
  for (let time = 0; time < 30; time++) expect(checkShort("an old one", "a")).toBe(false);
  expect(checkShort("short", "a")).toBe(true);
  for (let guess = 0; guess < 20; guess++)
    expect([checkShort(`${guess}`, "b"), checkLong(`${guess}`, "b")]).toEqual([false, false]);
  expect(() => checkShort("short", "b")).toThrow("Wait a minute");
  expect([checkShort("short", "c"), checkLong(long, "b")]).toEqual([true, true]);
});
