import { pino } from "pino";
import { openStore } from "../../src/store/index.ts";
import { progressSchema } from "../../src/store/run-record.ts";

const CLOCK = "history:clock";

/**
 * Writes runs into a Redis through the store's own scripts, as workers would have at an earlier time. Only the clock
 * is replaced.
 */
export function openHistory(url: string) {
  const store = openStore(url, { leaseMs: 60_000, writesPerHour: 0 }, pino({ level: "silent" }));
  const { redis, runs, spend } = store;
  const defined = new Map();
  redis.eval = (script, ...args) => {
    if (!defined.has(script)) {
      defined.set(script, `script${defined.size}`);
      const lua = script.replace("redis.call('TIME')", `({ tonumber(redis.call('GET', '${CLOCK}')), 0 })`);
      redis.defineCommand(defined.get(script), { lua });
    }
    return redis[defined.get(script)](...args);
  };
  const setClock = (ms) => redis.set(CLOCK, Math.floor(ms / 1000));
  let count = 0;

  /** Gives the run's id. One that is `running` stays so, as if a worker held it. */
  async function add({
    repo,
    status = "succeeded",
    title = "Totals are wrong",
    command = "implement",
    by = "ana",
    at = Date.now(),
    ms = 0,
    headline = "Done.",
    progress = {},
    entries = [],
    patch = "",
    wait = undefined,
    opensPull = false,
  }) {
    const task = ++count;
    const id = `r${task.toString(16).padStart(15, "0")}`;
    const request = { repo, task, title, command, args: {}, text: "", by, trigger: "command", commit: "0".repeat(40) };
    await Promise.all([setClock(at), runs.create(id, request, undefined)]);
    if (status === "queued") return id;

    const [, lease] = await Promise.all([setClock(at), runs.claim({ id, request, strikes: 0 }, 3_600_000)]);
    const done = progressSchema.parse({ ...progress, hasPatch: patch !== "" });
    const opened = { type: "step", scope: "", step: "ensurePr", gave: { pullRequest: { opened: true } } };
    const journal = [
      ...entries.map((entry) => ({ type: "agent", scope: "", entry, ms: 0 })),
      ...(opensPull ? [opened] : []),
    ];
    const how = wait ? { wait, mailSeen: 0 } : { end: { status, type: "RUN_ENDED", payload: {}, headline } };
    await Promise.all([
      setClock(at + ms),
      ...journal.map((entry, index) => lease.append(index, JSON.stringify({ ...entry, at }), { isProgress: true })),
      patch && lease.savePatch(patch),
      done.turns > 0 && spend.add(repo.id, done.models.at(-1), done.usage),
      status === "running" ? lease.saveProgress(done) : lease.release(how, done),
      runs.markReported({ id, epoch: 0 }),
    ]);
    return id;
  }

  return { add, store };
}

export function repoRef(id: number, name: string) {
  const [owner, short] = name.split("/");
  return { id, installationId: 1, owner, name: short, defaultBranch: "main", private: true };
}

/** The two journal entries of a turn with one call. */
export function turn(name, input, output, { text = "", model = "anthropic/claude-sonnet-5-5", isError = false } = {}) {
  const message = { role: "assistant", text, calls: [{ id: "call", name, arguments: input }] };
  return [
    { type: "replied", model, message, usage: { input: 9000, cached: 8000, output: 200, usd: 0.01 } },
    { type: "ran", results: [{ id: "call", output, isError }] },
  ];
}
