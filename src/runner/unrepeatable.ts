import { z } from "zod";
import { Halt } from "./halt.ts";
import type { StepRun } from "./step.ts";

const DONE_SIGNAL = "done";

/** Why a try gave no result. `retries` and `signal` are those known then, so that only later ones count. */
const stopSchema = z.object({
  reason: z.string(),
  hint: z.string(),
  retries: z.number(),
  signal: z.string().optional(),
});

/**
 * Does work whose effect Kody cannot look up afterwards, such as a publish. It never starts a second time unless a
 * person has been told why the first gave no result, and has then said `@kody retry`.
 *
 * `work` gives plain JSON, which is journalled, or a stopping `Halt` for a failure that it is sure of. If it throws,
 * its outcome counts as unknown, so prepare all that is safe to repeat before this call. With `ifDone`, a person can
 * say that it did happen, and that value is the result.
 */
export async function runUnrepeatable<T>(
  run: StepRun,
  key: string,
  what: string,
  work: () => Promise<T | Halt>,
  ifDone?: T,
): Promise<T | Halt> {
  const { journal, at } = run;
  const retries = journal.all("retried").length;
  const doneSignal = async () => (await run.task()).signals.find(({ name }) => name === DONE_SIGNAL)?.id;

  for (let round = 0; ; round++) {
    const recall = (event: string) => journal.memo({ ...at, key: `${key} ${round} ${event}` });
    const note = (event: string, value?: unknown) => {
      journal.append({ type: "memo", ...at, key: `${key} ${round} ${event}`, value });
      return journal.flush();
    };
    const stop = async (why: { reason: string; hint: string }) => {
      await note("stopped", { ...why, retries, signal: await doneSignal() });
      return new Halt({ stop: why });
    };

    const finished = recall("finished");
    if (finished) return finished.value as T;

    if (!recall("started")) {
      await run.beforeWrite();
      await note("started");
      const result = await work();
      if (result instanceof Halt) return "stop" in result.why ? stop(result.why.stop) : result;
      await note("finished", result);
      return result;
    }

    const stopped = stopSchema.optional().parse(recall("stopped")?.value);
    if (!stopped) return stop(cutOff(what, ifDone !== undefined));
    if (stopped.retries === retries) return new Halt({ stop: { reason: stopped.reason, hint: stopped.hint } });
    if (ifDone !== undefined && !recall("repeated") && (await doneSignal()) !== stopped.signal) {
      await note("finished", ifDone);
      return ifDone;
    }
    if (!recall("repeated")) await note("repeated");
  }
}

function cutOff(what: string, canBeConfirmed: boolean) {
  const confirm = ` If it did, write \`@kody signal ${DONE_SIGNAL}\` and then \`@kody retry\`, and Kody goes on without it.`;
  return {
    reason: `Kody was cut off during ${what}, so its outcome is unknown.`,
    hint: `Check whether it took effect. If it did not, \`@kody retry\` runs it again.${canBeConfirmed ? confirm : ""}`,
  };
}
