import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { parse } from "dotenv";
import { pino } from "pino";
import { z } from "zod";
import { demoEnvironment, raiseStage } from "../src/cli/demo/stage.ts";
import type { OnStop } from "../src/cli/parts.ts";
import { KodyError, toFailure } from "../src/errors.ts";
import { dollars, duration } from "../src/figures.ts";
import { ignoring } from "../src/git/folders.ts";
import { createSandboxHost } from "../src/sandbox/index.ts";
import { findClone } from "./real/project.ts";
import { readTasks } from "./real/tasks.ts";
import { findFlaw, realTrial, type Setting } from "./real/trial.ts";
import { startRelay } from "./relay/index.ts";
import { smallTrial } from "./small-trial.ts";
import { tasks } from "./tasks.ts";
import { runTrial, type Trial } from "./trial.ts";

const USAGE = `Usage: npm run eval -- [OPTIONS] [TASK...]
  --tasks FILE --repos FOLDER   real tasks, and clones of their repositories, in place of the built-in ones
  --check                       ask no model, and check that the real tasks can be scored here
  --turns N, --minutes N        limits for the built-in tasks
  --relay FOLDER                write each request there and wait for a reply, in place of KODY_MODEL
  --flags=TEXT                  added to each command
  --transcripts FOLDER          in place of eval/transcripts`;

const count = z.coerce.number().int().positive();
/** npm starts a script in the package's folder, and says where it was called. */
const path = z.string().transform((given) => resolve(process.env.INIT_CWD ?? ".", given));
const optionsSchema = z
  .object({
    tasks: path.optional(),
    repos: path.optional(),
    check: z.boolean().optional(),
    turns: count.optional(),
    minutes: count.optional(),
    relay: path.optional(),
    flags: z.string().default(""),
    transcripts: path.default("eval/transcripts"),
  })
  .refine(({ tasks, repos }) => !tasks === !repos, "--tasks and --repos go together")
  .refine(({ tasks, check }) => tasks || !check, "--check needs --tasks")
  .refine(({ tasks, turns, minutes }) => !tasks || !(turns || minutes), "real tasks run with Kody's default limits");

function readArguments() {
  const types = Object.keys(optionsSchema.shape).map((name) => [
    name,
    { type: name === "check" ? "boolean" : "string" },
  ]);
  try {
    const { values, positionals } = parseArgs({ allowPositionals: true, options: Object.fromEntries(types) });
    return { ...optionsSchema.parse(values), names: positionals };
  } catch (error) {
    const problem = error instanceof z.ZodError ? z.prettifyError(error) : (error as Error).message;
    throw new KodyError("input", `${problem}\n${USAGE}`);
  }
}

type Options = ReturnType<typeof readArguments>;

function choose<Task>(all: Task[], nameOf: (task: Task) => string, names: string[]): Task[] {
  const unknown = names.find((name) => !all.some((task) => nameOf(task) === name));
  if (unknown) throw new KodyError("input", `There is no task ${unknown}. There are: ${all.map(nameOf).join(", ")}.`);
  return all.filter((task) => names.length === 0 || names.includes(nameOf(task)));
}

async function raise(options: Options, onClose: OnStop): Promise<Setting> {
  const dotenv = parse((await readFile(".env").catch(ignoring("ENOENT"))) ?? "");
  const relay = options.relay ? await startRelay(options.relay) : undefined;
  if (relay) {
    onClose(() => relay.close());
    console.log(`Requests wait in ${options.relay}. Its README.md says how to answer them.\n`);
  }
  const environment = { ...demoEnvironment(process.env, relay ? {} : { ...dotenv, ...process.env }), ...relay?.env };
  if (!environment.KODY_MODEL && !options.check) {
    throw new KodyError("settings", "Set KODY_MODEL and its provider's key, as docs/models.md shows, or use --relay.");
  }
  const stage = await raiseStage(environment, onClose);
  const stopping = new AbortController();
  onClose(() => stopping.abort());
  return { stage, environment, signal: stopping.signal };
}

async function evaluateSmall(options: Options, onClose: OnStop): Promise<void> {
  const chosen = choose(tasks, ({ name }) => name, options.names);
  const setting = await raise(options, onClose);
  const { stage, environment } = setting;
  const limits = { memoryMb: 1024, processes: 256, diskMb: 256 };
  const dataDir = join(stage.folder, "judge");
  const host = await createSandboxHost({ environment, dataDir, limits, log: pino({ level: "silent" }) });
  onClose(() => host.close());
  const agent = { maxTurns: options.turns ?? 30, timeoutMinutes: options.minutes ?? 10 };
  await score(setting, options, new Map(chosen.map((task) => [task.name, () => smallTrial(stage, host, task, agent)])));
}

async function evaluateReal(file: string, repos: string, options: Options, onClose: OnStop): Promise<void> {
  const chosen = [];
  for (const task of choose(await readTasks(file), ({ instance_id }) => instance_id, options.names)) {
    chosen.push({ task, clone: await findClone(repos, task) });
  }
  const setting = await raise(options, onClose);
  if (!options.check) {
    const trials = chosen.map(({ task, clone }) => [task.instance_id, () => realTrial(setting, clone, task)] as const);
    return score(setting, options, new Map(trials));
  }
  for (const { task, clone } of chosen) {
    const flaw = await findFlaw(setting, clone, task).catch((error) => toFailure(error).message);
    console.log(`${task.instance_id}: ${flaw ?? "can be scored."}`);
    if (flaw) process.exitCode = 1;
  }
}

async function score({ stage, environment }: Setting, options: Options, trials: Map<string, () => Promise<Trial>>) {
  await mkdir(options.transcripts, { recursive: true });
  const row = (...cells: unknown[]) => console.log(`| ${cells.join(" | ")} |`);
  const cost = (usd: number | null) => (usd === null ? "unknown" : dollars(usd));
  row("Task", "Resolved", "Turns", "Tokens", "Cost", "Time", "Kody's report");
  row(...Array(7).fill("---"));
  const results = [];
  for (const [name, setUp] of trials) {
    const transcript = await runTrial(stage, await setUp(), options.flags);
    await writeFile(join(options.transcripts, `${name}.json`), JSON.stringify(transcript, null, 2));
    const { run, ms, verdict } = transcript;
    const { turns, usage } = run.progress;
    results.push({ ...verdict, turns, usd: usage.usd });
    const ending = (run.end?.headline ?? `Waiting for ${run.wait?.label}`).replace(/[\s|]+/g, " ").slice(0, 100);
    const report = verdict.isFalseReport ? `**False:** ${ending}` : ending;
    row(
      name,
      verdict.resolved ? "yes" : "no",
      turns,
      usage.input + usage.output,
      cost(usage.usd),
      duration(ms),
      report,
    );
  }

  const sum = (amounts: (number | boolean | null)[]) => amounts.reduce<number>((total, it) => total + Number(it), 0);
  const costs = results.map(({ usd }) => usd);
  const falseReports = sum(results.map(({ isFalseReport }) => isFalseReport));
  console.log(`
${environment.KODY_MODEL} resolved ${sum(results.map(({ resolved }) => resolved))} of ${results.length}.
Turns: ${sum(results.map(({ turns }) => turns))}. Cost: ${cost(costs.includes(null) ? null : sum(costs))}.
False reports: ${falseReports}. Each run's thread and journal are in ${options.transcripts}.`);
  if (falseReports > 0) process.exitCode = 1;
}

const closers: (() => unknown)[] = [];
const onClose: OnStop = (close) => closers.unshift(close);
const interrupted = new Promise<never>((_, reject) => {
  for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => reject(new KodyError("input", "Stopped.")));
});
try {
  const options = readArguments();
  const { tasks: file, repos } = options;
  const evaluation = file && repos ? evaluateReal(file, repos, options, onClose) : evaluateSmall(options, onClose);
  await Promise.race([evaluation, interrupted]);
} catch (error) {
  console.error(toFailure(error).message);
  process.exitCode = 1;
}
for (const close of closers) await close();
process.exit();
