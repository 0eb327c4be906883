import { readdirSync, readFileSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { person } from "../../sim/github/person.ts";
import { useRedis } from "../support/shared-redis.ts";
import { useWorld } from "../support/world.ts";
import { loadRepository } from "./github-dump.ts";
import { loadRedis } from "./redis-dump.ts";
import { scenarios } from "./scenarios.ts";

const folder = join(import.meta.dirname, "fixtures");

/** Puts a fixture's repositories on GitHub, and its settings.json in place of the variables that it holds. */
async function thaw(world, file) {
  const text = readFileSync(join(folder, file), "utf8");
  const fixture = JSON.parse(text.replaceAll(JSON.parse(text).githubUrl, world.github.url));
  const { github, env } = world;
  const anyone = person(github, "anyone");
  await anyone.request("GET", "/users/anyone");
  await github.withNextId(fixture.botId, () => anyone.request("GET", "/users/kody[bot]"));

  const threads = {};
  for (const [name, dump] of Object.entries(fixture.repositories)) {
    const thread = await loadRepository(world, dump);
    const { script, prepare } = scenarios[name] ?? scenarios["in a round of repair"];
    if (script) thread.script(script({ pause: (turn) => turn, fail: (turn) => turn, tag: thread.tag }));
    await prepare?.(thread);
    threads[name] = thread;
  }
  // The released Kody had all of these.
  await github.delivered();
  github.deliveries.length = 0;

  const settings = fixture.settings.replace(/"<(\w+)>"/g, (_, name) => {
    const value = env[name];
    delete env[name];
    return JSON.stringify(value);
  });
  await mkdir(join(env.KODY_DATA_DIR, "settings"), { recursive: true });
  await writeFile(join(env.KODY_DATA_DIR, "settings", "settings.json"), settings);
  return { fixture, threads };
}

describe.each(readdirSync(folder))("what %s stored", (file) => {
  const redis = useRedis();
  const thawed = { thawedAt: Date.now() };
  const world = useWorld({
    env: () => ({ REDIS_URL: redis.url, KODY_SWEEP_MS: "1000" }),
    async beforeStart(world) {
      Object.assign(thawed, await thaw(world, file));
      await loadRedis(redis.url, thawed.fixture.redis, thawed.fixture.frozenAt);
    },
  });
  const names = Object.keys(JSON.parse(readFileSync(join(folder, file), "utf8")).repositories);

  test.each(names.filter((name) => name in scenarios))("a task that was %s comes to its end", async (name) => {
    await scenarios[name].finish(thawed.threads[name], thawed);
    expect(await thawed.threads[name].stateComments()).toHaveLength(name === "with a schedule" ? 0 : 1);
  });

  test("every run's page opens, and the statistics count on from where they stood", async () => {
    const get = async (path) => (await world.admin(`/api/${path}`)).json();
    const ids = thawed.fixture.redis.flatMap(({ key }) => /^kody:run:(\w+)$/.exec(key)?.[1] ?? []);
    expect(ids.length).toBeGreaterThan(names.length);
    for (const id of ids) expect((await world.admin(`/api/runs/${id}`)).status).toBe(200);
    const listed = (await get("runs?limit=100")).runs.map(({ id }) => id);
    expect(listed).toEqual(expect.arrayContaining(ids));

    const [before] = thawed.fixture.spend.byModel;
    const [after] = (await get("overview")).spend.byModel;
    expect(after.name).toBe(before.name);
    expect(after.tokens).toBeGreaterThan(before.tokens);

    // The fixture's day may be the last of a month.
    const months = await Promise.all((await get("spend")).months.slice(0, 2).map((name) => get(`spend?month=${name}`)));
    const earlier = months.flatMap(({ byPerson }) => byPerson).find(({ name }) => name === "");
    expect(earlier).toEqual({ name: "", tokens: before.tokens, usd: expect.closeTo(before.usd, 8) });
    expect(months[0].usd + months[1].usd).toBeCloseTo(after.usd, 8);
  });

  describe("with Redis lost", () => {
    beforeAll(() => world.kody.stop());
    const alone = {};
    useWorld({ beforeStart: async (world) => Object.assign(alone, await thaw(world, file)) });

    test("a state comment carries the plan on", async () => {
      const thread = alone.threads["with a plan and a remembered fact"];
      await thread.comment("@kody implement");
      const state = await thread.shows("Opened");
      expect(thread.modelRequests[0].prompt).toContain("1. Make it add.");
      expect(state.history.map(({ action }) => action)).toEqual(["PLAN_COMPLETED", "RUN_COMPLETED"]);
    });

    test("a state comment carries the pull request on", async () => {
      const thread = alone.threads["parked on CI, to merge"];
      await thread.repo.setStatus((await thread.pull()).head.sha, "success");
      await thread.comment("@kody merge");
      await thread.shows("Merged #2");
    });
  });
});
