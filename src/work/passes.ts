import { z } from "zod";
import type { Store } from "../store/index.ts";
import { DAY_MS } from "../store/keys.ts";
import type { TaskId } from "../store/run-record.ts";
import { type GateResult, gateResultSchema } from "../workspace/types.ts";

const MOST_KEPT = 40;
const MAX_OUTPUT = 2000;

/** The name holds the format, so that a record of another is never read. A pass can always be made again. */
const kind = {
  name: "passes:1",
  schema: z.array(z.object({ key: z.string(), at: z.number(), results: z.array(gateResultSchema) })),
  keptMs: DAY_MS,
};

/** The jobs of gates that have passed for a task in the last day, in any of its runs. */
export function passesOf(store: Store, { repoId, number }: TaskId) {
  const [records, id] = [store.records(kind), `${repoId}:${number}`];
  return {
    async all(): Promise<Map<string, GateResult[]>> {
      const recent = ((await records.get(id)) ?? []).filter(({ at }) => Date.now() - at < kind.keptMs);
      return new Map(recent.map(({ key, results }) => [key, results]));
    },
    async add(key: string, whole: GateResult[]): Promise<void> {
      const results = whole.map((result) => ({ ...result, output: result.output.slice(-MAX_OUTPUT).toWellFormed() }));
      await records.update(id, (passes = []) => [...passes, { key, at: Date.now(), results }].slice(-MOST_KEPT));
    },
    forget: () => records.delete(id),
  };
}
