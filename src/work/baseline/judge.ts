import { z } from "zod";
import { repoConfigFile } from "../../config/repo-config.ts";
import { prepares, withPreparation } from "../../environment/affected.ts";
import { filesAt } from "../../environment/files.ts";
import { type Gate, isStaticCheck } from "../../environment/types.ts";
import { issueSchema } from "../../github/schemas.ts";
import type { Comparison } from "../../thread/wording/baseline.ts";
import { changedTests } from "../../workspace/test-changes.ts";
import type { Revision } from "../../workspace/types.ts";
import { obstacleIn } from "../unchecked.ts";
import type { Work } from "../work.ts";
import { findStop, readChain } from "./commands.ts";
import { beyond, compare, namesAll } from "./compare.ts";
import { goPast, type Past, wentPast } from "./go-past.ts";
import { type Observation, observationSchema, observe, revisionAt } from "./observe.ts";
import type { Report } from "./reports/report.ts";
import { sameComplaint } from "./reports/verbatim.ts";
import { keptBaseline } from "./store.ts";

/** More new failures than this are no flake, and a slower gate is not worth running again and again. */
const FLAKES = { most: 3, slowestMs: 3 * 60_000, triesOnBase: 4 };
/** Each command with old failures costs another run of its gate, and one of the base. */
const MAX_STOPS = 3;
const CHECKING_BASE = "Checking whether the base fails too";

interface Change extends Revision {
  base: string;
  changedPaths: string[];
  /** The gates that were run on it. */
  gates: Gate[];
}

/** Tells a change's faults from old ones. Gives the base's results for the gates that failed or rewrote tracked files. */
export async function judgeByBase(work: Work, change: Change, results: Observation[]) {
  const suspects = results.filter(({ passed, rewrote }) => !passed || rewrote?.length);
  const [onBase, compared] = [[] as Observation[], [] as Comparison[]];
  if (suspects.length === 0) return { onBase, compared };
  const judge = new Judge(work, change);
  const kept = await keptBaseline(work, change.base);
  const gateOf = ({ name }: Observation) => change.gates.find((gate) => gate.name === name);

  // A kept result may be out of date, as after a linter's release. So it can clear a change, and never blames one.
  const open: Observation[] = [];
  const ahead: Observation[] = [];
  for (const result of suspects) {
    const gate = gateOf(result);
    const mayReuse = gate && !result.rewrote?.length;
    const listed = mayReuse ? await judge.listedAheadOnBase(gate) : undefined;
    const known = listed ?? (mayReuse ? await kept.get(gate) : undefined);
    if (listed) ahead.push(listed);
    const comparison = gate && known && !known.passed ? await judge.compare(gate, result, known) : undefined;
    if (known && comparison?.verdict === "old") {
      onBase.push(known);
      compared.push(comparison);
    } else open.push(result);
  }
  if (open.length === 0) return { onBase, compared };

  const unseen = open.map(({ name }) => name).filter((name) => !ahead.some((listed) => listed.name === name));
  const fresh = [...ahead, ...(unseen.length > 0 ? await judge.runOnBase(unseen) : [])];
  for (const result of fresh) if (!onBase.some(({ name }) => name === result.name)) onBase.push(result);
  for (const result of open) {
    const [gate, base] = [gateOf(result), fresh.find(({ name }) => name === result.name)];
    if (!gate || !base || result.passed) continue;
    const known = await kept.get(gate);
    let comparison = await judge.compare(gate, result, base);
    let flaky = known?.flaky ?? [];
    if (comparison.verdict === "new" && comparison.of === "tests") {
      const flakes = await judge.findFlakes(gate, result, { ...base, flaky });
      flaky = [...new Set([...flaky, ...flakes])];
      if (flakes.length > 0) comparison = await judge.compare(gate, result, base, flakes);
    }
    await kept.set(gate, { ...base, flaky });
    if (!base.passed || comparison.verdict === "old") compared.push(comparison);
  }
  // What follows a build that failed has not run, so that build is never cleared.
  const stops = ({ gate }: Comparison) => change.gates.some((each) => each.name === gate && prepares(each));
  return { onBase, compared: compared.filter((comparison) => !stops(comparison)) };
}

class Judge {
  constructor(
    private readonly work: Work,
    private readonly change: Change,
    /** What its runs go past. */
    private readonly past: Past = { commands: [], scripts: [] },
  ) {}

  async listedAheadOnBase(gate: Gate): Promise<Observation | undefined> {
    const listing = this.work.listings.result(await this.base(), gate);
    if (listing) this.work.attempt.progress.activity(CHECKING_BASE);
    return listing;
  }

  private base(): Promise<Revision> {
    return revisionAt(this.work.mirror, this.change.base);
  }

  async runOnBase(names: string[], round = 0): Promise<Observation[]> {
    const { work, change } = this;
    const { journal, progress } = work.attempt;
    const at = { scope: "", step: "gates", key: `listed ${change.base} ${names} ${[round, ...this.past.commands]}` };
    return journal.once(at, z.array(observationSchema), async () => {
      progress.activity(CHECKING_BASE);
      return this.observe(await this.base(), names);
    });
  }

  async compare(gate: Gate, result: Observation, base: Observation, flaky: string[] = []): Promise<Comparison> {
    const { work, change } = this;
    const obstacle = !result.report && !base.report && obstacleIn(base) && obstacleIn(result);
    if (obstacle) return { gate: gate.name, of: "failures", verdict: "blocked", names: [obstacle], count: 1 };
    const store = await work.store();
    const verbatim = await this.verbatim(gate, result, base);
    let report = result.report ?? verbatim;
    const isEnough =
      report?.isWhole && (namesAll(report) || beyond(report.failed, base.report?.failed ?? []).length > 0);
    if (!isEnough && !result.timedOut && base.report?.isWhole && (!base.passed || flaky.length > 0)) {
      const listed = (await this.listChange(gate))?.report;
      // What failed only in the plain run has still failed.
      const once = report?.of === listed?.of ? beyond(report?.failed ?? [], listed?.failed ?? []) : [];
      report = listed && { ...listed, failed: [...listed.failed, ...once] };
    }
    const tests = await changedTests(store, change.base, change.tree);
    const chain = await readChain(await filesAt(store, change.tree), gate);
    const stop =
      report &&
      findStop(
        chain.commands.filter((command) => !this.past.commands.includes(command)),
        report,
      );
    const sides = {
      ...{ gate: gate.name, change: report, base: base.report ?? verbatim, flaky, changedPaths: change.changedPaths },
      weakenedFiles: tests.filter(({ how }) => how !== "changed").map(({ path }) => path),
    };
    let comparison = compare({ ...sides, task: "" });
    if (comparison.verdict === "old") comparison = compare({ ...sides, task: await this.task() });
    if (comparison.verdict !== "old" || !stop) return comparison;
    const rest = await this.compareRest(gate, stop.failed, chain.scripts);
    if (rest === "passes") return comparison;
    if (rest?.verdict !== "old") return rest ?? { ...comparison, verdict: "stopped", names: [stop.next], count: 1 };
    // Where the wrong command was taken for the one that failed, the same failures have come again.
    const more = beyond(rest.names, comparison.names);
    if (more.length === 0) return comparison;
    const of = rest.of === comparison.of ? rest.of : "failures";
    return { ...comparison, of, names: [...comparison.names, ...more], count: comparison.count + rest.count };
  }

  /** Tests must be told apart, and so must the failures of a gate that the config asks for by name. */
  private async verbatim(gate: Gate, result: Observation, base: Observation): Promise<Report | undefined> {
    const isUnread = [result, base].every(({ passed, timedOut, report }) => !passed && !timedOut && !report);
    if (!isUnread || !isStaticCheck(gate.kind) || gate.origin?.file === repoConfigFile) return undefined;
    const [task, { changedPaths }] = [await this.task(), this.change];
    return task === true ? undefined : sameComplaint(result.output, { onBase: base.output, changedPaths, task });
  }

  /** What the commands after an old failure come to, once that one no longer stops them. Undefined if it still does. */
  private async compareRest(gate: Gate, failed: string, scripts: string[]): Promise<Comparison | "passes" | undefined> {
    const commands = [...this.past.commands, failed];
    if (!failed || commands.length > MAX_STOPS) return undefined;
    const judge = new Judge(this.work, this.change, { commands, scripts });
    const [run] = (await judge.observe(this.change, [gate.name], false)).filter(({ name }) => name === gate.name);
    if (run?.passed) return "passes";
    if (!run?.output.includes(wentPast(commands.length))) return undefined;
    const base = (await judge.runOnBase([gate.name])).find(({ name }) => name === gate.name);
    return base && !base.passed ? judge.compare(gate, run, base) : undefined;
  }

  /** The new failures, if each passes at a second try and also fails now and then on the base. Otherwise none. */
  async findFlakes(gate: Gate, result: Observation, base: Observation): Promise<string[]> {
    const added = beyond(result.report?.failed ?? [], base.report?.failed ?? []);
    const isNewTest =
      base.report &&
      namesAll(base.report) &&
      added.some((name) => !base.report?.passed.some((old) => name.endsWith(old)));
    if (added.length === 0 || added.length > FLAKES.most || result.ms > FLAKES.slowestMs || isNewTest) return [];
    const again = (await this.listChange(gate))?.report;
    if (!again?.isWhole || added.some((name) => again.failed.includes(name))) return [];
    let unproven = beyond(added, base.flaky ?? []);
    for (let round = 1; round <= FLAKES.triesOnBase && unproven.length > 0; round++) {
      const run = (await this.runOnBase([gate.name], round)).find(({ name }) => name === gate.name);
      unproven = beyond(unproven, run?.report?.failed ?? []);
    }
    return unproven.length === 0 ? added : [];
  }

  private listChange(gate: Gate): Promise<Observation | undefined> {
    const { work, change } = this;
    return work.listings.once(change, this.asRun(gate), async () =>
      (await this.observe(change, [gate.name])).find(({ name }) => name === gate.name),
    );
  }

  private asRun(gate: Gate): Gate {
    return this.past.commands.length > 0 ? goPast(gate, this.past) : gate;
  }

  private async observe(revision: Revision, names: string[], lists = true): Promise<Observation[]> {
    const isWanted = ({ name }: Gate) => names.includes(name);
    const gates = withPreparation(this.change.gates, isWanted).map((gate) =>
      isWanted(gate) ? this.asRun(gate) : gate,
    );
    return observe(await this.work.clones(), revision, gates, { lists: (gate) => lists && isWanted(gate) });
  }

  private async task(): Promise<string | true> {
    const { request, github } = this.work.attempt;
    if (request.command === "fix-ci") return true;
    // Bringing a branch up to date is not meant to do its task.
    if (this.change.parents.length > 1 || request.task === 0) return request.text;
    const { title, body } = await github.get(`issues/${request.task}`, issueSchema);
    return [title, body, request.text].join("\n");
  }
}
