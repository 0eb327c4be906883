import { z } from "zod";
import { type Rung, reasoningEffortSchema } from "../../config/repo-config.ts";
import { ladderOf, repairEffort } from "../../models/ladder.ts";
import type { Selection } from "../../models/selection.ts";
import type { Attempt } from "../../runner/attempt.ts";
import { type Cause, describeParts, type Part, TRIED } from "../../thread/wording/escalation.ts";

/** Climbs belong to a conversation, not to the step in which they happened. */
const STEP = "escalation";

const climbSchema = z.object({
  cause: z.enum(["red", "repair", "blocked", "loop", "no result"]),
  /** For a repair with no ladder. */
  effort: reasoningEffortSchema.optional(),
});

const TAKE_OVER =
  "You are now given more capacity. Do not take the conclusions above for granted: look at the task and the diff afresh, undo what is wrong, and go on.";

/** What the agent is told at a climb. A request for a repair says enough by itself. */
const news: Partial<Record<Cause, string>> = {
  red: `The repairs so far have failed. ${TAKE_OVER}`,
  blocked: `The work was given up. ${TAKE_OVER} If it truly cannot be done, submit as blocked again.`,
  loop: `The last turns repeated themselves. ${TAKE_OVER}`,
  "no result": `The last turns gave no usable result. ${TAKE_OVER}`,
};

/** Fallback on quality: the model and effort of one conversation, as they rise when its work fails. */
export class Escalation {
  private readonly ladder: Rung[];

  /** Only a change to the code can be seen to fail, so no other work starts low. */
  constructor(
    private readonly attempt: Attempt,
    private readonly scope: string,
    private readonly selection: Selection,
    changesCode: boolean,
  ) {
    this.ladder = changesCode ? ladderOf(selection) : [{}];
  }

  get height(): number {
    return this.ladder.length;
  }

  get rung(): Rung {
    return this.rungAfter(this.climbs());
  }

  messages(): { key: string; text: string }[] {
    return this.climbs().flatMap(({ key, cause }) => (news[cause] ? { key, text: news[cause] } : []));
  }

  /** Moves up one rung, once for each key. False at the top. */
  climb(cause: Exclude<Cause, "repair">, key: string): boolean {
    const climbed = this.climbs().filter(({ effort }) => !effort).length;
    return climbed < this.ladder.length - 1 && this.record(key, { cause });
  }

  /** On a ladder, the first rung gets one repair of its own. With none, the first repair raises the effort. */
  beforeRepair(key: string, earlierRepairs: number): void {
    if (this.ladder.length > 1) {
      if (earlierRepairs > 0) this.climb("red", key);
      return;
    }
    const effort = this.climbs().length === 0 && repairEffort(this.selection, this.parts().at(-1)?.model ?? "");
    if (effort) this.record(key, { cause: "repair", effort });
  }

  /** Tells the thread what was tried, and what each part cost. */
  report(): void {
    const { progress, journal } = this.attempt;
    // Of several attempts, only the chosen one is told of, once it is the run's own.
    if (this.climbs().length === 0 || journal.track !== undefined) return;
    progress.current.notices = progress.current.notices.filter((notice) => !notice.startsWith(TRIED));
    progress.notice(describeParts(this.parts().filter(({ turns }) => turns > 0)));
  }

  private record(name: string, value: z.infer<typeof climbSchema>): boolean {
    const at = { scope: this.scope, step: STEP, key: `climb ${name}` };
    if (this.attempt.journal.memo(at)) return false;
    this.attempt.journal.append({ type: "memo", ...at, value });
    this.report();
    return true;
  }

  private climbs() {
    const memos = this.attempt.journal.all("memo").filter(({ scope, step }) => scope === this.scope && step === STEP);
    return memos.map(({ key, value }) => ({ key, ...climbSchema.parse(value) }));
  }

  /** A retry may bring another ladder, so the journal says only how often the run climbed. */
  private rungAfter(climbs: z.infer<typeof climbSchema>[]): Rung {
    if (this.ladder.length === 1) return { effort: climbs.find(({ effort }) => effort)?.effort };
    return this.ladder[Math.min(climbs.filter(({ effort }) => !effort).length, this.ladder.length - 1)] ?? {};
  }

  private parts(): Part[] {
    const climbs: z.infer<typeof climbSchema>[] = [];
    const begin = (): Part => ({ model: "", effort: this.rungAfter(climbs).effort, turns: 0, usd: 0 });
    let part = begin();
    const parts = [part];
    for (const entry of this.attempt.journal.all("agent", "memo").filter(({ scope }) => scope === this.scope)) {
      if (entry.type === "agent" && entry.entry.type === "replied") {
        part.model = entry.entry.model;
        part.turns++;
        part.usd += entry.entry.usage.usd ?? 0;
      } else if (entry.type === "memo" && entry.step === STEP) {
        const climb = climbSchema.parse(entry.value);
        climbs.push(climb);
        part.until = climb.cause;
        part = begin();
        parts.push(part);
      }
    }
    return parts;
  }
}
