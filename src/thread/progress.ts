import type { Logger } from "pino";
import { type Label, labelGroup } from "../github/labels.ts";
import type { Doing, Progress, StepProgress } from "../store/run-record.ts";

const SAVE_EVERY_MS = 250;
/** A run that ends before this goes straight to its last label. */
const LABEL_AFTER_MS = 1000;
const FIRST_EDIT_AFTER_MS = 5000;
const EDIT_EVERY_MS = 15_000;
const MOST_LISTED = 12;
const OUTPUT_KEPT = 4000;

interface Outlets {
  save(): Promise<void>;
  /** `optional` writes are dropped when GitHub's allowance runs low. */
  show(parts: { comment?: true; labels?: true }, options: { optional: boolean }): Promise<void>;
  /** The run is alive, and may now be quiet for at least this long. */
  alive(quietMs?: number): void;
  log: Logger;
}

/** What a run is doing, passed on to Redis often and to GitHub seldom. */
export class ProgressTracker {
  private readonly timers = new Map<string, NodeJS.Timeout>();
  private editAfterMs = FIRST_EDIT_AFTER_MS;
  private stopped = false;

  constructor(
    readonly current: Progress,
    private readonly outlets: Outlets,
  ) {
    // A worker that died has left its own behind.
    current.doing = undefined;
  }

  /** Lists steps that are still to come, at the end or before another. */
  expect(steps: Pick<StepProgress, "id" | "label">[], before?: string): void {
    const known = this.current.steps;
    const fresh = steps.filter(({ id }) => !known.some((step) => step.id === id));
    const place = known.findIndex((step) => step.id === before);
    known.splice(
      place < 0 ? known.length : place,
      0,
      ...fresh.map((step) => ({ ...step, status: "pending" as const })),
    );
  }

  step(id: string, status: StepProgress["status"]): void {
    const step = this.current.steps.find((candidate) => candidate.id === id);
    if (!step || step.status === status) return;
    Object.assign(
      step,
      status === "running" ? { startedAt: Date.now(), endedAt: undefined } : { endedAt: Date.now() },
      { status },
    );
    this.changed();
  }

  hasEnded(id: string): boolean {
    return this.current.steps.some((step) => step.id === id && step.status !== "pending" && step.status !== "running");
  }

  /** `quietMs` holds off the stall timer, for work that is known to take longer. */
  activity(text: string, quietMs?: number): void {
    // Gates that have ended are in `gates` by now.
    const beside = this.doing.filter(({ kind, end }) => kind === "install" || (kind && !end));
    this.setDoing([...beside, { text: text.slice(0, 200), since: Date.now() }], quietMs);
  }

  /** Shows the end of what the latest activity has printed so far. */
  readonly print = (output: string): void => {
    const latest = this.doing.find(({ kind }) => !kind);
    if (latest) this.showOutput(latest, output);
  };

  /** Shows an install or a gate until it ends, whatever else the run does meanwhile. */
  watch(kind: NonNullable<Doing["kind"]>, text: string) {
    const doing: Doing = { kind, text: text.slice(0, 200), since: Date.now() };
    const others = this.doing.filter((other) => !other.end || other.text !== doing.text);
    const dropped = others.length >= MOST_LISTED && others.find(({ end }) => end);
    this.setDoing([...others.filter((other) => other !== dropped), doing]);
    return {
      print: (output: string) => this.showOutput(doing, output),
      end: (passed: boolean) => {
        doing.end = { at: Date.now(), passed };
        this.setDoing(this.doing);
      },
    };
  }

  /** A line of Markdown for the state comment. */
  notice(text: string): void {
    this.current.notices = appended(this.current.notices, text.replace(/\s+/g, " ").slice(0, 500));
    this.changed();
  }

  refusedHost(host: string): void {
    this.current.refusedHosts = appended(this.current.refusedHosts, host);
    this.changed();
  }

  label(label: Label): void {
    const others = this.current.labels.filter(({ name }) => labelGroup(name) !== labelGroup(label.name));
    this.current.labels = [...others, label];
    // At once, so that it is stored before the journal has the step that set it.
    this.outlets.save().catch(() => {});
    this.later("labels", LABEL_AFTER_MS, () => this.show({ labels: true }, false));
  }

  changed(quietMs?: number): void {
    this.outlets.alive(quietMs);
    this.later("save", SAVE_EVERY_MS, () => this.outlets.save());
    this.later("edit", this.editAfterMs, () => {
      this.editAfterMs = EDIT_EVERY_MS;
      return this.show({ comment: true }, true);
    });
  }

  /** Brings the state comment up to date at once, without holding the run up. */
  announce(): void {
    this.later("announce", 0, () => this.show({ comment: true }, false));
  }

  stop(): void {
    this.stopped = true;
    for (const timer of this.timers.values()) clearTimeout(timer);
  }

  /** Runs `work` after a delay, unless work of that name is already due. A failure only costs an update. */
  later(name: string, ms: number, work: () => Promise<void>): void {
    if (this.stopped || this.timers.has(name)) return;
    const run = () => {
      this.timers.delete(name);
      work().catch(
        (err) => this.stopped || this.outlets.log.warn({ err }, `could not update the run's progress (${name})`),
      );
    };
    this.timers.set(name, setTimeout(run, ms));
  }

  private get doing(): Doing[] {
    return this.current.doing ?? [];
  }

  /** While an install or a gate is under way, that is what the run waits for. */
  private setDoing(doing: Doing[], quietMs?: number): void {
    if (this.stopped) return;
    const ongoing = doing.filter(({ end }) => !end);
    this.current.doing = doing;
    this.current.activity = (ongoing.findLast(({ kind }) => kind) ?? ongoing.at(-1))?.text;
    this.changed(quietMs);
  }

  /** Cut at the start of a line, since half of a secret would not be recognised. Output is no sign of progress. */
  private showOutput(doing: Doing, output: string): void {
    doing.output = output.length > OUTPUT_KEPT ? output.slice(-OUTPUT_KEPT).replace(/^[^\r\n]*[\r\n]?/, "") : output;
    this.later("save", SAVE_EVERY_MS, () => this.outlets.save());
  }

  private async show(parts: Parameters<Outlets["show"]>[0], optional: boolean): Promise<void> {
    await this.outlets.save();
    await this.outlets.show(parts, { optional });
  }
}

function appended(list: string[], item: string): string[] {
  return list.includes(item) ? list : [...list, item].slice(-MOST_LISTED);
}
