import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { Queue } from "bullmq";
import { Redis } from "ioredis";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { startKody } from "../../sim/kody-process.ts";
import { submit } from "../../sim/model/index.ts";
import { QUEUE_PREFIX } from "../../src/queue/queues.ts";
import { DAY_MS } from "../../src/store/keys.ts";
import { PATIENCE_MS } from "../support/patience.ts";
import { profile, scriptProfile } from "../support/profiles.ts";
import { held } from "../support/project.ts";
import { useWorld } from "../support/world.ts";

const world = useWorld({ env: { KODY_SWEEP_MS: "1000" } });
/** So far apart that only the tests make it tick. */
const LEAP_DAY = "0 8 29 2 *";
let redis: Redis;
let intake: Queue;
let secondWorker: Awaited<ReturnType<typeof startKody>>;

beforeAll(async () => {
  const data = world.env.KODY_DATA_DIR;
  const socket = join(
    data,
    (await readdir(data, { recursive: true })).find((path) => path.endsWith("redis.sock")),
  );
  redis = new Redis({ path: socket, maxRetriesPerRequest: null });
  intake = new Queue("intake", { connection: redis, prefix: QUEUE_PREFIX });
  const env = { ...world.env, REDIS_URL: `unix://${socket}`, KODY_DATA_DIR: join(world.folder, "second") };
  secondWorker = await startKody({ env, cwd: world.folder, role: "worker" });
});
afterAll(async () => {
  await secondWorker.stop();
  await intake.close();
  redis.disconnect();
});

const eventually = (check) => vi.waitFor(check, { timeout: PATIENCE_MS });
const isOf =
  (repo) =>
  ({ name }) =>
    name.endsWith(` ${repo.fullName}`);
const logged = (text) => [...world.kody.log, ...secondWorker.log].filter((line) => line.includes(text));

function expectSchedules(repo, expected) {
  return eventually(async () => {
    const schedulers = (await intake.getJobSchedulers()).filter(isOf(repo));
    expect(schedulers.map(({ template, pattern, tz }) => `${template.data.command} ${pattern} ${tz}`).sort()).toEqual(
      expected,
    );
  });
}

/** Makes the repository's next tick due now. */
function tick(repo) {
  return eventually(async () => (await intake.getDelayed()).find(isOf(repo)).promote());
}

async function runsOf(repo) {
  const { runs } = await (await world.admin("/api/runs")).json();
  return runs.filter(({ request }) => request.repo.owner === repo.owner);
}

test("schedules follow the default branch, with no comment needed, and end with Kody's access", async () => {
  const plain = await world.repo();
  const repo = await world.repo({ files: scriptProfile("nightly", "true", { kind: "scheduled", schedule: LEAP_DAY }) });
  await expectSchedules(repo, [`nightly ${LEAP_DAY} UTC`]);

  await repo.push("main", {
    ...scriptProfile("nightly", "true", { schedule: "0 9 29 2 *" }),
    "kody.config.json": '{"watch": {"stalePrs": true}}',
  });
  await expectSchedules(repo, ["nightly 0 9 29 2 * UTC", "watch-stale-prs 0 8 * * MON UTC"]);
  await repo.push("main", scriptProfile("nightly", "true"));
  await expectSchedules(repo, ["watch-stale-prs 0 8 * * MON UTC"]);
  await world.github.installation(repo.owner).uninstall();
  await expectSchedules(repo, []);

  const { id } = await plain.request("GET", "");
  const folders = await Promise.all(
    [world.env.KODY_DATA_DIR, join(world.folder, "second")].map((data) => readdir(data, { recursive: true })),
  );
  expect(folders.flat().filter((path) => path.includes("mirror"))).not.toEqual([]);
  expect(folders.flat().filter((path) => path.split(/[/.]/).includes(String(id)))).toEqual([]);
});

test("a tick starts one run on two workers, and none while that run is under way", async () => {
  const turn = held(submit({ summary: "All quiet." }));
  world.model.script("Patrol the code", [turn]);
  const repo = await world.repo({
    files: profile("patrol", { schedule: LEAP_DAY }, { "prompt.md": "Patrol the code." }),
  });
  await tick(repo);
  await turn.reached;
  await tick(repo);
  await eventually(() => expect(logged("skipped a scheduled run")).toHaveLength(1));
  turn.release();

  const ended = { status: "succeeded", request: { task: 0, trigger: "schedule" }, end: { comment: "All quiet." } };
  await eventually(async () => expect(await runsOf(repo)).toMatchObject([ended]));
  await tick(repo);
  await eventually(async () => expect(await runsOf(repo)).toMatchObject([ended, ended]));
  expect(world.model.requestsFor("Patrol the code")).toHaveLength(2);
});

test("idle pull requests are reported in one issue, or to whoever asks", async () => {
  const repo = await world.repo({ config: { watch: { stalePrs: true } } });
  await expectSchedules(repo, ["watch-stale-prs 0 8 * * MON UTC"]);
  for (const branch of ["old", "new"]) await repo.push(branch, { [branch]: "x" }, { from: "main" });
  world.github.advanceClock(-10.5 * DAY_MS);
  await repo.openPull({ head: "old", title: "Ping @everyone" });
  world.github.advanceClock(10.5 * DAY_MS);
  await repo.openPull({ head: "new" });
  const report = `1 pull request has been idle for 7 days or more.\n\n- #1 by \`${repo.owner}\`, 10 days\n`;

  for (const count of [1, 2]) {
    await tick(repo);
    await eventually(async () => expect(await runsOf(repo)).toMatchObject(Array(count).fill({ status: "succeeded" })));
  }
  expect((await repo.issue(3)).title).toBe("Idle pull requests");
  expect((await repo.comments(3)).map(({ body }) => body)).toEqual(Array(2).fill(expect.stringContaining(report)));

  const thread = await world.issue({ repo });
  await thread.run("@kody watch-stale-prs");
  expect(await thread.nextReply()).toContain(report);
});

test("a scheduled run that fails says so in an issue", async () => {
  const repo = await world.repo({ files: scriptProfile("nightly", "exit 3", { schedule: LEAP_DAY }) });
  await tick(repo);
  await eventually(async () =>
    expect((await repo.comments(1)).map(({ body }) => body)).toEqual([
      expect.stringMatching(/scheduled `nightly` failed.*`go.sh` exited with 3.*`@kody nightly`/s),
    ]),
  );
  expect((await repo.issue(1)).title).toBe("Scheduled commands that need a person");
});

test("a scheduled run that waits for a person says so there too, with the way to its page", async () => {
  const scripts = { preflight: [{ script: "approval" }], postflight: [] };
  const repo = await world.repo({ files: profile("deploy", { schedule: LEAP_DAY, scripts }) });
  await tick(repo);
  await eventually(async () => {
    const [{ id }] = await runsOf(repo);
    expect((await repo.comments(1)).map(({ body }) => body)).toEqual([
      expect.stringMatching(new RegExp(`scheduled \`deploy\` waits for approval.*/runs/${id}`)),
    ]);
  });
});
