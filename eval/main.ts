import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { parseArgs } from "node:util";
import { parse } from "dotenv";
import { pino } from "pino";
import { z } from "zod";
import { person, type Repository } from "../sim/github/person.ts";
import { demoEnvironment, raiseStage, type Stage } from "../src/cli/demo/stage.ts";
import { repoConfigFile } from "../src/config/repo-config.ts";
import { KodyError, toFailure } from "../src/errors.ts";
import { dollars, duration } from "../src/figures.ts";
import { ignoring } from "../src/git/folders.ts";
import { journalEntrySchema } from "../src/runner/journal.ts";
import { createSandboxHost } from "../src/sandbox/index.ts";
import type { SandboxHost } from "../src/sandbox/types.ts";
import { isLive } from "../src/store/run-record.ts";
import { judge } from "./judge.ts";
import { filesOf, type Task, tasks } from "./tasks.ts";

const POLL_MS = 250;
const ANSWER = "The issue says all that I know. Use your own judgement, and make the change.";
const TRANSCRIPTS = "eval/transcripts";
const USAGE = `npm run eval -- [--turns N] [--minutes N] [TASK...], where the tasks are ${tasks.map(({ name }) => name).join(", ")}`;

function readArguments() {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: { turns: { type: "string", default: "30" }, minutes: { type: "string", default: "10" } },
  });
  const count = z.coerce.number().int().positive();
  const limits = z.object({ turns: count, minutes: count }).safeParse(values).data;
  const chosen = tasks.filter(({ name }) => positionals.length === 0 || positionals.includes(name));
  if (!limits || chosen.length < new Set(positionals).size) throw new KodyError("input", `Usage: ${USAGE}`);
  return { chosen, agent: { maxTurns: limits.turns, timeoutMinutes: limits.minutes } };
}

/** Every question gets the same answer. A run that waits for its model goes on by itself, and any other wait is its end. */
async function untilOver({ runs, kody }: Stage, repo: Repository) {
  const answered = new Set<string>();
  for (;;) {
    const run = (await runs.recent(tasks.length)).find(({ request }) => request.repo.name === repo.name);
    const wait = run?.status === "parked" ? run.wait : undefined;
    if (run && (!isLive(run) || (wait && wait.kind !== "cooldown" && wait.kind !== "answer")))
      return { run, questions: answered.size };
    if (run && wait?.kind === "answer" && !answered.has(wait.key)) {
      answered.add(wait.key);
      await repo.comment(run.request.task, `@kody ${ANSWER}`);
    }
    await Promise.race([delay(POLL_MS), kody.ended]);
  }
}

async function filesAt(repo: Repository, commit: string): Promise<Record<string, string>> {
  const { tree } = await repo.request<{ tree: { path: string; type: string }[] }>(
    "GET",
    `/git/trees/${commit}?recursive=1`,
  );
  const paths = tree.filter(({ type }) => type === "blob").map(({ path }) => path);
  return Object.fromEntries(
    await Promise.all(paths.map(async (path) => [path, (await repo.read(path, commit)) ?? ""])),
  );
}

async function attempt(stage: Stage, host: SandboxHost, task: Task, agent: object) {
  // An owner for each task, since GitHub's rate limits count by installation.
  const repo = await person(stage.github, `${task.name}-owner`).createRepo({
    name: task.name,
    private: true,
    files: { ...filesOf(task), [repoConfigFile]: JSON.stringify({ agent }) },
  });
  const { number } = await repo.openIssue({ title: task.title, body: task.body });
  const started = Date.now();
  await repo.comment(number, "@kody implement");
  const { run, questions } = await untilOver(stage, repo);
  const ms = Date.now() - started;

  const { comment } = run.end ?? {};
  // The report follows the end of the run.
  if (comment) await stage.github.until(async () => (await repo.comments(number)).length > 2 + 2 * questions);
  const [pull] = await repo.pulls();
  const verdict = pull && (await judge(host, task, await filesAt(repo, pull.head.sha)));
  const thread = (await repo.comments(number)).map(({ body }) => body);
  const journal = await stage.runs.journal(run.id, journalEntrySchema);
  const transcript = {
    run,
    verdict,
    thread,
    pull: pull && { body: pull.body, diff: await repo.diff(pull.number) },
    journal,
  };
  await writeFile(join(TRANSCRIPTS, `${task.name}.json`), JSON.stringify(transcript, null, 2));
  return {
    resolved: verdict?.resolved ?? false,
    /** A pull request that is ready says that the repository's own tests pass on it. */
    isFalseClaim: pull?.draft === false && !verdict?.ownTestsPass,
    ...run.progress,
    ms,
    ending: run.end?.headline ?? `Waiting for ${run.wait?.label}`,
  };
}

async function evaluate(onClose: (close: () => unknown) => void): Promise<void> {
  const { chosen, agent } = readArguments();
  const dotenv = parse((await readFile(".env").catch(ignoring("ENOENT"))) ?? "");
  const environment = demoEnvironment(process.env, { ...dotenv, ...process.env });
  if (!environment.KODY_MODEL)
    throw new KodyError("settings", "Set KODY_MODEL and its provider's key, as docs/models.md shows.");
  const stage = await raiseStage(environment, onClose);
  const limits = { memoryMb: 1024, processes: 256, diskMb: 256 };
  const dataDir = join(stage.folder, "judge");
  const host = await createSandboxHost({ environment, dataDir, limits, log: pino({ level: "silent" }) });
  onClose(() => host.close());
  await mkdir(TRANSCRIPTS, { recursive: true });

  const row = (...cells: unknown[]) => console.log(`| ${cells.join(" | ")} |`);
  const cost = (usd: number | null) => (usd === null ? "unknown" : dollars(usd));
  row("Task", "Resolved", "Turns", "Tokens", "Cost", "Time", "Kody's report");
  row(...Array(7).fill("---"));
  const results = [];
  for (const task of chosen) {
    const result = await attempt(stage, host, task, agent);
    results.push(result);
    const { resolved, turns, usage, ms, ending } = result;
    const report = ending.replace(/[\s|]+/g, " ").slice(0, 100);
    row(task.name, resolved ? "yes" : "no", turns, usage.input + usage.output, cost(usage.usd), duration(ms), report);
  }

  const sum = (amounts: (number | boolean | null)[]) => amounts.reduce<number>((total, it) => total + Number(it), 0);
  const costs = results.map(({ usage }) => usage.usd);
  const falseClaims = sum(results.map(({ isFalseClaim }) => isFalseClaim));
  console.log(`
${environment.KODY_MODEL} resolved ${sum(results.map(({ resolved }) => resolved))} of ${results.length}.
Turns: ${sum(results.map(({ turns }) => turns))}. Cost: ${cost(costs.includes(null) ? null : sum(costs))}.
Ready pull requests whose own tests fail: ${falseClaims}. Each run's thread and journal are in ${TRANSCRIPTS}.`);
  if (falseClaims > 0) process.exitCode = 1;
}

const closers: (() => unknown)[] = [];
const interrupted = new Promise<never>((_, reject) => {
  for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => reject(new KodyError("input", "Stopped.")));
});
try {
  await Promise.race([evaluate((close) => closers.unshift(close)), interrupted]);
} catch (error) {
  console.error(toFailure(error).message);
  process.exitCode = 1;
}
for (const close of closers) await close();
process.exit();
