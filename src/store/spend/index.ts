import { randomUUID } from "node:crypto";
import type { Redis } from "ioredis";
import { z } from "zod";
import { evaluate } from "../evaluate.ts";
import { DailyRecords } from "../history/daily-records.ts";
import { INDEX } from "../history/index-scripts.ts";
import { DAY_MS, parseStored, retention } from "../keys.ts";
import { ADOPTED, adopt, LEDGER, MONTHS, OWN_BUDGETS, renew, reserve, type Scope, scopes, settle } from "./scripts.ts";

/** What one person's command spent on one model in one repository on one day. What version 0.1 did not record is "". */
const rowSchema = z.object({
  repoId: z.number(),
  by: z.string(),
  model: z.string(),
  command: z.string(),
  tokens: z.number(),
  usd: z.number(),
  /** The part of `usd` that rests on an assumed price. */
  assumedUsd: z.number(),
});

export type SpendRow = z.infer<typeof rowSchema>;
type Payer = Pick<SpendRow, "repoId" | "by" | "command">;

export interface Charge {
  model: string;
  usage: { input: number; cached: number; output: number; usd: number | null; assumed?: boolean | undefined };
}

const dollars = z.coerce.number();
const answerSchema = z.tuple([
  z.enum(["granted", "reserved", "spent"]),
  z.number(),
  z.tuple([dollars, dollars, dollars, dollars]),
]);

interface Request {
  /** The most that it can cost. */
  usd: number;
  limits: Partial<Record<Scope, number>>;
  /** The repository's own `budgets.month`, which is kept for the dashboard. */
  ownBudget: number | undefined;
}

type Answer = { spent: Record<Scope, number> } & (
  | { verdict: "granted"; settle(charges: Charge[]): Promise<void> }
  /** What is left of that scope is `reserved` by requests under way, or it is all `spent`. */
  | { verdict: "reserved" | "spent"; scope: Scope }
);

/** Days and months are UTC. */
const dateOf = (ms: number) => new Date(ms).toISOString().slice(0, 10);
export const monthOf = (ms: number) => dateOf(ms).slice(0, 7);
const dayArguments = (ms: number) => [Math.floor(ms / DAY_MS), dateOf(ms)];

/**
 * What is spent on models. A request is granted only while what is spent, with the most that the requests under way
 * can cost, is below every limit. So however many runs share a limit, only the last request can pass it.
 */
export class Spend {
  private readonly ledger: DailyRecords<SpendRow>;
  /** Settlements that Redis refused. */
  private readonly unrecorded = new Set<() => Promise<void>>();
  private adoption: Promise<void> | undefined;

  constructor(
    private readonly redis: Redis,
    /** How long the reservations of a worker that has died stand. */
    private readonly leaseMs: number,
  ) {
    this.ledger = new DailyRecords(redis, LEDGER, rowSchema);
  }

  /** Throws for as long as this process holds spend that it cannot record. `settle` never rejects. */
  async reserve(payer: Payer, { usd, limits, ownBudget }: Request): Promise<Answer> {
    await Promise.all([this.adopt(), ...[...this.unrecorded].map((record) => record())]);
    const id = randomUUID();
    const reservation = JSON.stringify({ id, repoId: payer.repoId, by: payer.by, usd });
    const answer = await evaluate(
      this.redis,
      reserve,
      0,
      ...[...dayArguments(Date.now()), payer.repoId, payer.by, reservation, this.leaseMs, ownBudget ?? ""],
      // A request that can cost nothing needs no room.
      ...scopes.map((scope) => (usd > 0 && limits[scope]) || ""),
    );
    const [verdict, decisive, [day, month, person, installation]] = parseStored(answerSchema, answer, "spend");
    const spent = { day, month, person, installation };
    if (verdict !== "granted") return { verdict, spent, scope: scopes[decisive] ?? "installation" };
    return { verdict, spent, settle: this.hold(payer, id, reservation) };
  }

  /** Keeps a reservation until its charges are on record, so that other workers go on counting it. */
  private hold(payer: Payer, id: string, reservation: string) {
    let retry: (() => Promise<void>) | undefined;
    const timer = setInterval(() => {
      evaluate(this.redis, renew, 0, reservation, this.leaseMs).catch(() => {});
      retry?.().catch(() => {});
    }, this.leaseMs / 4).unref();

    return async (charges: Charge[]) => {
      const at = Date.now();
      const record = async () => {
        await this.record(payer, charges, { at, id, reservation });
        this.unrecorded.delete(record);
        clearInterval(timer);
      };
      await record().catch(() => {
        this.unrecorded.add(record);
        retry = record;
      });
    };
  }

  /** Charges with an `id` that is already on record count nothing. */
  async record(payer: Payer, charges: Charge[], { at = Date.now(), id = String(randomUUID()), reservation = "" } = {}) {
    const { repoId, by, command } = payer;
    const rest = [repoId, by, command, reservation, id, JSON.stringify(charges)];
    await evaluate(this.redis, settle, 0, ...dayArguments(at), ...rest);
  }

  /** Each day of a month, such as `2027-01`, with the rows of these repositories or of all. */
  async days(month: string, repoIds: ReadonlySet<number> | undefined) {
    await this.adopt();
    const first = Date.parse(month) / DAY_MS;
    const days = Array.from({ length: 31 }, (_, at) => first + at).filter((day) => monthOf(day * DAY_MS) === month);
    return this.ledger.readDays(days, repoIds);
  }

  /** The totals that this month's caps are held against. Logins are in lower case. */
  async thisMonth() {
    await this.adopt();
    const [totals, budgets] = await Promise.all([
      this.redis.hgetall(`${MONTHS}:${monthOf(Date.now())}`),
      this.redis.hgetall(OWN_BUDGETS),
    ]);
    const named = (kind: string) =>
      Object.keys(totals)
        .filter((field) => field.startsWith(kind))
        .map((field) => ({ name: field.slice(kind.length), usd: Number(totals[field]) }));
    return {
      usd: Number(totals.all ?? 0),
      repos: named("repo ").map(({ name, usd }) => ({
        repoId: Number(name),
        usd,
        ownBudget: Number(budgets[name]) || undefined,
      })),
      people: named("by ").filter(({ name }) => name !== ""),
    };
  }

  private adopt(): Promise<void> {
    this.adoption ??= this.adoptEarlierSpend().catch((error) => {
      this.adoption = undefined;
      throw error;
    });
    return this.adoption;
  }

  private async adoptEarlierSpend(): Promise<void> {
    if (await this.redis.exists(ADOPTED)) return;
    const repoIds = await this.redis.hkeys(`${INDEX}:repos`);
    const days = Array.from({ length: retention.run / DAY_MS + 1 }, (_, back) => Date.now() - back * DAY_MS);
    await Promise.all(days.map((at) => evaluate(this.redis, adopt, 0, ...dayArguments(at), "", "", ...repoIds)));
    await this.redis.set(ADOPTED, 1);
  }
}
