import type { Provision } from "../environment/provision/types.ts";
import type { Gate } from "../environment/types.ts";
import type { RunStore } from "../git/types.ts";
import type { Attempt } from "../runner/attempt.ts";
import { taskOf } from "../store/run-record.ts";
import { byJob } from "../workspace/gates.ts";
import type { Clones } from "../workspace/index.ts";
import type { GateResult, Revision } from "../workspace/types.ts";
import { type Observation, observe, resultOf } from "./baseline/observe.ts";
import { digest } from "./baseline/store.ts";
import type { Checkout } from "./checkout.ts";
import { passesOf } from "./passes.ts";

/** The second time tells a flake from a fault. A third would tell nothing. */
const MOST_FAILURES = 2;

interface Source {
  attempt: Attempt;
  checkout: Checkout;
  store(): Promise<RunStore>;
  clones(): Promise<Clones>;
  provided(): Promise<{ provision: Provision }>;
}

/** Runs gates in fresh clones of the work, leaving out each job whose result is known. */
export class GateRuns {
  private readonly failures = new Map<string, { times: number; results: Observation[] }>();
  private readonly failedGates = new Set<string>();
  private early: { key: string; stop: AbortController; results: Promise<Observation[]> } | undefined;

  constructor(private readonly work: Source) {}

  /** The next `run` takes this one over if it asks for the same, and otherwise ends it. */
  startEarly({ tree, parents }: Revision, wanted: Gate[]): void {
    const key = digest([tree, parents, wanted]);
    if (this.early?.key === key) return;
    this.stopEarly();
    const stop = new AbortController();
    this.early = { key, stop, results: this.runJobs({ tree, parents }, wanted, { signal: stop.signal }) };
    this.early.results.catch(() => {});
  }

  stopEarly(): void {
    this.early?.stop.abort();
    this.early = undefined;
  }

  /**
   * With `isAwaited`, a gate's first failure in the run is reported soon, and slower gates may have no result. Its next
   * is not, since a gate that is red on the base would then hide the others for good.
   */
  async run({ tree, parents }: Revision, wanted: Gate[], { isAwaited = false } = {}): Promise<Observation[]> {
    if (this.early?.key !== digest([tree, parents, wanted])) this.stopEarly();
    const running = this.early?.results ?? this.runJobs({ tree, parents }, wanted, { isAwaited });
    this.early = undefined;
    const results = await running;
    const { progress } = this.work.attempt;
    progress.current.gates = results.map(resultOf);
    progress.changed();
    return results;
  }

  private async runJobs(
    { tree, parents }: Revision,
    wanted: Gate[],
    { isAwaited = false, signal }: { isAwaited?: boolean; signal?: AbortSignal },
  ): Promise<Observation[]> {
    const { services, request } = this.work.attempt;
    const passes = passesOf(services.store, taskOf(request));
    const [setting, passed] = await Promise.all([this.setting({ tree, parents }), passes.all()]);
    const jobs = byJob(wanted).map((gates) => {
      const key = digest([setting, gates]);
      const failure = this.failures.get(key);
      return { gates, key, known: failure && failure.times >= MOST_FAILURES ? failure.results : passed.get(key) };
    });

    const open = jobs.filter(({ known }) => !known);
    const isUrgent = ({ name, passed }: GateResult) => isAwaited && !passed && !this.failedGates.has(name);
    const toRun = open.flatMap(({ gates }) => gates);
    const fresh =
      open.length > 0 ? await observe(await this.work.clones(), { tree, parents }, toRun, { isUrgent, signal }) : [];
    const isAmong = (gates: Gate[]) => (result: Observation) => gates.some(({ name }) => name === result.name);
    const isPreparation = (result: Observation) => !isAmong(wanted)(result);
    for (const { gates, key } of open) {
      const results = fresh.filter((result) => isPreparation(result) || isAmong(gates)(result));
      const ran = results.filter(isAmong(gates));
      const failed = results.filter(({ passed }) => !passed);
      for (const { name } of failed) this.failedGates.add(name);
      if (failed.length === 0 && ran.length === gates.length) await passes.add(key, results);
      // Of a job that was cut short, or whose install or build failed, it is not known how its gates end.
      else if (failed.length > 0 && !failed.some(isPreparation) && (!isAwaited || ran.length === gates.length))
        this.failures.set(key, { times: (this.failures.get(key)?.times ?? 0) + 1, results });
    }

    const all = [...fresh, ...jobs.flatMap(({ known = [] }) => known)];
    const named = (name: string) => all.find((result) => result.name === name) ?? [];
    const prepared = [...new Set(all.filter(isPreparation).map(({ name }) => name))].flatMap(named);
    return [...prepared, ...jobs.flatMap(({ gates }) => gates.flatMap(({ name }) => named(name)))];
  }

  /** All that a result depends on, besides its gates. The default branch's commit stands for the config and the install. */
  private async setting({ tree, parents }: Revision) {
    const { attempt, checkout } = this.work;
    const [store, { provision }, machine] = await Promise.all([
      this.work.store(),
      this.work.provided(),
      attempt.services.workspaces.fingerprint(),
    ]);
    const [head = "", merged] = parents;
    // With no change the gates check HEAD itself, as they did when it was made.
    const isHead = !merged && (await store.treeOf(head)) === tree;
    const made = isHead ? (await store.run(["rev-parse", `${head}^@`])).split("\n").filter(Boolean) : parents;
    return [tree, made, checkout.state?.branch, checkout.state?.base, attempt.catalog.commit, provision.key, machine];
  }
}
