import { mkdir, mkdtemp, readFile, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { execa } from "execa";
import { type SeenRequest, say, type Turn } from "../sim/model/index.ts";
import type { JournalEntry } from "../src/runner/journal.ts";
import { describeMachine, median, ms, now, printTable, pss } from "./measure.ts";
import { installPeers, PEERS_FOLDER, type Peer, peers, WITHOUT_NETWORK } from "./peer-harnesses.ts";
import { kodyTurns, type Rig, startRig } from "./rig.ts";
import { LONG_MODULES, operations, performDirectly, projectFiles } from "./task.ts";

const ROUNDS = Number(process.argv.find((argument) => /^\d+$/.test(argument)) ?? 7);
const WARM_UP_RUNS = 5;
const GITHUB_LATENCY_MS = 50;
const EXTRA_TURNS = operations(LONG_MODULES).length - operations(1).length;
const WAITING_RUNS = 10;
/** Memory is read this long into the wait for the model's answer to the tenth call. */
const SETTLE_MS = 2500;
const INSIDE = "--inside-namespace";

interface Sample {
  start: number;
  total: number;
  first: SeenRequest | undefined;
}

async function checkOut(rig: Rig): Promise<{ home: string; work: string }> {
  const home = await mkdtemp(join(rig.folder, "home-"));
  const work = join(home, "prices");
  for (const [path, text] of Object.entries(projectFiles)) {
    await mkdir(dirname(join(work, path)), { recursive: true });
    await writeFile(join(work, path), text);
  }
  await execa("git", ["init", "-q"], { cwd: work });
  return { home, work };
}

/** A harness that skipped or botched a call would look fast, so each must have seen its last test pass. */
function demandPassingTest(name: string, last: SeenRequest | undefined): void {
  const outputs =
    last?.messages.flatMap((message) => (message.role === "tool" ? message.results : [])).map(({ output }) => output) ??
    [];
  const searched = /price\d\.js/.test(outputs.at(-9) ?? "");
  if (!searched || !/pass 1/.test(outputs.at(-1) ?? ""))
    throw new Error(`${name} did not do the task:\n${outputs.slice(-10).join("\n")}`);
}

async function runPeer(
  rig: Rig,
  peer: Peer,
  modules: number,
  atLastTurn?: (pid: number) => Promise<void>,
): Promise<Sample> {
  const { home, work } = await checkOut(rig);
  const prompt = `Adding and doubling give wrong prices. Fix them. (${home.slice(-6)})`;
  const turns = operations(modules).map((operation) => peer.call(operation, work));
  const requests: SeenRequest[] = [];
  rig.model.script(prompt, async (request) => {
    if (request.tools.length > 0) requests.push(request);
    if (request.turn === turns.length) await atLastTurn?.(child.pid ?? 0);
    return turns[request.turn] ?? say("Fixed the prices.");
  });
  const { command, env } = await peer.prepare({ home, work, modelUrl: rig.model.url, prompt });
  const [file, ...args] = command;
  const startedAt = now();
  const child = execa(file, args, {
    cwd: work,
    env: { PATH: process.env.PATH, HOME: home, ...env },
    extendEnv: false,
    stdin: "ignore",
    timeout: 120_000,
  });
  await child;
  const total = now() - startedAt;
  demandPassingTest(peer.package, requests.at(-1));
  if (!(await readFile(join(work, `docs/change${modules}.md`), "utf8")))
    throw new Error(`${peer.package} wrote no file.`);
  return { start: (requests[0]?.time ?? Number.NaN) - startedAt, total, first: requests[0] };
}

async function runBare(rig: Rig, modules: number): Promise<Sample> {
  const { home, work } = await checkOut(rig);
  const startedAt = now();
  await performDirectly(work, operations(modules), { PATH: process.env.PATH, HOME: home });
  return { start: 0, total: now() - startedAt, first: undefined };
}

async function measure() {
  const rig = await startRig({ KODY_CONCURRENCY: String(WAITING_RUNS + 1) });
  const repo = await rig.createRepo("ana");
  const checkpoints: number[] = [];

  async function runKody(modules: number, latencyMs = 0): Promise<Sample> {
    const task = await rig.task(repo, kodyTurns(modules));
    await rig.github.delivered();
    rig.github.faults.latencyMs = latencyMs;
    const run = await task.start();
    await run.end;
    rig.github.faults.latencyMs = 0;
    demandPassingTest("Kody", task.requests.at(-1));
    const { log } = (await (await rig.admin(`/api/runs/${run.runId}`)).json()) as { log: JournalEntry[] };
    checkpoints.push(
      ...log.flatMap((entry) => ("checkpoint" in entry && entry.checkpoint ? [entry.checkpoint.ms] : [])),
    );
    return { start: run.firstRequest(), total: await run.pull, first: task.requests[0] };
  }

  /** What each further run adds to a service that has one waiting already. */
  async function kodyMemory(): Promise<number> {
    const releases: (() => void)[] = [];
    const ends: Promise<unknown>[] = [];
    const addWaitingRun = () =>
      new Promise<void>((reached) => {
        const turns: Turn[] = kodyTurns(1);
        const last = turns.at(-1) ?? say("");
        turns[turns.length - 1] = () => new Promise((resolve) => reached(void releases.push(() => resolve(last))));
        rig.task(repo, turns).then(async (task) => ends.push((await task.start()).end));
      });
    const settled = () => delay(SETTLE_MS).then(() => pss(rig.kody.pid ?? 0));
    await addWaitingRun();
    const before = await settled();
    for (let count = 0; count < WAITING_RUNS; count++) await addWaitingRun();
    const after = await settled();
    for (const release of releases) release();
    await Promise.all(ends);
    console.log(`The service with one waiting run, its Redis included: ${before.toFixed(0)} MiB\n`);
    return (after - before) / WAITING_RUNS;
  }

  async function peerMemory(peer: Peer): Promise<number> {
    let size = Number.NaN;
    await runPeer(rig, peer, 1, async (pid) => {
      size = await delay(SETTLE_MS).then(() => pss(pid));
    });
    return size;
  }

  const harnesses = [
    { name: "Kody", run: runKody, memory: kodyMemory },
    { name: `Kody, ${GITHUB_LATENCY_MS} ms to GitHub`, run: (modules: number) => runKody(modules, GITHUB_LATENCY_MS) },
    ...Object.values(peers).map((peer) => ({
      name: `${peer.package} ${peer.version}`,
      run: (modules: number) => runPeer(rig, peer, modules),
      memory: () => peerMemory(peer),
    })),
    { name: "no agent", run: (modules: number) => runBare(rig, modules) },
  ].map((harness) => ({ ...harness, short: [] as Sample[], long: [] as Sample[] }));

  try {
    for (let count = 0; count < WARM_UP_RUNS; count++) await runKody(1);
    for (const harness of harnesses) await harness.run(1);
    checkpoints.length = 0;
    for (let round = 0; round < ROUNDS; round++) {
      for (const harness of harnesses) {
        for (const [samples, modules] of [
          [harness.short, 1],
          [harness.long, LONG_MODULES],
        ] as const) {
          // Whatever the one before still has to clean up is not charged to this one.
          await delay(200);
          samples.push(await harness.run(modules));
        }
      }
    }
    const results = [];
    for (const { name, short, long, ...harness } of harnesses) {
      const total = median(short.map((sample) => sample.total));
      results.push({
        name,
        start: median(short.map((sample) => sample.start)),
        total,
        perTurn: (median(long.map((sample) => sample.total)) - total) / EXTRA_TURNS,
        memory: "memory" in harness ? await harness.memory?.() : undefined,
        first: short[0]?.first,
      });
    }
    return { results, checkpointMs: median(checkpoints) };
  } finally {
    await rig.close();
  }
}

function report({ results, checkpointMs }: Awaited<ReturnType<typeof measure>>): void {
  const { countTokens } = createRequire(`${PEERS_FOLDER}/`)("gpt-tokenizer/encoding/o200k_base") as {
    countTokens(text: string): number;
  };
  const bare = results.pop()?.perTurn ?? 0;
  const rows = results.map(({ first, perTurn, ...result }) => {
    const text = [
      first?.system,
      JSON.stringify(first?.body.tools),
      ...(first?.messages ?? []).map((message) => ("text" in message ? message.text : "")),
    ];
    return { ...result, net: perTurn - bare, tokens: countTokens(text.join("\n")) };
  });
  printTable([
    ["Harness", "To first model request", "Ten calls", "Per turn, net", "Memory of a waiting run", "First request"],
    ...rows.map((row) => [
      row.name,
      ms(row.start),
      ms(row.total),
      ms(row.net),
      row.memory ? `${row.memory.toFixed(0)} MiB` : "",
      `${row.tokens} tokens`,
    ]),
  ]);
  console.log(
    `Medians of ${ROUNDS} on ${describeMachine()}. With no agent a turn takes ${ms(bare)}. A checkpoint takes ${ms(checkpointMs)}.\n`,
  );

  const [kody, , codex, pi, claude] = rows;
  if (!kody || !codex || !pi || !claude) return;
  const least = (pick: (row: (typeof rows)[number]) => number | undefined) =>
    Math.min(...[codex, pi, claude].map((row) => pick(row) ?? Number.NaN));
  const targets: [string, number, number][] = [
    ["First model request, against the fastest peer", kody.start / least((row) => row.start), 0.5],
    ["Comment to pull request, against Codex's ten calls", kody.total / codex.total, 0.5],
    ["Per turn, against Codex", kody.net / codex.net, 0.1],
    ["Per turn, against pi", kody.net / pi.net, 1],
    ["Memory, against the leanest peer", (kody.memory ?? Number.NaN) / least((row) => row.memory), 0.25],
    ["First request, against 1,800 tokens", kody.tokens / 1800, 1],
  ];
  printTable([
    ["Target", "Ratio", "At most", ""],
    ...targets.map(([name, ratio, most]) => [name, ratio.toFixed(2), most, ratio <= most ? "met" : "missed"]),
  ]);
}

if (process.argv.includes(INSIDE)) {
  report(await measure());
} else {
  await installPeers();
  await execa("bwrap", [...WITHOUT_NETWORK, process.execPath, ...process.argv.slice(1), INSIDE], { stdio: "inherit" });
}
