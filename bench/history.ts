import { pino } from "pino";
import type { z } from "zod";
import type { AgentEntry } from "../src/agent/types.ts";
import type { RepoRef } from "../src/github/schemas.ts";
import { openStore } from "../src/store/index.ts";
import { DAY_MS } from "../src/store/keys.ts";
import {
  type End,
  progressSchema,
  type RunRecord,
  type RunRequest,
  type RunStatus,
  type Wait,
} from "../src/store/run-record.ts";

const CLOCK = "history:clock";

interface PastRun {
  repo: RepoRef;
  /** One that is `running` stays so, as if a worker held it. */
  status?: Exclude<RunStatus, "parked">;
  /** Parks it instead. */
  waitsFor?: Wait["kind"];
  /** How often it failed and was retried first. */
  failures?: number;
  task?: number;
  title?: string;
  command?: string;
  by?: string;
  /** How long before `at` its command was given. */
  lateMs?: number;
  at?: number;
  ms?: number;
  progress?: z.input<typeof progressSchema>;
  entries?: AgentEntry[];
  /** Its number is the one after the task's. */
  opensPull?: boolean;
}

/** Writes runs through the store's own scripts, as workers would have at an earlier time. Only the clock is replaced. */
export function openHistory(url: string) {
  const store = openStore(url, { leaseMs: 60_000, writesPerHour: 0 }, pino({ level: "silent" }));
  const { redis, runs, spend } = store;
  const setClock = (ms: number) => redis.set(CLOCK, Math.floor(ms / 1000));
  const defineCommand = redis.defineCommand.bind(redis);
  const time = `({ tonumber(redis.call('GET', '${CLOCK}') or redis.call('TIME')[1]), 0 })`;
  redis.defineCommand = (name, { lua, ...rest }) =>
    defineCommand(name, { ...rest, lua: lua.replace("redis.call('TIME')", time) });
  let count = 0;

  /** Gives the run's id. */
  async function add(run: PastRun): Promise<string> {
    const { repo, status = "succeeded", command = "implement", by = "ana", at = Date.now(), ms = 0, waitsFor } = run;
    const id = `r${(++count).toString(16).padStart(15, "0")}`;
    const { task = 2 * count, title = `Totals are wrong on page ${count}`, lateMs = 0 } = run;
    const asked = { args: {}, text: "", trigger: "command", commit: "", askedAt: at - lateMs } as const;
    const request: RunRequest = { repo, task, title, command, by, ...asked };
    const progress = progressSchema.parse(run.progress ?? {});
    const endAs = (how: End["status"]) => ({
      end: { status: how, type: "RUN_ENDED", payload: {}, headline: `Ended #${task}.` },
    });
    async function claim(epoch: number) {
      const [, lease] = await Promise.all([setClock(at), runs.claim({ id, request, epoch } as RunRecord, 3_600_000)]);
      if (typeof lease === "string") throw new Error(`Run ${id} is ${lease}.`);
      return lease;
    }

    const created = Promise.all([setClock(at), runs.create(id, request, undefined)]);
    if (status === "queued") return created.then(() => id);
    // Sent together, so that no sweep of a Kody that shares this Redis finds the run queued.
    let [, lease] = await Promise.all([created, claim(0)]);
    for (let epoch = 0; epoch < (run.failures ?? 0); epoch++) {
      const retried = [
        lease.release(endAs("failed"), progress),
        runs.markReported({ id, epoch }),
        runs.deliver(id, { accept: ["failed"], wake: true }),
      ];
      [lease] = await Promise.all([claim(epoch + 1), ...retried]);
    }

    const gave = { pullRequest: { number: task + 1, opened: true } };
    const turns = (run.entries ?? []).map((entry) => ({ type: "agent", scope: "", entry, ms: 0 }));
    const journal = [...turns, ...(run.opensPull ? [{ type: "step", scope: "", step: "ensurePr", gave }] : [])];
    const wait = waitsFor && { kind: waitsFor, key: "", label: `its ${waitsFor}`, since: at, until: at + 7 * DAY_MS };
    const charges = progress.models.map((model) => ({ model, usage: progress.usage }));
    await Promise.all([
      setClock(at + ms),
      ...journal.map((entry, index) => lease.append(index, JSON.stringify({ ...entry, at }), { isProgress: true })),
      spend.record({ repoId: repo.id, by, command }, charges, { at: at + ms }),
      status === "running"
        ? lease.saveProgress(progress)
        : lease.release(wait ? { wait, mailSeen: 0 } : endAs(status), progress),
      runs.markReported({ id, epoch: run.failures ?? 0 }),
    ]);
    return id;
  }

  return { add, store };
}

export function repoRef(id: number, fullName: string): RepoRef {
  const [owner = "", name = ""] = fullName.split("/");
  return { id, installationId: 1, owner, name, defaultBranch: "main", private: true };
}
