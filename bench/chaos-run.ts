import { hash } from "node:crypto";
import { mkdir, mkdtemp, readdir, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { execa } from "execa";
import { startGitHub } from "../sim/github/index.ts";
import { person, type Repository } from "../sim/github/person.ts";
import { type KodyProcess, startKody, withSmallDisk } from "../sim/kody-process.ts";
import { call, rateLimited, type SeenRequest, startModel, submit, type Turn } from "../sim/model/index.ts";
import { freePort, startRedis } from "../sim/redis-process.ts";
import { hasStateBlock, readStateBlock } from "../src/thread/state-block.ts";
import {
  corruptCaches,
  deleteCaches,
  fillDisk,
  forcePushBase,
  mergeInMidRun,
  pullsOf,
  type Task,
} from "./chaos-mishaps.ts";

const QUIET_LOOKS = 6;
const COMMANDS_PER_TASK = 2;
const WORKERS = 3;
/** The first worker has a disk of its own, so that it can be filled. */
const SMALL_DISK_MB = 1024;
/** A background process that every run starts, and that must not outlive it. */
const LEFT_BEHIND = `sleep 9${process.pid}`;

export interface ChaosOptions {
  seed: number;
  repositories: number;
  commands: number;
  /** The mean time between two kills. */
  killEveryMs: number;
  timeoutMs: number;
  /** Kody's program and its PATH, if not the usual ones. */
  main?: string;
  path?: string;
}

/** The seed fixes which fault comes when. What each one hits depends on the machine's timing. */
function seeded(seed: string): () => number {
  let draws = 0;
  return () => hash("sha1", `${seed} ${draws++}`, "buffer").readUInt32BE() / 2 ** 32;
}

/** Sends commands to three workers while killing everything in turn, then counts what came of them. */
export async function runChaos(options: ChaosOptions) {
  const { seed } = options;
  const folder = await mkdtemp(join(tmpdir(), "kody-chaos-"));
  const [github, model, redis, webPort] = await Promise.all([
    startGitHub(),
    startModel({ record: false }),
    startRedis(folder),
    freePort(),
  ]);
  const env = {
    PATH: options.path ?? process.env.PATH,
    HOME: process.env.HOME,
    ...github.env,
    ...model.env("local"),
    KODY_MODEL: "local/first,local/second",
    REDIS_URL: redis.url,
    KODY_LEASE_MS: "4000",
    KODY_SWEEP_MS: "2000",
    KODY_CONCURRENCY: "2",
  };
  const launch = async (name: string) => {
    const own = { KODY_DATA_DIR: join(folder, name), ...(name === "web" && { PORT: String(webPort) }) };
    await mkdir(own.KODY_DATA_DIR, { recursive: true });
    return startKody({
      env: { ...env, ...own },
      cwd: folder,
      main: options.main,
      prefix: name === "worker-0" ? withSmallDisk(own.KODY_DATA_DIR, SMALL_DISK_MB) : [],
      role: name === "web" ? "web" : "worker",
    });
  };
  const workerNames = Array.from({ length: WORKERS }, (_, index) => `worker-${index}`);
  const processes = new Map<string, KodyProcess>();
  const dataOf = (name: string) => `/proc/${processes.get(name)?.pid}/root${join(folder, name)}`;
  try {
    await Promise.all(["web", ...workerNames].map(async (name) => processes.set(name, await launch(name))));
    github.webhookUrl = processes.get("web")?.webhookUrl;
    const tasks = await openTasks(github, options);
    const conversations = watchModel(seeded(`${seed} model`));
    model.script("Chaos", conversations.answer);
    const faults = {
      "GitHub 5xx before the write": github.faults.request({ effect: "error-before", probability: 0.03, seed }),
      "GitHub 5xx after the write": github.faults.request({ effect: "error-after", probability: 0.03, seed: seed + 1 }),
      "dropped deliveries": github.faults.delivery({ effect: "drop", probability: 0.1, seed: seed + 2 }),
      "repeated deliveries": github.faults.delivery({ effect: "repeat", probability: 0.1, seed: seed + 3 }),
    };

    const startedAt = Date.now();
    const isLate = () => Date.now() - startedAt > options.timeoutMs;
    const kills = { worker: 0, web: 0, redis: 0 };
    const random = seeded(`${seed} kills`);
    let allSent = false;
    const sending = sendCommands(tasks, options.killEveryMs / 5).then(() => {
      allSent = true;
    });
    const isIdle = async () => {
      const headers = { authorization: `Bearer ${env.KODY_ADMIN_TOKEN}` };
      const overview = await fetch(`${processes.get("web")?.url}/api/overview`, { headers }).then(
        (response) => response.json(),
        () => undefined,
      );
      return ["running", "queued", "parked"].every((status) => overview?.[status]?.total === 0);
    };

    const mishapRandom = seeded(`${seed} mishaps`);
    const someWorker = () => dataOf(`worker-${Math.floor(mishapRandom() * WORKERS)}`);
    const atWork = () => tasks.filter(({ commands }) => commands.some((job) => conversations.underWay.has(job)));
    const mishaps: Record<string, () => Promise<boolean>> = {
      "caches deleted": () => deleteCaches(someWorker()),
      "caches corrupted": () => corruptCaches(someWorker()),
      "disk filled": () => fillDisk(dataOf("worker-0")).catch(() => false),
      "bases force-pushed": () =>
        forcePushBase(tasks[Math.floor(mishapRandom() * tasks.length)] as Task, 2 * options.killEveryMs),
      "merges in mid-run": () => mergeInMidRun(atWork(), mishapRandom),
    };
    const struck = Object.fromEntries(Object.keys(mishaps).map((name) => [name, 0]));
    let isCalm = false;
    const disturbing = (async () => {
      while (!isCalm) {
        for (const [name, strike] of Object.entries(mishaps)) {
          await delay(options.killEveryMs * mishapRandom());
          if (await strike()) struck[name] = (struck[name] ?? 0) + 1;
        }
      }
    })();
    // The first three kills take one of each kind, so that a short run has them all.
    const victims = [workerNames[0], "web", "redis"];
    const pool = [...workerNames, ...workerNames, "web", "redis"];
    while ((victims.length > 0 || !allSent || !(await isIdle())) && !isLate()) {
      await delay(options.killEveryMs * (0.5 + random()));
      const victim = victims.shift() ?? pool[Math.floor(random() * pool.length)] ?? "web";
      kills[victim === "redis" || victim === "web" ? victim : "worker"]++;
      await (victim === "redis" ? redis.kill() : processes.get(victim)?.stop("SIGKILL"));
      await delay(random() * 1500);
      if (victim === "redis") await redis.start();
      else processes.set(victim, await launch(victim));
    }
    isCalm = true;
    await Promise.all([sending, disturbing]);

    // Lost deliveries come with the next sweeps, so only a lasting quiet says that Kody has done all that it will.
    async function untilQuiet() {
      for (let quiet = 0; quiet < QUIET_LOOKS && !isLate(); await delay(1000)) quiet = (await isIdle()) ? quiet + 1 : 0;
    }
    await untilQuiet();
    const askedAgain = await followAdvice(tasks, conversations.forget);
    if (Object.keys(askedAgain).length > 0) await untilQuiet();
    const outcome = await inspect(tasks);
    const leftovers = () => findLeftovers(workerNames.map(dataOf));
    while ((await leftovers()).length > 0 && !isLate()) await delay(1000);
    return {
      seconds: Math.round((Date.now() - startedAt) / 1000),
      injected: {
        "kill -9 of a worker": kills.worker,
        "kill -9 of the web process": kills.web,
        "kill -9 of Redis": kills.redis,
        ...Object.fromEntries(Object.entries(faults).map(([name, fault]) => [name, fault.hits])),
        ...struck,
        "model 429s": conversations.counts.rateLimits,
      },
      askedAgain,
      tasks: tasks.length,
      ...outcome,
      ...conversations.counts,
      leftovers: await leftovers(),
    };
  } finally {
    await Promise.all([...processes.values()].map((kody) => kody.stop()));
    await Promise.all([github.close(), model.close(), redis.kill()]);
    await rm(folder, { recursive: true, force: true, maxRetries: 3 });
  }
}

async function openTasks(github: { url: string }, { repositories, commands }: ChaosOptions): Promise<Task[]> {
  const files = { "kody.config.json": JSON.stringify({ quality: { testUnit: "test -f kody.config.json" } }) };
  const repos = await Promise.all(
    Array.from({ length: repositories }, (_, index) =>
      person(github, `owner${index}`).createRepo({ name: "app", files }),
    ),
  );
  const tasks: Task[] = [];
  while (tasks.length * COMMANDS_PER_TASK < commands) {
    const repo = repos[tasks.length % repos.length] as Repository;
    const { number } = await repo.openIssue({ title: "Chaos" });
    const names = Array.from({ length: COMMANDS_PER_TASK }, (_, index) => `job-${tasks.length}-${index}`);
    tasks.push({ repo, issue: number, commands: names, merges: 0 });
  }
  return tasks;
}

async function sendCommands(tasks: Task[], gapMs: number): Promise<void> {
  for (let round = 0; round < COMMANDS_PER_TASK; round++) {
    for (const { repo, issue, commands } of tasks) {
      await repo.comment(issue, `@kody implement ${commands[round]}`);
      await delay(gapMs);
    }
  }
}

/** A model that appends three lines, redoes a call that was cut off, and notes each turn that it is asked for again. */
function watchModel(random: () => number) {
  const counts = { modelRequests: 0, rateLimits: 0, resumesThatRepeatedATurn: 0, mostTurnsRepeatedByOneResume: 0 };
  const lastTurn = new Map<string, number>();
  const underWay = new Set<string>();

  async function answer({ prompt, turn, messages }: SeenRequest): Promise<Turn> {
    const job = /# The request.*\n\n(job-\d+-\d+)/.exec(prompt)?.[1] ?? "unknown";
    counts.modelRequests++;
    underWay.add(job);
    // Asking for the same turn again repeats only the request that was in flight.
    const repeated = (lastTurn.get(job) ?? 0) - turn;
    if (repeated > 0) counts.resumesThatRepeatedATurn++;
    counts.mostTurnsRepeatedByOneResume = Math.max(counts.mostTurnsRepeatedByOneResume, repeated);
    lastTurn.set(job, turn);
    if (random() < 0.05) {
      counts.rateLimits++;
      return rateLimited(1);
    }
    await delay(50 + random() * 200);
    const lines = messages
      .flatMap((message) => (message.role === "tool" ? message.results : []))
      .filter(({ output }) => output.includes("appended")).length;
    if (lines < 3) return call("bash", { command: `${LEFT_BEHIND} & echo ${lines} >> ${job}.txt; echo appended` });
    underWay.delete(job);
    return submit({ summary: "Appended three lines." });
  }
  return { answer, counts, underWay, forget: (job: string) => lastTurn.delete(job) };
}

/** What a command's file holds, in the task's open pull request or else on the base. */
async function resultOf(task: Task, job: string): Promise<string | undefined> {
  const open = (await pullsOf(task)).find(({ state }) => state === "open");
  return task.repo.read(`${job}.txt`, open?.head.ref);
}

/** The stops that a mishap rightly causes, by what Kody says of them. */
const rightStops = {
  "a merge closed the task": /closed the (issue|pull request)|is closed/,
  "the base was rewritten under a pushed branch": /was rewritten and lost/,
  "the disk was full": /\bdisk\b/,
};

/** Gives each command again that Kody stopped for one of those reasons, as it advises. Counts them by reason. */
async function followAdvice(tasks: Task[], forget: (job: string) => void): Promise<Record<string, number>> {
  const counts: Record<string, number> = {};
  for (const task of tasks) {
    const { repo, issue, commands } = task;
    const said = (await repo.comments(issue)).map(({ body }) => body).join("\n");
    const [reason] = Object.entries(rightStops).find(([, words]) => words.test(said)) ?? [];
    for (const job of commands) {
      if (!reason || (await resultOf(task, job)) !== undefined) continue;
      counts[reason] = (counts[reason] ?? 0) + 1;
      forget(job);
      await repo.request("PATCH", `/issues/${issue}`, { state: "open" });
      await repo.comment(issue, `@kody implement ${job}`);
    }
  }
  return counts;
}

async function inspect(tasks: Task[]) {
  const found = {
    tasksWithOnePullRequest: 0,
    tasksWithOneStateComment: 0,
    tasksLeftRunning: 0,
    commandsDoneOnce: 0,
    problems: [] as string[],
  };
  for (const task of tasks) {
    const { repo, issue, commands } = task;
    const comments = await repo.comments(issue);
    const states = comments.filter(({ body }) => hasStateBlock(body));
    const block = readStateBlock(states[0]?.body ?? "");
    const core = block.kind === "state" ? block.state.core : undefined;
    const pulls = await pullsOf(task);
    if (core?.status === "running" || (await repo.labels(issue)).includes("kody:running")) found.tasksLeftRunning++;
    // Each merge allows one more.
    if (pulls.length > 0 && pulls.length - task.merges <= 1) found.tasksWithOnePullRequest++;
    if (states.length === 1) found.tasksWithOneStateComment++;
    const successes =
      block.kind === "state" ? block.state.history.filter(({ action }) => action === "RUN_COMPLETED").length : 0;
    for (const job of commands) {
      const text = await resultOf(task, job);
      if (text === "0\n1\n2\n" && successes <= commands.length) found.commandsDoneOnce++;
      else
        found.problems.push(
          `${job}: ${JSON.stringify(text)}; ${comments.map(({ body }) => body.slice(0, 400)).join(" | ")}`,
        );
    }
  }
  return found;
}

/** Processes and workspaces of runs that are over. */
async function findLeftovers(dataFolders: string[]): Promise<string[]> {
  const list = (path: string) =>
    readdir(path).then(
      (names) => names.map((name) => join(path, name)),
      () => [],
    );
  const repositories = (await Promise.all(dataFolders.map((data) => list(join(data, "repositories"))))).flat();
  const folders = await Promise.all(
    repositories.flatMap((repository) => ["runs", "stores"].map((kind) => list(join(repository, kind)))),
  );
  const { stdout } = await execa("pgrep", ["-af", `^${LEFT_BEHIND}$`], { reject: false });
  return [...folders.flat(), ...stdout.split("\n").filter(Boolean)];
}

/** Empty when the run kept every promise. */
export function brokenPromises(result: Awaited<ReturnType<typeof runChaos>>, { commands }: ChaosOptions): string[] {
  return [
    result.commandsDoneOnce !== commands &&
      `${result.commandsDoneOnce} of ${commands} commands were carried out exactly once`,
    result.tasksWithOnePullRequest !== result.tasks && "a task has no pull request, or several",
    result.tasksWithOneStateComment !== result.tasks && "a task has no state comment, or several",
    result.tasksLeftRunning > 0 && "a state comment or a label still says that Kody is running",
    result.mostTurnsRepeatedByOneResume > 1 && "a resume repeated more than one finished turn",
    ...result.leftovers.map((leftover) => `left over: ${leftover}`),
    ...result.problems,
  ].filter((problem) => problem !== false);
}
