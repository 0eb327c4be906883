import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { Queue } from "bullmq";
import { afterAll, beforeAll, vi } from "vitest";
import { openHistory } from "../../../bench/history.ts";
import { QUEUE_PREFIX } from "../../../src/queue/queues.ts";
import { json } from "../../server/support.ts";
import { useBrowser } from "../../support/browser.ts";
import { PATIENCE_MS } from "../../support/patience.ts";
import { useRedis } from "../../support/shared-redis.ts";
import { Visitor } from "../../support/visitor.ts";
import { useWorld } from "../../support/world.ts";

const redis = useRedis();
/** A folder that sandboxes see, so that a command can wait until a test makes a file there. */
export const latches = () => join(world.folder, "latches");
export const world = useWorld({
  env: () => ({ REDIS_URL: redis.url, KODY_SWEEP_MS: "700" }),
  directGate: true,
  serverConfig: () => ({ mounts: [latches()] }),
  beforeStart: () => mkdir(latches()),
});
export const openPage = useBrowser();

/** The same Redis from behind: `history` writes runs of the past, and the queues are as Bull Board has them. */
export const backstage = {} as { history: ReturnType<typeof openHistory>; runs: Queue; intake: Queue };
beforeAll(async () => {
  backstage.history = openHistory(redis.url);
  const connection = backstage.history.store.redis;
  await connection.config("SET", "appendfsync", "no");
  for (const name of ["runs", "intake"]) backstage[name] = new Queue(name, { connection, prefix: QUEUE_PREFIX });
});
afterAll(async () => {
  await Promise.all([backstage.runs.close(), backstage.intake.close()]);
  backstage.history.store.close();
});

export const sees = (page, text) => page.getByText(text).first().waitFor();
export const press = (page, name) => page.getByRole("button", { name, exact: true }).click();
export const follow = (page, name) => page.getByRole("link", { name }).first().click();
export const hasStatus = (page, name) => page.getByRole("status").filter({ hasText: name }).waitFor();
export const eventually = (check) => vi.waitFor(check, { timeout: PATIENCE_MS, interval: 100 });
export const api = async (path) => (await world.admin(path)).json();

export async function asOperator(next, options = {}) {
  const page = await openPage(options);
  await page.goto((await (await world.admin("/api/sign-in-links", json({ next }))).json()).url);
  return page;
}

export async function authorize(page, login) {
  await page.getByLabel("Login").fill(login);
  await press(page, "Authorize");
}

/** Signed in through GitHub, though not by clicks. */
export async function asMember(login, path) {
  const { url } = world.kody;
  const [page, { cookies }] = await Promise.all([openPage(), new Visitor(url).signIn(login)]);
  await page.context().addCookies([...cookies].map(([name, value]) => ({ name, value, url })));
  await page.goto(url + path);
  return page;
}

/** The id of the thread's latest run, once it has one. */
export function runOf(thread) {
  const query = new URLSearchParams({ q: `${thread.repo.fullName}#${thread.number}` });
  return eventually(async () => (await api(`/api/runs?${query}`)).runs[0].id);
}
