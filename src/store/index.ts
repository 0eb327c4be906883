import type { Logger } from "pino";
import type { z } from "zod";
import type { Settings } from "../config/settings.ts";
import { Delays } from "./delays.ts";
import { Pulls } from "./history/pulls.ts";
import { RunIndex } from "./history/run-index.ts";
import { Statistics } from "./history/statistics.ts";
import { Inbox } from "./inbox.ts";
import { Locks } from "./locks.ts";
import { Notifications } from "./notifications.ts";
import { Records } from "./records.ts";
import { connectRedis } from "./redis.ts";
import { Removals } from "./removals.ts";
import { Runs } from "./runs.ts";
import { Spend } from "./spend/index.ts";
import { Workers } from "./workers.ts";
import { WriteBudget } from "./write-budget.ts";

/** All that Kody's processes share. */
export function openStore(url: string, settings: Pick<Settings, "leaseMs" | "writesPerHour">, log: Logger) {
  const redis = connectRedis(url, log);
  const subscriber = connectRedis(url, log);
  return {
    redis,
    inbox: new Inbox(redis),
    delays: new Delays(redis),
    runs: new Runs(redis),
    runIndex: new RunIndex(redis),
    pulls: new Pulls(redis),
    statistics: new Statistics(redis),
    workers: new Workers(redis, settings.leaseMs),
    locks: new Locks(redis, settings.leaseMs),
    removals: new Removals(redis),
    spend: new Spend(redis, settings.leaseMs),
    writeBudget: new WriteBudget(redis, settings.writesPerHour),
    notifications: new Notifications(subscriber),
    /** Records whose form a higher layer declares. */
    records: <T>(kind: RecordKind<T>) => new Records(redis, kind.name, kind.schema, kind.keptMs),
    close() {
      redis.disconnect();
      subscriber.disconnect();
    },
  };
}

export type Store = ReturnType<typeof openStore>;

export interface RecordKind<T> {
  name: string;
  schema: z.ZodType<T>;
  /** 0 keeps a record for ever. */
  keptMs: number;
}
