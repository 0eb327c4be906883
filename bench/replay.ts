import { appendFile, mkdtemp } from "node:fs/promises";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as delay } from "node:timers/promises";
import { parseArgs } from "node:util";
import { execa } from "execa";
import { failedTests } from "../eval/real/judge.ts";
import { importProject } from "../eval/real/project.ts";
import type { Repository } from "../sim/github/person.ts";
import { call, submit } from "../sim/model/index.ts";
import type { RunRecord } from "../src/store/run-record.ts";
import { describeMachine, median, now, printTable } from "./measure.ts";
import { installPeers, WITHOUT_NETWORK } from "./peer-harnesses.ts";
import { type Conversation, summarise } from "./replay/bill.ts";
import { harnesses, inCheckout, installMini, type PeerJob, playPeer } from "./replay/peer.ts";
import { type Replay, readReplays } from "./replay/tasks.ts";
import { type Rig, startRig } from "./rig.ts";

/**
 * Plays a frontier model's recorded commands on real tasks through Kody and its peers, with the same install and gate.
 *
 * script/bench replay --tasks FILE --recordings FOLDER --repos FOLDER TASK...
 */
const { values: options, positionals: names } = parseArgs({
  allowPositionals: true,
  options: {
    tasks: { type: "string", default: "" },
    recordings: { type: "string", default: "" },
    repos: { type: "string", default: "" },
    /** Plays Kody alone. */
    "no-peers": { type: "boolean" },
    /** Plays the one peer whose job is on standard input. */
    inside: { type: "boolean" },
  },
});

/** Times are in milliseconds. `total` leaves the install out. */
interface Sample extends Conversation {
  install: number;
  gates: number;
  total: number;
  isResolved: boolean;
}

async function playKody(rig: Rig, repo: Repository, { task, turns }: Replay) {
  const issue = { title: task.instance_id, body: task.problem_statement };
  // Kody has been installing since the push of its config. This waits for the end of that.
  const first = await rig.task(repo, [call("bash", { command: "true" }), submit({ summary: "Nothing to do." })], issue);
  await (await first.start()).ended;
  const tip = await repo.tip();
  while (!rig.kody.log.some((line) => line.includes("took a baseline") && line.includes(tip))) await delay(100);
  // A task's base is seldom the very commit of the baseline.
  await repo.push("main", { "later.txt": "The default branch has moved on.\n" });
  await rig.github.delivered();

  const answers = turns.map(({ thought, command }) => ({ ...call("bash", { command }), text: thought }));
  const warm = await rig.task(repo, [...answers, submit({ summary: "Fixed." })], issue);
  const started = await warm.start();
  const run: RunRecord = await started.ended;
  const [pull] = await repo.pulls();
  if (!pull) throw new Error(`${task.instance_id}: ${run.end?.comment ?? run.end?.headline}`);
  const ran = (run.progress.gates ?? []).map(({ name, passed, ms }) => ({ name, passed, ms }));
  const further = warm.requests.length - turns.length - 1;
  console.log(`${task.instance_id}: ${pull.draft ? "draft" : "ready"}, ${further} further turns`, JSON.stringify(ran));
  const gates = ran.reduce((sum, { ms }) => sum + ms, 0);
  return {
    ...summarise(warm.requests, turns.length),
    install: 0,
    gates,
    total: await started.pull,
    head: pull.head.ref,
  };
}

async function playTask(rig: Rig, replay: Replay): Promise<Record<string, Sample>> {
  const { task, install, gate } = replay;
  const { repo } = await importProject(rig, replay.clone, task);
  const config = { tools: { python: "3.9" }, setup: install, gates: [{ name: "test", run: gate }] };
  await repo.push("main", { "kody.config.json": JSON.stringify(config) });

  const work = join(await mkdtemp(join(rig.folder, "peer-")), "project");
  const offline = (command: string, input = "") =>
    execa("bwrap", [...WITHOUT_NETWORK, "bash", "-ec", command], { ...inCheckout(work), input, reject: false });
  const startedAt = now();
  await execa("git", ["clone", "-q", repo.cloneUrl, work]);
  // As on a fresh runner, pip has no downloads from before.
  await execa("bash", ["-c", install], { cwd: work, env: { PIP_NO_CACHE_DIR: "1" } });
  const installMs = now() - startedAt;
  await appendFile(join(work, ".git/info/exclude"), ".venv\n");
  const reset = () =>
    offline(
      "git reset -q --hard origin/main; git clean -qfd; find . -name .venv -prune -o -name __pycache__ -prune -exec rm -r {} +",
    );

  const verdicts = new Map<string, boolean>();
  /** Judges the checkout as it is, unless an earlier harness made the same change. */
  async function isResolved(): Promise<boolean> {
    const { stdout: change } = await offline("git diff origin/main --diff-filter=MD");
    if (verdicts.has(change)) return verdicts.get(change) ?? false;
    const hidden = `git checkout -q origin/main -- $(git apply --numstat .git/hidden | cut -f3); git apply .git/hidden`;
    const { stdout, exitCode } = await offline(`cat >.git/hidden; ${hidden}; ${gate} -rA`, task.test_patch);
    const result = { name: "hidden", command: gate, passed: exitCode === 0, timedOut: false, ms: 0, output: stdout };
    verdicts.set(change, failedTests(task, result).length === 0);
    return verdicts.get(change) ?? false;
  }

  const { head, ...kody } = await playKody(rig, repo, replay);
  await execa("git", ["pull", "-q", "origin", head], { cwd: work });
  const samples: Record<string, Sample> = { Kody: { ...kody, isResolved: await isResolved() } };
  for (const name of options["no-peers"] ? [] : (Object.keys(harnesses) as PeerJob["name"][])) {
    await reset();
    const input = JSON.stringify({ name, work, replay } satisfies PeerJob);
    const self = [process.execPath, process.argv[1] ?? "", "--inside"];
    const { stdout } = await execa("bwrap", [...WITHOUT_NETWORK, ...self], { input });
    const label = `${harnesses[name].package} ${harnesses[name].version}`;
    samples[label] = { ...JSON.parse(stdout), install: installMs, isResolved: await isResolved() };
  }
  console.log(JSON.stringify(samples, (_, value) => (value > 10 ? Math.round(value) : value)));
  return samples;
}

function report(tasks: Record<string, Sample>[]): void {
  const of = (name: string) => tasks.flatMap((samples) => samples[name] ?? []);
  const mean = (name: string, pick: (sample: Sample) => number) =>
    of(name).reduce((sum, sample) => sum + pick(sample), 0) / tasks.length;
  const seconds = (name: string, pick: (sample: Sample) => number) => `${(mean(name, pick) / 1000).toFixed(1)} s`;
  const rows = Object.keys(tasks[0] ?? {}).flatMap((name) =>
    (name === "Kody" ? [false] : [false, true]).map((installs) => {
      const whole = ({ install, total }: Sample) => total + (installs ? install : 0);
      const ratios = tasks.map((samples) => (samples.Kody?.total ?? 0) / whole(samples[name] as Sample));
      return [
        `${name}, ${installs ? "installing" : "install kept"}`,
        seconds(name, ({ install }) => (installs ? install : 0)),
        seconds(name, ({ commands }) => commands),
        seconds(name, ({ gates }) => gates),
        seconds(name, ({ total, commands, gates }) => total - commands - gates),
        seconds(name, whole),
        `${(mean("Kody", ({ total }) => total) / mean(name, whole)).toFixed(2)} (${median(ratios).toFixed(2)})`,
        Math.round(mean(name, ({ firstTokens }) => firstTokens)),
        `${Math.round(mean(name, ({ inputTokens }) => inputTokens) / 1000)}k`,
        `$${mean(name, ({ inputUsd }) => inputUsd).toFixed(3)}`,
        of(name).filter(({ isResolved }) => isResolved).length,
      ];
    }),
  );
  const times = ["Install", "Commands", "Gates", "The rest", "Total", "Warm Kody's share (median)"];
  printTable([["Harness", ...times, "First request", "Input tokens", "Billed input", "Resolved"], ...rows]);
  console.log(`Means of ${tasks.length} tasks on ${describeMachine()}.`);
}

if (options.inside) {
  console.log(JSON.stringify(await playPeer(JSON.parse(await text(process.stdin)))));
} else {
  const replays = await readReplays(options, names);
  if (!options["no-peers"]) await Promise.all([installPeers(), installMini()]);
  const rig = await startRig({ HOME: process.env.HOME ?? "" });
  try {
    const tasks = [];
    for (const replay of replays) tasks.push(await playTask(rig, replay));
    report(tasks);
  } finally {
    await rig.close();
  }
}
