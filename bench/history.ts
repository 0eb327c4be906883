import { pino } from "pino";
import type { z } from "zod";
import type { AgentEntry } from "../src/agent/types.ts";
import type { RepoRef } from "../src/github/schemas.ts";
import { openStore } from "../src/store/index.ts";
import { progressSchema, type RunRecord, type RunRequest, type RunStatus } from "../src/store/run-record.ts";

const CLOCK = "history:clock";

interface PastRun {
  repo: RepoRef;
  /** One that is `running` stays so, as if a worker held it. */
  status?: Exclude<RunStatus, "parked">;
  command?: string;
  by?: string;
  at?: number;
  ms?: number;
  progress?: z.input<typeof progressSchema>;
  entries?: AgentEntry[];
  opensPull?: boolean;
}

/** Writes runs through the store's own scripts, as workers would have at an earlier time. Only the clock is replaced. */
export function openHistory(url: string) {
  const store = openStore(url, { leaseMs: 60_000, writesPerHour: 0 }, pino({ level: "silent" }));
  const { redis, runs, spend } = store;
  const setClock = (ms: number) => redis.set(CLOCK, Math.floor(ms / 1000));
  const defineCommand = redis.defineCommand.bind(redis);
  const time = `({ tonumber(redis.call('GET', '${CLOCK}') or redis.call('TIME')[1]), 0 })`;
  redis.defineCommand = (name, { lua }) => defineCommand(name, { lua: lua.replace("redis.call('TIME')", time) });
  let count = 0;

  /** Gives the run's id. */
  async function add(run: PastRun): Promise<string> {
    const {
      repo,
      status = "succeeded",
      command = "implement",
      by = "ana",
      at = Date.now(),
      ms = 0,
      entries = [],
    } = run;
    const task = ++count;
    const id = `r${task.toString(16).padStart(15, "0")}`;
    const title = `Totals are wrong on page ${task}`;
    const request: RunRequest = { repo, task, title, command, args: {}, text: "", by, trigger: "command", commit: "" };
    await Promise.all([setClock(at), runs.create(id, request, undefined)]);
    if (status === "queued") return id;

    const [, lease] = await Promise.all([setClock(at), runs.claim({ id, request } as RunRecord, 3_600_000)]);
    if (typeof lease === "string") throw new Error(`Run ${id} is ${lease}.`);
    const progress = progressSchema.parse(run.progress ?? {});
    const opened = { type: "step", scope: "", step: "ensurePr", gave: { pullRequest: { opened: true } } };
    const turns = entries.map((entry) => ({ type: "agent", scope: "", entry, ms: 0 }));
    const journal = [...turns, ...(run.opensPull ? [opened] : [])];
    await Promise.all([
      setClock(at + ms),
      ...journal.map((entry, index) => lease.append(index, JSON.stringify({ ...entry, at }), { isProgress: true })),
      ...progress.models.map((model) => spend.add(repo.id, model, progress.usage)),
      status === "running"
        ? lease.saveProgress(progress)
        : lease.release({ end: { status, type: "RUN_ENDED", payload: {}, headline: `Ended #${task}.` } }, progress),
      runs.markReported({ id, epoch: 0 }),
    ]);
    return id;
  }

  return { add, store };
}

export function repoRef(id: number, fullName: string): RepoRef {
  const [owner = "", name = ""] = fullName.split("/");
  return { id, installationId: 1, owner, name, defaultBranch: "main", private: true };
}
