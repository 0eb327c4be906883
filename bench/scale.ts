import { fork } from "node:child_process";
import { once } from "node:events";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { execa } from "execa";
import { call, submit, type Turn } from "../sim/model/index.ts";
import { packagePath } from "../src/paths.ts";
import { describeMachine, median, ms, percentile, printTable, pss, withDescendants } from "./measure.ts";
import { certificates, kodyTurns, startRig } from "./rig.ts";
import { projectFiles } from "./task.ts";

const range = (count: number) => Array.from({ length: count }, (_, index) => index);

/** 5,000 tracked files, 20,000 installed ones, and a new commit on the default branch before each run. */
async function large(): Promise<void> {
  const rig = await startRig();
  const install = `const fs = require("fs");
for (let n = 0; n < 20000; n++) {
  fs.mkdirSync("node_modules/p" + (n % 500), { recursive: true });
  fs.writeFileSync("node_modules/p" + (n % 500) + "/f" + n + ".js", "// " + n);
}
fs.writeFileSync("node_modules/installed-at", String(Date.now()));`;
  const tracked = Object.fromEntries(
    range(5000).map((n) => [`lib/part${n % 200}/file${n}.js`, `export const value = ${n};\n`]),
  );
  const repo = await rig.createRepo("ana", {
    ...projectFiles,
    ...tracked,
    "install.cjs": install,
    "kody.config.json": '{"setup": "node install.cjs"}',
  });
  const samples: { request: number; result: number; pull: number; install: string | undefined }[] = [];
  for (const round of range(6)) {
    await repo.push("main", { "docs/news.md": `News ${round}\n` });
    const task = await rig.task(repo, [call("bash", { command: "cat node_modules/installed-at" }), ...kodyTurns(1)]);
    const run = await task.start();
    await run.end;
    const second = task.requests[1];
    samples.push({
      request: run.firstRequest(),
      result: (second?.time ?? 0) - run.startedAt,
      pull: await run.pull,
      install: second?.results[0]?.output,
    });
    await delay(1000);
  }
  await rig.close();
  const warm = samples.slice(1);
  const row = (list: typeof samples) =>
    (["request", "result", "pull"] as const).map((key) => ms(median(list.map((sample) => sample[key]))));
  printTable([
    ["Large repository", "First model request", "First tool result", "Pull request", "Installs"],
    ["cold", ...row(samples.slice(0, 1)), 1],
    [`warm, median of ${warm.length}`, ...row(warm), new Set(samples.map(({ install }) => install)).size - 1],
  ]);
}

/** 100 runs at once over 20 installations, with a model that takes a second a turn. */
async function load(separateWeb = false): Promise<void> {
  const rig = await startRig({ KODY_CONCURRENCY: "100" }, { separateWeb });
  const repos = await Promise.all(range(20).map((n) => rig.createRepo(`owner${n}`)));
  for (const repo of repos) await (await (await rig.task(repo, kodyTurns(1))).start()).end;
  const slow = kodyTurns(1).map(
    (turn): Turn =>
      () =>
        delay(1000, turn),
  );
  const tasks = [];
  for (const n of range(100)) tasks.push(await rig.task(repos[n % 20] as (typeof repos)[number], slow));
  await rig.github.delivered();
  // In a session of its own, or it would time its own wait for the share of the processor that the worker is using up.
  const stopwatch = fork(packagePath("bench/stopwatch.mjs"), [rig.github.webhookUrl ?? ""], { detached: true });
  [rig.github.webhookUrl] = await once(stopwatch, "message");
  const webhooks: number[] = [];
  stopwatch.on("message", (time: number) => webhooks.push(time));

  const runs = [];
  for (const task of tasks) {
    runs.push(await task.start());
    await delay(20);
  }
  let peak = 0;
  const sampler = setInterval(async () => {
    peak = Math.max(peak, await pss(rig.kody.pid ?? 0));
  }, 5000);
  const ends = await Promise.allSettled(runs.map(({ end }) => end));
  clearInterval(sampler);
  await rig.github.delivered();
  stopwatch.disconnect();
  const reactions = await Promise.all(runs.map(({ reaction }) => reaction));
  const finished = ends.flatMap((end) => (end.status === "fulfilled" ? [end.value] : []));
  await rig.close();
  printTable([
    [
      "100 runs at once",
      "Finished",
      "Slowest run",
      `Webhook median and p99, of ${webhooks.length}`,
      "Comment to 👀 p99",
      "Peak memory",
    ],
    [
      separateWeb ? "`--role web` and `--role worker`" : "`kody serve`",
      finished.length,
      ms(Math.max(...finished)),
      `${ms(median(webhooks))}, ${ms(percentile(webhooks, 0.99))}`,
      ms(percentile(reactions, 0.99)),
      `${peak.toFixed(0)} MiB`,
    ],
  ]);
}

/** 1,000 runs in one process. One in ten queries PostgreSQL, and one in ten opens a page in Chromium. */
async function soak(): Promise<void> {
  const rig = await startRig({ ...certificates, KODY_SWEEP_MS: "5000", KODY_BASELINE: "off" });
  const withConfig = (config: object) => ({
    ...projectFiles,
    "kody.config.json": JSON.stringify({ quality: { testUnit: "grep 'a + b' src/price1.js" }, ...config }),
  });
  const plain = { files: withConfig({}), turn: call("bash", { command: "echo 42" }) };
  const database = {
    files: withConfig({ services: { postgres: "16" } }),
    turn: call("bash", { command: "psql -h localhost -U postgres -Atc 'select 6 * 7'" }),
  };
  const page = {
    files: { ...plain.files, "index.html": "<h1>42</h1>" },
    turn: call("browser", { url: "index.html" }),
  };
  const kinds = await Promise.all(
    [database, page, ...range(8).map(() => plain)].map(async ({ files, turn }, n) => ({
      repo: await rig.createRepo(`owner${n}`, files),
      turns: [turn, ...kodyTurns(1).slice(5, 7), submit()],
    })),
  );
  async function work(queue: typeof kinds) {
    for (let kind = queue.pop(); kind; kind = queue.pop()) {
      const task = await rig.task(kind.repo, kind.turns);
      await (await task.start()).end;
      const output = task.requests[1]?.results[0]?.output ?? "";
      if (!/^42$|"42"/m.test(output)) throw new Error(`The first call gave: ${output}`);
    }
  }
  const pid = rig.kody.pid ?? 0;
  const megabytes = async (...paths: string[]) => {
    const { stdout } = await execa("du", ["-skc", ...paths], { cwd: join(rig.folder, "data"), reject: false });
    return `${(Number.parseInt(stdout.split("\n").at(-1) ?? "", 10) / 1024).toFixed(1)} MB`;
  };
  const rows = [];
  for (const block of range(5)) {
    const queue = range(20).flatMap(() => kinds);
    await Promise.all(range(4).map(() => work(queue)));
    await delay(6000);
    rows.push([
      (block + 1) * 200,
      `${(await pss(pid, { alone: true })).toFixed(0)} MiB`,
      `${(await pss(pid)).toFixed(0)} MiB`,
      (await readdir(`/proc/${pid}/fd`)).length,
      (await withDescendants(pid)).length,
      await megabytes("repositories", "sandboxes"),
      await megabytes("redis"),
      await megabytes("."),
    ]);
  }
  await rig.close();
  const memory = ["Worker's memory", "With web and Redis"];
  const disk = ["Mirrors and workspaces", "Redis on disk", "The data folder"];
  printTable([["After runs", ...memory, "Open files", "Processes", ...disk], ...rows]);
}

const parts = { large, load, "load-apart": () => load(true), soak };
const wanted = process.argv.slice(2);
console.log(`${describeMachine()}\n`);
for (const [name, measure] of Object.entries(parts)) if (wanted.length === 0 || wanted.includes(name)) await measure();
process.exit();
