import { mkdtemp } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { pino } from "pino";
import { startRedis } from "../../sim/redis-process.ts";
import { startHttp } from "../../src/cli/http.ts";
import { startParts } from "../../src/cli/parts.ts";
import { type Wiring, wire } from "../../src/cli/wiring.ts";
import { equip } from "../../src/cli/worker.ts";
import { serverConfigSchema } from "../../src/config/server-config.ts";
import { readSettings } from "../../src/config/settings.ts";
import { within } from "../../src/deadline.ts";
import { startWorkers } from "../../src/queue/workers.ts";
import { WEBHOOK_PATH } from "../../src/server/webhooks.ts";
import { sharing, World } from "./world.ts";

export const MINUTE = 60_000;
export const DAY = 24 * 60 * MINUTE;

/** BullMQ sorts delayed jobs by their time, shifted left by 12 bits. */
const SCORE_PER_MS = 2 ** 12;
/** A run that is still going this long after its test is stopped. */
const WIND_DOWN_MS = 3000;

/**
 * A world whose Kody runs in the test's own process, on a clock that the test can move on. `restart` is a clean stop
 * and a start. Crashes need a process to kill, so they belong to the conversations.
 */
class Engine extends World {
  #server: Awaited<ReturnType<typeof startRedis>>;
  #wiring: Wiring;
  #skippedMs = 0;

  now = () => Date.now() + this.#skippedMs;

  override async startKody() {
    this.#server ??= await startRedis(await mkdtemp(join(this.folder, "redis-")));
    const settings = await readSettings({ ...this.env, HOST: "127.0.0.1", PORT: "0", REDIS_URL: this.#server.url });
    const lines = [];
    const log = pino({}, { write: (line) => lines.push(line) });
    const { value: url, stop } = await startParts(log, async (onStop) => {
      this.#wiring = wire(settings, this.#server.url, log, onStop, this.now);
      const workers = await startWorkers(await equip(this.#wiring), this.#wiring.queues, async () => {});
      onStop(() => workers.stop());
      return startHttp(this.#wiring, "all", () => true);
    });
    this.kody = { url, log: lines, stop };
    this.github.webhookUrl = url + WEBHOOK_PATH;
  }

  override async close() {
    await this.kody?.stop();
    await this.#server?.kill();
    await super.close();
  }

  /** Resolves when Kody has nothing left to do but wait, so that a test can tell what did not happen. */
  async idle() {
    for (;;) {
      await this.github.delivered();
      const heard = this.github.deliveries.length;
      const now = Date.now();
      // All on the workers' own connection, so that no job moves between the answers.
      const [timers, ...counts] = await Promise.all([
        this.#timers(),
        ...this.#queues.map((queue) => queue.getJobCountByTypes("active", "waiting", "prioritized")),
      ]);
      await this.github.delivered();
      const isBusy = counts.some(Boolean) || timers.some(({ dueAt }) => dueAt <= now);
      if (!isBusy && this.github.deliveries.length === heard) return;
      await delay(5);
    }
  }

  /** Lets this much time pass at once. Each timer on the way fires in its turn, and its work is done before the next. */
  async skip(ms) {
    const end = this.now() + ms;
    for (await this.idle(); this.now() < end; await this.idle()) {
      const timers = await this.#timers();
      const step = Math.max(0, Math.min(end - this.now(), ...timers.map(({ dueAt }) => dueAt - Date.now())));
      this.#skippedMs += step;
      const { redis } = this;
      await Promise.all([
        ...timers.map(({ key, id, dueAt }) => redis.zadd(key, "XX", (dueAt - step) * SCORE_PER_MS, id)),
        // A worker sleeps until its next timer, or until it finds this.
        ...this.#queues.map((queue) => redis.zadd(queue.toKey("marker"), 0, "0")),
      ]);
    }
  }

  /** Forgets every run, timer, repository and grant, and puts the clock right. Work in flight ends first. */
  override async reset() {
    const isStuck = (await within(WIND_DOWN_MS, this.idle())) === "late";
    if (isStuck) await this.kody.stop();
    else await this.redis.flushall();
    this.github.clearRepos();
    this.#skippedMs = 0;
    if (isStuck) {
      await this.#server.kill();
      this.#server = undefined;
      await this.startKody();
    }
    this.#wiring.services.settings.serverConfig.repositories = {};
    await super.reset();
  }

  get store() {
    return this.#wiring.services.store;
  }

  /** Adds to the operator's grants for one repository. */
  grant(repository, grants) {
    const { repositories } = serverConfigSchema.parse({ repositories: { [repository]: grants } });
    Object.assign(this.#wiring.services.settings.serverConfig.repositories, repositories);
  }

  get redis() {
    return this.store.redis;
  }

  get #queues() {
    return [this.#wiring.queues.intake, this.#wiring.queues.runs];
  }

  async #timers() {
    const lists = this.#queues.map(async (queue) => {
      const key = queue.toKey("delayed");
      const flat = await this.redis.zrange(key, 0, -1, "WITHSCORES");
      const ids = flat.filter((_, index) => index % 2 === 0);
      return ids.map((id, index) => ({ key, id, dueAt: Math.floor(Number(flat[2 * index + 1]) / SCORE_PER_MS) }));
    });
    return (await Promise.all(lists)).flat();
  }
}

// With no sweep and no lease that runs out, only a webhook or a timer moves a run on, however slow the machine is.
const env = { KODY_SWEEP_MS: String(10 * MINUTE), KODY_LEASE_MS: String(10 * MINUTE), KODY_WRITES_PER_HOUR: "0" };
const useShared = sharing(new Engine(), { env });

/** Kody's engine with all of its steps, for routing, waits and retries. Each test finds Redis and GitHub empty. */
export const useEngine = () => useShared({ directGate: true });
