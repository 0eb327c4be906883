import { prepares, withPreparation } from "../../environment/affected.ts";
import type { Gate } from "../../environment/types.ts";
import { timeLimitOf } from "../../workspace/commands.ts";
import { byJob } from "../../workspace/gates.ts";
import type { Clones } from "../../workspace/index.ts";
import type { Revision } from "../../workspace/types.ts";
import { type Observation, observe, revisionAt } from "./observe.ts";
import { knownBaseline } from "./overview.ts";
import { type BaselineScope, digest, keptBaseline } from "./store.ts";

/** A suite may use every core by itself, and must still end in time beside two others. */
const MOST_SLOWDOWN = 3;

const keyOf = ({ tree, parents }: Revision, gate: Gate) => digest([tree, parents, gate]);

interface Source extends BaselineScope {
  clones(): Promise<Clones>;
}

/**
 * A gate that is red on the base takes three runs to judge: the plain one, and one that lists its tests on each side.
 * Each listing is made once. Where its need can be foreseen, it starts early on a core that is free.
 */
export class Listings {
  private readonly listings = new Map<string, Promise<Observation | undefined>>();
  private readonly seenBases = new Set<string>();
  private unwanted = new AbortController();

  constructor(private readonly work: Source) {}

  /** For while the agent works, which is mostly a wait for the model. */
  async startOnBase(base: string): Promise<void> {
    const { work } = this;
    if (this.seenBases.has(base)) return;
    this.seenBases.add(base);
    const [{ gates }, kept] = await Promise.all([work.project(), keptBaseline(work, base)]);
    for (const gate of await this.knownToFail(gates, base)) {
      // One core is the agent's.
      if ((await kept.get(gate)) || (await work.clones()).freeCores < 2) continue;
      const result = await this.start(await revisionAt(work.mirror, base), gate, gates);
      if (!result) return;
      await kept.set(gate, result);
    }
  }

  /** For just before the plain gates run, whose jobs have the first claim on the cores. */
  async startOnChange(change: Revision & { base: string; gates: Gate[] }): Promise<void> {
    const tests = change.gates.filter(({ kind }) => kind === "test");
    const [red, clones] = await Promise.all([this.knownToFail(tests, change.base), this.work.clones()]);
    const spareCores = Math.max(0, clones.freeCores - byJob(change.gates).length);
    for (const gate of red.slice(0, spareCores)) this.start(change, gate, change.gates);
  }

  /** Undefined if none was started, or it came to no result. */
  result(revision: Revision, gate: Gate): Promise<Observation | undefined> | undefined {
    return this.listings.get(keyOf(revision, gate));
  }

  async once(revision: Revision, gate: Gate, list: () => Promise<Observation | undefined>) {
    const result = (await this.result(revision, gate)) ?? (await list());
    this.listings.set(keyOf(revision, gate), Promise.resolve(result));
    return result;
  }

  /** Ends those that started early and are still running. */
  stop(): void {
    this.unwanted.abort();
    this.unwanted = new AbortController();
  }

  private start(revision: Revision, gate: Gate, among: Gate[]): Promise<Observation | undefined> {
    const isListed = ({ name }: { name: string }) => name === gate.name;
    const options = { lists: isListed, signal: this.unwanted.signal, isHidden: true };
    const key = keyOf(revision, gate);
    const listing =
      this.listings.get(key) ??
      this.work
        .clones()
        .then((clones) => observe(clones, revision, withPreparation(among, isListed), options))
        .then((results) => results.find((result) => isListed(result) && !result.timedOut))
        // Whoever needs the result runs the gate again, and reports what is wrong.
        .catch(() => undefined);
    this.listings.set(key, listing);
    return listing;
  }

  /** By the base's own result, or else by the latest baseline. Only those that have time to share the machine. */
  private async knownToFail(gates: Gate[], base: string): Promise<Gate[]> {
    const [kept, latest] = await Promise.all([keptBaseline(this.work, base), knownBaseline(this.work)]);
    const fails = await Promise.all(
      gates.map(async (gate) => {
        const own = await kept.get(gate);
        const last = latest?.gates.find(({ name }) => name === gate.name);
        const ms = own ? !own.passed && own.ms : last?.result === "fails" && last.ms;
        return typeof ms === "number" && ms * MOST_SLOWDOWN < timeLimitOf(gate);
      }),
    );
    return gates.filter((gate, index) => fails[index] && !prepares(gate));
  }
}
