import { z } from "zod";
import { hasCode, KodyError } from "../errors.ts";
import type { Profile } from "../profile/types.ts";
import { DAY_MS } from "../store/keys.ts";
import type { MailOf } from "../store/mail.ts";
import { type End, endSchema, type RunRequest, taskOf, type Wait } from "../store/run-record.ts";
import { getTask, shownWork } from "../thread/tasks.ts";
import { waitWords } from "../thread/wording/waits.ts";
import type { Attempt } from "./attempt.ts";
import { Interruption } from "./supervise.ts";

export const WAIT_FOR_PERSON_MS = 7 * DAY_MS;
const DONE_SIGNAL = "done";

/** A profile as one run, or one child of a run, invokes it. */
export interface Invocation {
  profile: Profile;
  args: RunRequest["args"];
  /** "" for the run's own profile, and a path such as "plan/" for a child of a flow. */
  scope: string;
}

type WaitFor = Pick<Wait, "kind" | "key" | "label" | "comment"> & {
  /** It counts from the first call, through any restart, and `retry` sets it anew. The default is a week. */
  timeoutMs?: number | undefined;
  /** Wakes the step after this long even if no event comes, in case one was missed. */
  recheckInMs?: number;
};

/** Why a try gave no result. `retries` and `signal` are those known then, so that only later ones count. */
const stopSchema = z.object({
  reason: z.string(),
  hint: z.string().optional(),
  retries: z.number(),
  signal: z.string().optional(),
});

/** What lets one step be cut off anywhere, and run again on any worker. */
export class Durable {
  readonly runId: string;
  /** Whether the step's profile runs as a child of a flow. */
  readonly isChild: boolean;

  constructor(
    private readonly attempt: Attempt,
    readonly at: { scope: string; step: string },
    private readonly execute?: (child: Invocation) => Promise<End>,
  ) {
    this.runId = attempt.id;
    this.isChild = at.scope !== "";
  }

  /** How often a person has said `retry`. */
  get retries(): number {
    return this.attempt.journal.all("retried").length;
  }

  /** Names something that the step says or waits for. A step that is done over after a rewind gets new names. */
  key(name: string): string {
    return `${this.attempt.journal.all("rewound", "turned-back").length}/${this.at.scope}${this.at.step}/${name}`;
  }

  /** Does `work` unless an earlier attempt at this step did, and gives its result either way. */
  once<T>(key: string, schema: z.ZodType<T>, work: () => Promise<T> | T): Promise<T> {
    return this.attempt.journal.once({ ...this.at, key }, schema, work);
  }

  /** What `once` has kept under this key, if anything. */
  recall<T>(key: string, schema: z.ZodType<T>): T | undefined {
    return schema.optional().parse(this.attempt.journal.memo({ ...this.at, key })?.value);
  }

  /** It comes before anything that the outside world can see. Writes to GitHub's API call it themselves. */
  beforeWrite(): Promise<void> {
    return this.attempt.beforeWrite();
  }

  /**
   * Gives what `look` finds. If that is nothing yet, the run parks, and the step runs again on each wake-up. Past the
   * deadline it gives `ifLate`, or fails.
   */
  async waitFor<T>(wait: WaitFor, look: () => Promise<T | undefined> | T | undefined, ifLate?: T): Promise<T> {
    const found = await look();
    if (found !== undefined) return found;
    const { services, request } = this.attempt;
    const { timeoutMs = WAIT_FOR_PERSON_MS, recheckInMs, ...shown } = wait;
    const since = await this.once(`since ${wait.key} ${this.retries}`, z.number(), services.now);
    const until = since + timeoutMs;
    if (services.now() >= until) {
      if (ifLate !== undefined) return ifLate;
      throw waitWords.expired(wait.label, timeoutMs);
    }
    const isAboutWork = wait.kind === "approval" || wait.kind === "answer";
    const task = isAboutWork ? await getTask(services, taskOf(request)) : undefined;
    const recheckAt = recheckInMs === undefined ? undefined : services.now() + recheckInMs;
    throw new Interruption("wait", { ...shown, since, until, recheckAt, shown: task && shownWork(task) });
  }

  /** A person's reply to this very wait. */
  waitForReply(wait: WaitFor): Promise<MailOf<"reply">> {
    return this.waitFor(wait, () => this.attempt.mailbox.replyTo(wait.key));
  }

  /** Gives who approved. The key must name what is shown, so that an approval never carries over to anything else. */
  async waitForApproval({
    key,
    what,
    shows,
    timeoutMs,
  }: { key: string; what: string; shows: string } & Pick<WaitFor, "timeoutMs">): Promise<string> {
    const { mailbox, progress } = this.attempt;
    const denials = mailbox.all("reply").filter(({ denied, wait }) => denied && wait.startsWith(`approve ${key} `));
    // A `retry` after a denial asks anew.
    const round = denials.filter(({ at }) => mailbox.all("retry").some((retry) => retry.at > at)).length;
    const reply = await this.waitForReply({
      kind: "approval",
      key: `approve ${key} ${round}`,
      timeoutMs,
      ...waitWords.approval(what, shows),
    });
    progress.notice(waitWords.decided(reply, what));
    if (reply.denied) throw waitWords.denied(reply, what);
    return reply.by;
  }

  /** Lets `visit` run other profiles under the name `id`, unless an earlier attempt saw that to its end. */
  async child(
    id: string,
    visit: (child: {
      hasBegun: boolean;
      run(profile: Profile, args: Invocation["args"]): Promise<End>;
    }) => Promise<End | undefined>,
  ): Promise<End | undefined> {
    const {
      attempt: { journal },
      at,
      execute,
    } = this;
    const finished = journal.finished(at.scope, id);
    if (finished) return endSchema.optional().parse(finished.gave.end);
    if (!execute) throw new KodyError("internal", "Only a step can have children.");
    const scope = `${at.scope}${id}/`;
    const hasBegun = journal.all("began").some((entry) => entry.scope === scope);
    const end = await visit({ hasBegun, run: (profile, args) => execute({ profile, args, scope }) });
    journal.append({ type: "step", scope: at.scope, step: id, gave: { end } });
    return end;
  }

  /**
   * Does work whose effect Kody cannot look up afterwards, such as a publish. It starts a second time only when a
   * person has been told why the first gave no result, and has said `retry`. If they signal that it did happen,
   * `ifDone` is the result.
   *
   * An error of `work` with the code `step` is a failure that it is sure of. After any other the outcome counts as
   * unknown, so prepare all that is safe to repeat before this call.
   */
  async atMostOnce<T>(key: string, what: string, work: () => Promise<T>, ifDone: T): Promise<T> {
    const {
      attempt: { journal, services, request },
      at,
      retries,
    } = this;
    const doneSignal = async () =>
      (await getTask(services, taskOf(request)))?.signals.find(({ name }) => name === DONE_SIGNAL)?.id;

    for (let round = 0; ; round++) {
      const recall = (event: string) => journal.memo({ ...at, key: `${key} ${round} ${event}` });
      const note = (event: string, value?: unknown) => {
        journal.append({ type: "memo", ...at, key: `${key} ${round} ${event}`, value });
        return journal.flush();
      };
      const stop = async (error: KodyError) => {
        await note("stopped", { reason: error.message, hint: error.hint, retries, signal: await doneSignal() });
        throw error;
      };
      const finish = (result: T) => note("finished", result).then(() => result);

      const finished = recall("finished");
      if (finished) return finished.value as T;
      if (!recall("started")) {
        await this.beforeWrite();
        await note("started");
        return work().then(finish, (error) => (hasCode(error, "step") ? stop(error) : Promise.reject(error)));
      }
      const stopped = this.recall(`${key} ${round} stopped`, stopSchema);
      if (!stopped) return stop(waitWords.cutOff(what, DONE_SIGNAL));
      if (stopped.retries === retries) throw new KodyError("step", stopped.reason, { hint: stopped.hint });
      if (recall("repeated")) continue;
      if ((await doneSignal()) !== stopped.signal) return finish(ifDone);
      await note("repeated");
    }
  }
}
