import { hash } from "node:crypto";
import { mkdir, mkdtemp, readdir, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { execa } from "execa";
import { startGitHub } from "../sim/github/index.ts";
import { person, type Repository } from "../sim/github/person.ts";
import { type KodyProcess, startKody } from "../sim/kody-process.ts";
import { call, rateLimited, type SeenRequest, startModel, submit, type Turn } from "../sim/model/index.ts";
import { freePort, startRedis } from "../sim/redis-process.ts";
import { hasStateBlock, readStateBlock } from "../src/thread/state-block.ts";

const COMMANDS_PER_TASK = 2;
const WORKERS = 3;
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

interface Task {
  repo: Repository;
  issue: number;
  commands: string[];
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
      role: name === "web" ? "web" : "worker",
    });
  };
  const workerNames = Array.from({ length: WORKERS }, (_, index) => `worker-${index}`);
  const processes = new Map<string, KodyProcess>();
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
    const sending = sendCommands(tasks, options.killEveryMs / 5);
    // The first three kills take one of each kind, so that a short run has them all.
    const victims = [workerNames[0], "web", "redis"];
    const pool = [...workerNames, ...workerNames, "web", "redis"];
    while ((victims.length > 0 || conversations.submitted.size < options.commands) && !isLate()) {
      await delay(options.killEveryMs * (0.5 + random()));
      const victim = victims.shift() ?? pool[Math.floor(random() * pool.length)] ?? "web";
      kills[victim === "redis" || victim === "web" ? victim : "worker"]++;
      await (victim === "redis" ? redis.kill() : processes.get(victim)?.stop("SIGKILL"));
      await delay(random() * 1500);
      if (victim === "redis") await redis.start();
      else processes.set(victim, await launch(victim));
    }
    await sending;

    let outcome = await inspect(tasks);
    const leftovers = () => findLeftovers(workerNames.map((name) => join(folder, name)));
    while ((outcome.tasksUnfinished > 0 || (await leftovers()).length > 0) && !isLate()) {
      await delay(1000);
      outcome = await inspect(tasks);
    }
    return {
      seconds: Math.round((Date.now() - startedAt) / 1000),
      injected: {
        "kill -9 of a worker": kills.worker,
        "kill -9 of the web process": kills.web,
        "kill -9 of Redis": kills.redis,
        ...Object.fromEntries(Object.entries(faults).map(([name, fault]) => [name, fault.hits])),
        "model 429s": conversations.counts.rateLimits,
      },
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
    tasks.push({ repo, issue: number, commands: names });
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
  const submitted = new Set<string>();

  async function answer({ prompt, turn, messages }: SeenRequest): Promise<Turn> {
    const job = /# The request.*\n\n(job-\d+-\d+)/.exec(prompt)?.[1] ?? "unknown";
    counts.modelRequests++;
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
    submitted.add(job);
    return submit({ summary: "Appended three lines." });
  }
  return { answer, counts, submitted };
}

async function inspect(tasks: Task[]) {
  const found = {
    tasksUnfinished: 0,
    tasksWithOnePullRequest: 0,
    tasksWithOneStateComment: 0,
    commandsDoneOnce: 0,
    problems: [] as string[],
  };
  for (const { repo, issue, commands } of tasks) {
    const comments = await repo.comments(issue);
    const states = comments.filter(({ body }) => hasStateBlock(body));
    const block = readStateBlock(states[0]?.body ?? "");
    const core = block.kind === "state" ? block.state.core : undefined;
    const pulls = (await repo.pulls()).filter(({ head }) => head.ref.startsWith(`${issue}-`));
    if ((core?.attempts.implement ?? 0) < commands.length || core?.status === "running") found.tasksUnfinished++;
    if (pulls.length === 1) found.tasksWithOnePullRequest++;
    if (states.length === 1) found.tasksWithOneStateComment++;
    for (const job of commands) {
      const text = pulls[0] && (await repo.read(`${job}.txt`, pulls[0].head.ref));
      if (text === "0\n1\n2\n" && core?.attempts.implement === commands.length && core.status === "succeeded")
        found.commandsDoneOnce++;
      else found.problems.push(`${job}: ${JSON.stringify(text)}; ${comments.at(-1)?.body.slice(0, 400)}`);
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
    result.mostTurnsRepeatedByOneResume > 1 && "a resume repeated more than one finished turn",
    ...result.leftovers.map((leftover) => `left over: ${leftover}`),
    ...result.problems,
  ].filter((problem) => problem !== false);
}
