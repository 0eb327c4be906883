// How quickly the dashboard answers over a large history: script/bench dashboard [RUNS] [SAMPLES]
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { cpus, loadavg, tmpdir } from "node:os";
import { join } from "node:path";
import { startGitHub } from "../sim/github/index.ts";
import { person } from "../sim/github/person.ts";
import { startKody } from "../sim/kody-process.ts";
import { startRedis } from "../sim/redis-process.ts";
import type { AgentEntry } from "../src/agent/types.ts";
import type { RepoRef } from "../src/github/schemas.ts";
import type { RunList } from "../src/server/api-types.ts";
import type { PullRecord } from "../src/store/history/pulls.ts";
import { DAY_MS } from "../src/store/keys.ts";
import { outlineKind, repositoriesInUse } from "../src/store/repositories.ts";
import { monthOf } from "../src/store/spend/index.ts";
import { overviewKind } from "../src/work/baseline/overview.ts";
import { launchBrowser } from "../test/support/chromium.ts";
import { Visitor } from "../test/support/visitor.ts";
import { checkFigures, readRawRuns } from "./dashboard-figures.ts";
import { openHistory, repoRef } from "./history.ts";

const RUNS = Number(process.argv[2] ?? 100_000);
const SAMPLES = Number(process.argv[3] ?? 40);
const [DAYS, REPOS, MEMBER_REPOS, PEOPLE, TURNS] = [88, 500, 30, 200, 500];
const commands = ["implement", "implement", "implement", "fix", "review", "plan", "fix-ci", "release"];
const statuses = [...Array(14).fill("succeeded"), ...Array(4).fill("failed"), "cancelled", "superseded"];
const models = ["anthropic/claude-sonnet-5-5", "openai/gpt-6.1-sol", "groq/llama-3.3-70b-versatile"];
const usage = { input: 300_000, cached: 250_000, output: 6000, usd: 0.4 };

const lastMonth = monthOf(new Date().setUTCDate(0));

const fates = ["merged", "merged", "merged", "merged", "amended", "amended", "closed", "open"] as const;
const titleParts = [
  ["The checkout page", "Search", "The CSV export", "Sign-in with a passkey", "The nightly import", "Invoice PDF"],
  ["is slow", "fails", "shows wrong totals", "times out", "loses the last row"],
  ["for large carts", "after an upgrade", "in Safari", "when the currency is yen", "on the first of the month"],
];
/** What became of each run's pull request. */
const pulls = new Map<string, Partial<PullRecord>>();

let seed = 1;
function pick<T>(list: readonly T[]): T {
  seed = (seed * 48_271) % 2_147_483_647;
  return list[seed % list.length] as T;
}

/** Some of them exist on the simulated GitHub, where `member` can write to them. */
async function makeRepos(): Promise<RepoRef[]> {
  const repos = [];
  for (let index = 0; index < REPOS; index++) {
    const name = `repo-${index}`;
    const real = index < MEMBER_REPOS && (await person(github, "acme").createRepo({ name }));
    if (real) await real.addCollaborator("member");
    repos.push(repoRef(real ? (await real.request<{ id: number }>("GET", "")).id : 9e8 + index, `acme/${name}`));
  }
  return repos;
}

/** Gives a repository what a worker would have noted of it. */
async function prepare(repo: RepoRef): Promise<void> {
  const { store } = history;
  const [commit, names] = ["0".repeat(40), ["lint", "typecheck", "test"]];
  const outline = { commit, parts: ["node 22", "postgres 16"], gates: names, unchecked: 1, usesSharedConfig: true };
  const gates = names.map((name) => ({ name, result: "passes" as const, failures: 0, names: [] }));
  await repositoriesInUse(store.redis).add(repo);
  await store.records(outlineKind).set(repo.id, outline);
  await store.records(overviewKind).set(repo.id, { key: "", commit, gates });
}

/** A remark, and a call that reads about 4 KB. */
function turn(at: number): AgentEntry[] {
  const text = `Turn ${at}: the next file should say where the value comes from.`;
  const calls = [{ id: "call", name: "read", arguments: { path: `src/file-${at}.ts` } }];
  const output = `export const value${at} = compute(${at});\n`.repeat(110);
  return [
    { type: "replied", model: "openai/gpt-6.1-sol", message: { role: "assistant", text, calls }, usage },
    { type: "ran", results: [{ id: "call", output, isError: false }] },
  ];
}

/** Gives the id of the run with many turns. */
async function fill(repos: RepoRef[]): Promise<string> {
  const people = Array.from({ length: PEOPLE }, (_, index) => `person-${index}`);
  const steps = Array.from({ length: 12 }, (_, at) => ({ id: `step-${at}`, status: "skipped" as const }));
  const gates = [{ name: "test", command: "npm test", passed: true, ms: 9000, output: "ok - a test\n".repeat(80) }];
  const spent = () => ({ usage, turns: 20, models: [pick(models)], metered: { usd: usage.usd } });
  const asked = () => ({
    repo: pick(repos),
    command: pick(commands),
    by: pick(people),
    title: titleParts.map(pick).join(" "),
  });
  let tasks = 0;

  async function addEnded(at: number) {
    const [status, ms, task] = [pick(statuses), pick([90, 150, 240, 400, 700]) * 1000, 2 * ++tasks];
    const run = {
      ...asked(),
      at,
      status,
      ms,
      task,
      lateMs: pick([0, 1000, 60_000]),
      opensPull: status === "succeeded",
    };
    const id = await history.add({ ...run, progress: { steps, gates, ...spent() } });
    if (!run.opensPull) return;
    const state = pick(fates);
    const findings = { raised: 3, fixed: pick([0, 1, 2]), dismissed: pick([0, 1]) };
    const pull = {
      state,
      findings,
      closedAt: at + ms + pick([1, 3, 20, 70]) * 3_600_000,
      isReverted: state === "merged" && seed % 19 === 0,
    };
    pulls.set(id, pull);
    await history.store.pulls.update({ repoId: run.repo.id, number: task + 1 }, pull);
  }

  // Filling would otherwise wait for the disk, which the reads that are timed never do.
  await history.store.redis.config("SET", "appendonly", "no");
  const start = Date.now() - DAYS * DAY_MS - 3_600_000;
  for (let done = 0; done < RUNS; done += 250) {
    const at = Math.floor((start + (done / RUNS) * DAYS * DAY_MS) / 1000) * 1000;
    await Promise.all(Array.from({ length: 250 }, () => addEnded(at)));
  }
  for (let live = 0; live < 40; live++) await history.add({ ...asked(), status: pick(["running", "queued"] as const) });
  for (let live = 0; live < 200; live++)
    await history.add({ ...asked(), waitsFor: pick(["approval", "ci"] as const), progress: { steps, gates } });
  return history.add({ repo: pick(repos), entries: Array.from({ length: TURNS }, (_, at) => turn(at)).flat() });
}

/** Processor time that Kody and Redis have used. Unlike the clock, it says little of what else the machine is doing. */
async function cpuMs(): Promise<number> {
  const redisPid = (await history.store.redis.info("server")).match(/process_id:(\d+)/)?.[1];
  const stats = await Promise.all([kody.pid, redisPid].map((pid) => readFile(`/proc/${pid}/stat`, "utf8")));
  const ticks = stats.flatMap((stat) =>
    stat
      .slice(stat.indexOf(") ") + 2)
      .split(" ")
      .slice(11, 13),
  );
  return ticks.reduce((sum, count) => sum + Number(count) * 10, 0);
}

async function time(name: string, samples: number, work: () => Promise<unknown>) {
  const times: number[] = [];
  const cpuBefore = await cpuMs();
  for (let sample = 0; sample < samples; sample++) {
    const start = performance.now();
    await work();
    times.push(performance.now() - start);
  }
  const cpu = (((await cpuMs()) - cpuBefore) / samples).toFixed(1).padStart(6);
  const first = times[0]?.toFixed(1).padStart(7);
  times.sort((a, b) => a - b);
  const [median, high] = [0.5, 0.95].map((share) => times[Math.ceil(samples * share) - 1]?.toFixed(1).padStart(7));
  console.log(`${name.padEnd(84)} first ${first} ms   median ${median} ms   p95 ${high} ms   server CPU ${cpu} ms`);
}

async function timeApi(who: string, visitor: Visitor) {
  const lists = [
    "",
    "&status=failed",
    "&repo=acme/repo-3",
    "&command=implement&status=succeeded&page=200",
    "&repo=acme/repo-3&status=failed&command=fix&by=person-7",
    "&status=parked&command=implement",
    "&status=waiting",
    "&q=checkout+slow",
    "&q=e",
    "&q=%23500",
    "&q=repo-3&status=failed",
    "&days=30&status=succeeded",
  ];
  const others = [
    "runs",
    "overview",
    "status",
    "open-pulls",
    "repositories",
    "repositories?q=repo-3&page=2",
    "settings",
    "results",
    "results?days=90",
    "spend",
    `spend?month=${lastMonth}`,
    `spend?month=${lastMonth}&by=person-7`,
    `spend.csv?month=${lastMonth}`,
    `runs/${"r".padEnd(15, "0")}1`,
  ];
  for (const path of [...lists.map((query) => `runs?limit=25${query}`), ...others].map((end) => `/api/${end}`)) {
    if (who === "member" && /runs\/|settings/.test(path)) continue;
    await time(`${who} ${path}`, path.includes(".csv") ? 3 : SAMPLES, async () => {
      const response = await visitor.fetch(path);
      if (!response.ok) throw new Error(await response.text());
      await response.text();
    });
  }
}

async function timePage(url: string, operator: Visitor, id: string) {
  const browser = await launchBrowser();
  try {
    // Otherwise the policy would refuse the expressions below.
    const page = await browser.newPage({ bypassCSP: true });
    await page.context().addCookies([...operator.cookies].map(([name, value]) => ({ name, value, url })));
    await time(`a run of ${TURNS} turns, from navigation to the first frame with all of them`, 10, async () => {
      await page.goto(`${url}/runs/${id}`);
      await page.waitForFunction(`document.querySelectorAll(".said").length === ${TURNS}`);
      await page.evaluate("new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)))");
    });
  } finally {
    await browser.close();
  }
}

const folder = await mkdtemp(join(tmpdir(), "kody-bench-"));
const [redis, github] = await Promise.all([startRedis(folder), startGitHub()]);
const env = { ...github.env, PATH: process.env.PATH, REDIS_URL: redis.url, KODY_DATA_DIR: join(folder, "data") };
const KODY_SERVER_CONFIG = join(folder, "server.json");
await writeFile(KODY_SERVER_CONFIG, JSON.stringify({ budgets: { month: 100, person: 100, installation: 20_000 } }));
const kody = await startKody({ env: { ...env, KODY_SERVER_CONFIG }, cwd: folder, role: "web" });
const history = openHistory(redis.url);
try {
  const repos = await makeRepos();
  const longRun = await fill(repos);
  await Promise.all(repos.map(prepare));
  const [operator, member] = [new Visitor(kody.url), await new Visitor(kody.url).signIn("member")];
  await operator.post("/auth/token", { token: env.KODY_ADMIN_TOKEN });
  const [all, own] = await Promise.all(
    [operator, member].map(async (it) => (await it.get<RunList>("/api/runs")).total),
  );
  console.log(`${all} runs in ${REPOS} repositories; the member sees ${own}`);
  console.log(`${cpus().length} × ${cpus()[0]?.model}, load ${loadavg()[0]?.toFixed(1)}, Node ${process.version}`);
  await timeApi("operator", operator);
  await timeApi("member", member);
  const raw = await readRawRuns(history.store, pulls);
  const theirs = new Set(repos.slice(0, MEMBER_REPOS).map(({ id }) => id));
  const checked =
    (await checkFigures(operator, raw)) +
    (await checkFigures(
      member,
      raw.filter(({ request }) => theirs.has(request.repo.id)),
    ));
  console.log(`${checked} figures equal a count made from the runs' own records`);
  await timePage(kody.url, operator, longRun);
} finally {
  history.store.close();
  await kody.stop();
  await Promise.all([github.close(), redis.kill()]);
  await rm(folder, { recursive: true, force: true });
}
