import { withPreparation } from "../../environment/affected.ts";
import type { Gate } from "../../environment/types.ts";
import { timeLimitOf } from "../../workspace/commands.ts";
import { byJob } from "../../workspace/gates.ts";
import { checkedOutBranch } from "../branch.ts";
import type { Work } from "../work.ts";
import { type Observation, observe } from "./observe.ts";
import { knownBaseline } from "./overview.ts";
import { baselineAt, digest } from "./store.ts";

/** A suite may use every core by itself, and must still end in time beside two others. */
const MOST_SLOWDOWN = 3;

interface Position {
  tree: string;
  parents: string[];
}

/**
 * A gate that is red on the base takes three runs to judge: the plain one, and one that lists its tests on each side.
 * Where that can be foreseen, the listings start early on cores that are free. Nothing depends on them.
 */
class ListingsAhead {
  private readonly listings = new Map<string, Promise<Observation | undefined>>();
  private readonly seenBases = new Set<string>();
  private unwanted = new AbortController();

  constructor(private readonly work: Work) {}

  /** For while the agent works, which is mostly a wait for the model. */
  async startOnBase(): Promise<void> {
    const { work } = this;
    const base = checkedOutBranch(work)?.baseCommit;
    if (!base || this.seenBases.has(base)) return;
    this.seenBases.add(base);
    const [{ gates }, kept] = await Promise.all([work.project(), this.keptAt(base)]);
    for (const gate of await this.knownToFail(gates, base)) {
      // One core is the agent's.
      if ((await kept.get(gate)) || (await work.clones()).freeCores < 2) continue;
      const position = { tree: await work.mirror.treeOf(base), parents: [base] };
      const result = await this.start(position, gate, gates);
      if (!result) return;
      await kept.set(gate, result);
    }
  }

  /** For just before the plain gates run, whose jobs have the first claim on the cores. */
  async startOnChange(change: Position & { base: string; gates: Gate[] }): Promise<void> {
    const tests = change.gates.filter(({ kind }) => kind === "test");
    const [red, clones] = await Promise.all([this.knownToFail(tests, change.base), this.work.clones()]);
    const spareCores = Math.max(0, clones.freeCores - byJob(change.gates).length);
    for (const gate of red.slice(0, spareCores)) this.start(change, gate, change.gates);
  }

  /** Undefined if none was started, or it came to no result. */
  result({ tree, parents }: Position, gate: Gate): Promise<Observation | undefined> | undefined {
    return this.listings.get(digest([tree, parents, gate]));
  }

  stop(): void {
    this.unwanted.abort();
    this.unwanted = new AbortController();
    this.listings.clear();
  }

  private start({ tree, parents }: Position, gate: Gate, among: Gate[]): Promise<Observation | undefined> {
    const isListed = ({ name }: { name: string }) => name === gate.name;
    const options = { lists: isListed, signal: this.unwanted.signal, isHidden: true };
    const key = digest([tree, parents, gate]);
    const listing =
      this.listings.get(key) ??
      this.work
        .clones()
        .then((clones) => observe(clones, { tree, parents }, withPreparation(among, isListed), options))
        .then((results) => results.find((result) => isListed(result) && !result.timedOut))
        // Whoever needs the result runs the gate again, and reports what is wrong.
        .catch(() => undefined);
    this.listings.set(key, listing);
    return listing;
  }

  /** By the base's own result, or else by the latest baseline. Only those that have time to share the machine. */
  private async knownToFail(gates: Gate[], base: string): Promise<Gate[]> {
    const [kept, latest] = await Promise.all([this.keptAt(base), knownBaseline(this.work)]);
    const fails = await Promise.all(
      gates.map(async (gate) => {
        const own = await kept.get(gate);
        const last = latest?.gates.find(({ name }) => name === gate.name);
        const ms = own ? !own.passed && own.ms : last?.result === "fails" && last.ms;
        return typeof ms === "number" && ms * MOST_SLOWDOWN < timeLimitOf(gate);
      }),
    );
    return gates.filter(({ kind }, index) => fails[index] && kind !== "prepare" && kind !== "build");
  }

  private async keptAt(base: string) {
    const { services, request } = this.work.attempt;
    return baselineAt(services.store, request.repo.id, base, await this.work.project());
  }
}

const byWork = new WeakMap<Work, ListingsAhead>();

export function listingsAheadOf(work: Work): ListingsAhead {
  const listings = byWork.get(work) ?? new ListingsAhead(work);
  byWork.set(work, listings);
  return listings;
}
