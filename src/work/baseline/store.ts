import { createHash } from "node:crypto";
import { gunzipSync, gzipSync } from "node:zlib";
import { z } from "zod";
import type { Gate, Project } from "../../environment/types.ts";
import type { Mirror } from "../../git/types.ts";
import type { Attempt } from "../../runner/attempt.ts";
import type { Store } from "../../store/index.ts";
import { DAY_MS } from "../../store/keys.ts";
import { type Observation, observationSchema } from "./observe.ts";

/** Part of every key, so that a record of another format is never read. A baseline can always be made again. */
export const FORMAT = 1;
const MAX_PACKED_LENGTH = 256 * 1024;
const MAX_OUTPUT = 4000;

const gateKind = { name: `baseline-gate:${FORMAT}`, schema: z.string(), keptMs: 3 * DAY_MS };

export const digest = (value: unknown) => createHash("sha256").update(JSON.stringify(value)).digest("hex").slice(0, 32);

/** As much of a run's work as says which baselines are its own. */
export interface BaselineScope {
  attempt: Attempt;
  mirror: Mirror;
  project(): Promise<Project>;
}

export async function keptBaseline(work: BaselineScope, commit: string) {
  const { services, request } = work.attempt;
  return baselineAt(services.store, request.repo.id, commit, await work.project());
}

/** The results of gates on one commit, for as long as the gate and its environment stay the same. */
export function baselineAt(store: Store, repoId: number, commit: string, project: Project) {
  const { tools, packages, services, env, setup, build } = project;
  const records = store.records(gateKind);
  const idOf = (gate: Gate) => `${repoId}:${commit}:${digest([gate, tools, packages, services, env, setup, build])}`;
  return {
    async get(gate: Gate): Promise<Observation | undefined> {
      const packed = await records.get(idOf(gate));
      if (packed === undefined) return undefined;
      return observationSchema.parse(JSON.parse(gunzipSync(Buffer.from(packed, "base64")).toString()));
    },
    /** One that is too large is not kept, and so is run again when it is needed. */
    async set(gate: Gate, observation: Observation): Promise<void> {
      const kept = { ...observation, output: observation.output.slice(-MAX_OUTPUT) };
      const packed = gzipSync(JSON.stringify(kept)).toString("base64");
      if (packed.length <= MAX_PACKED_LENGTH) await records.set(idOf(gate), packed);
    },
  };
}
