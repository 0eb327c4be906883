import { KodyError } from "../errors.ts";
import type { Reply, ToolCall, ToolResult } from "../models/types.ts";
import { brokenCallAdvice, failed, lostInCrash, type Outcome, runCalls } from "./calls.ts";
import { ContextWindow } from "./context-window.ts";
import type { Conversation } from "./conversation.ts";
import { Endings } from "./endings.ts";
import { Limits } from "./limits.ts";
import { Repetition } from "./repetition.ts";
import { describeCall } from "./text.ts";
import type { AgentEnd, AgentEntry, AgentTask, EntryOf, Held } from "./types.ts";

/** How often a result that misses its schema goes back, and how many replies in a row may do nothing. */
const MAX_CORRECTIONS = 3;

const NO_CALL = "Your reply had no tool call. Go on with the tools, or call submit if you are done.";
const CUT_OFF = "Your reply was cut off at the output limit. Go on in smaller steps.";
const REPEATING =
  "You are repeating the same calls with the same results. Try another way, or call submit and say what blocks you. If you keep repeating them, the run stops.";

interface Saying {
  key: string;
  text: string;
}

/**
 * Tells the model whatever in `say` it has not been told, and works until it submits, asks or must stop.
 * Each step is chosen by looking at the conversation, so the loop can start from any point in one.
 */
export async function runAgent(conversation: Conversation, say: Saying[], task: AgentTask): Promise<AgentEnd> {
  return new Loop(conversation, say, task).run();
}

class Loop {
  readonly #conversation: Conversation;
  readonly #say: Saying[];
  readonly #task: AgentTask;
  readonly #endings: Endings;
  readonly #limits: Limits;
  readonly #context: ContextWindow;
  readonly #toolNames: string[];
  #repetition = new Repetition();
  #badResults = 0;
  #idleReplies = 0;

  constructor(conversation: Conversation, say: Saying[], task: AgentTask) {
    this.#conversation = conversation;
    this.#say = say;
    this.#task = task;
    this.#endings = new Endings(task);
    this.#limits = new Limits(task, conversation.turns);
    const specs = [...task.tools.map(({ spec }) => spec), ...this.#endings.specs];
    this.#toolNames = specs.map(({ name }) => name);
    this.#context = new ContextWindow(conversation, task, specs, this.#limits.signal);
  }

  async run(): Promise<AgentEnd> {
    try {
      await this.#answerLostCalls();
      for (;;) {
        const end = this.#prepareTurn() ?? (await this.#takeTurn().catch((error) => this.#unlessStopped(error)));
        if (end) return end;
      }
    } finally {
      this.#limits.release();
    }
  }

  /** A cancellation or the deadline is dealt with at the top of the next turn. */
  #unlessStopped(error: unknown): undefined {
    if (!this.#limits.signal.aborted) throw error;
  }

  async #answerLostCalls(): Promise<void> {
    const { latest } = this.#conversation;
    if (!latest || latest.results || latest.reply.message.calls.length === 0) return;
    const lost = latest.reply.message.calls.filter((call) => !this.#endings.includes(call));
    if (this.#task.mayRerun?.(lost)) {
      await this.#runCalls(latest.reply).catch((error) => this.#unlessStopped(error));
      return;
    }
    this.#answer(latest.reply, {
      results: new Map(lost.map((call) => [call, lostInCrash(call)])),
      touchedFiles: false,
    });
  }

  /** Tells the model what it should know before its next turn, or finds that there will be none. */
  #prepareTurn(): AgentEnd | undefined {
    const conversation = this.#conversation;
    this.#task.signal.throwIfAborted();
    if (this.#task.host.shouldPause()) return { kind: "paused" };

    for (const { key, text } of this.#news()) {
      if (!conversation.hasTold(key)) this.#record({ type: "told", key, text });
      this.#repetition = new Repetition();
    }
    const end = this.#endGiven() ?? this.#limits.reached(conversation.turns);
    if (end) return end;

    const reply = conversation.latest?.reply;
    if (reply?.message.calls.length === 0) this.#remark(`nudge:${conversation.turns}`, this.#nudgeFor(reply));
    for (const { key, text } of this.#limits.warnings(conversation.turns)) this.#remark(key, text);
    return undefined;
  }

  #news(): Saying[] {
    return [...this.#say, ...this.#task.host.messages()].filter(({ key }) => !this.#conversation.hasTold(key));
  }

  #endGiven(): AgentEnd | undefined {
    const { latest } = this.#conversation;
    if (!latest) return undefined;
    const { calls } = latest.reply.message;
    if (calls.length === 0) return this.#judgeText(latest.reply)?.end;
    const accepted = calls.find((call, at) => this.#endings.includes(call) && !latest.results?.[at]?.isError);
    return accepted && this.#endings.judgeCall(accepted).end;
  }

  /** A whole object inside a reply that was cut off is only a part of what the model meant. */
  #judgeText({ message, finish = "stop" }: EntryOf<"replied">) {
    return finish === "stop" ? this.#endings.judgeText(message.text) : undefined;
  }

  #nudgeFor(reply: EntryOf<"replied">): string {
    const problems = this.#judgeText(reply)?.problems;
    if (problems) return correction("submit", problems);
    return reply.finish === "length" ? CUT_OFF : NO_CALL;
  }

  async #takeTurn(): Promise<AgentEnd | undefined> {
    await this.#showImages();
    if (this.#context.isNearlyFull()) return this.#restart(await this.#context.compact());
    this.#task.host.activity("Waiting for the model");
    const completion = await this.#task.models.complete(this.#context.request(), this.#limits.signal);
    if (completion.kind === "cooling" || completion.kind === "limit") return completion;
    if (completion.kind === "reply") return this.#actOn(completion);
    const { kind, detail } = completion;
    return this.#restart(
      await (kind === "overflow" ? this.#context.afterOverflow(detail) : this.#context.afterRejection(detail)),
    );
  }

  /** Whatever the model has been told since its last turn is followed by the images that it links to. */
  async #showImages(): Promise<void> {
    const conversation = this.#conversation;
    for (const told of conversation.unanswered.filter(({ aside, images }) => !aside && !images)) {
      const key = `images:${told.key}`;
      if (conversation.hasTold(key)) continue;
      const shown = await this.#task.host.imagesIn?.(told.text, conversation.attached, this.#limits.signal);
      if (shown) this.#record({ type: "told", key, ...shown });
    }
  }

  #restart(restart: EntryOf<"restarted"> | Held): AgentEnd | undefined {
    if ("kind" in restart) return restart;
    this.#record(restart);
    return undefined;
  }

  async #actOn(completion: Reply): Promise<AgentEnd | undefined> {
    const { model, usage, finish } = completion;
    const calls = markUnfinished(completion);
    const reply = { type: "replied", model, message: { ...completion.message, calls }, usage, finish } as const;
    this.#task.host.charge(usage, model);
    this.#record(reply);

    const results = calls.length > 0 ? await this.#runCalls(reply) : [];
    if (finish === "refusal") throw noResult(reply, "The model refused to go on.");
    if (calls.length === 0) {
      const verdict = this.#judgeText(reply);
      this.#idleReplies = verdict ? 0 : this.#idleReplies + 1;
      if (verdict?.problems) this.#countBadResult(reply, verdict.problems);
      if (this.#idleReplies > MAX_CORRECTIONS)
        throw noResult(reply, "The model neither used a tool nor gave a result.");
      return undefined;
    }

    this.#idleReplies = 0;
    const submit = calls.find(({ name, broken }) => name === "submit" && !broken);
    const problems = submit && this.#endings.judgeCall(submit).problems;
    if (!problems) return this.#endGiven() ? undefined : this.#watchForLoop(calls, results);
    this.#countBadResult(reply, problems);
    return undefined;
  }

  async #runCalls(reply: EntryOf<"replied">): Promise<ToolResult[]> {
    const work = reply.message.calls.filter((call) => !this.#endings.includes(call));
    const outcome = await runCalls(work, {
      task: this.#task,
      toolNames: this.#toolNames,
      signal: this.#limits.signal,
      maxOutput: this.#context.maxOutput(),
    });
    const results = this.#answer(reply, outcome);
    if (outcome.failure) throw outcome.failure;
    return results;
  }

  /** Records the turn's results. `submit` and `ask` are answered last, since they depend on how the rest went. */
  #answer({ message }: EntryOf<"replied">, outcome: Outcome): ToolResult[] {
    const othersFailed = [...outcome.results.values()].some(({ isError }) => isError);
    const endings = message.calls.length - outcome.results.size;
    const results = message.calls.map((call) => {
      const result = outcome.results.get(call);
      if (result) return result;
      if (call.broken) return failed(call, brokenCallAdvice(call.broken));
      const { problems } = this.#endings.judgeCall(call);
      if (problems) return failed(call, correction(call.name, problems));
      if (endings > 1) return failed(call, "Not accepted: end your turn with one such call, not several.");
      if (othersFailed) return failed(call, "Not accepted: another call of this turn failed. Look at that first.");
      if (this.#news().length > 0) return failed(call, "Not accepted: a new message follows. Deal with it first.");
      return { id: call.id, output: call.name === "ask" ? "Asked. The answer follows." : "Received.", isError: false };
    });
    this.#record({ type: "ran", results }, outcome.touchedFiles);
    return results;
  }

  #countBadResult(reply: EntryOf<"replied">, problems: string[]): void {
    if (++this.#badResults <= MAX_CORRECTIONS) return;
    throw noResult(reply, `The model's result still misses its schema: ${problems.join("; ")}.`);
  }

  #watchForLoop(calls: ToolCall[], results: ToolResult[]): AgentEnd | undefined {
    const verdict = this.#repetition.see(calls, results);
    if (verdict === "warn") this.#remark(`repeating:${this.#conversation.turns}`, REPEATING);
    if (verdict !== "stop" || this.#news().length > 0) return undefined;
    const repeated = calls.slice(0, 3).map(describeCall).join(", ");
    return { kind: "limit", limit: "loop", what: `the limit on repeating the same calls (${repeated})` };
  }

  /** Says something of the loop's own, once for as long as the model can see it. */
  #remark(name: string, text: string): void {
    const conversation = this.#conversation;
    const key = `aside:${conversation.restarts}:${name}`;
    if (conversation.hasTold(key) || conversation.unanswered.some((told) => told.text === text)) return;
    this.#record({ type: "told", key, text, aside: true });
  }

  #record(entry: AgentEntry, touchedFiles = false): void {
    this.#conversation.apply(entry);
    this.#task.host.record(entry, { touchedFiles });
  }
}

/** Arguments that were cut off can still parse, and a cut-off write must never happen. */
function markUnfinished({ message: { calls }, finish }: Reply): ToolCall[] {
  if (finish === "refusal") return calls.map((call) => ({ ...call, broken: "the reply ended in a refusal." }));
  const last = calls.at(-1);
  if (finish === "stop" || !last) return calls;
  return calls.with(-1, { ...last, broken: "the reply was cut off at the output limit." });
}

function correction(tool: string, problems: string[]): string {
  return `Not accepted:\n${problems.map((problem) => `- ${problem}`).join("\n")}\nCorrect this and call ${tool}.`;
}

function noResult({ model, message, finish }: EntryOf<"replied">, what: string): KodyError {
  const tail = [...message.text.trim().slice(-600)].slice(-300).join("");
  const ending = tail ? `and ended: ${tail}` : "and had no text.";
  return new KodyError("agent", `${what} The last reply of ${model} had the finish reason "${finish}" ${ending}`, {
    hint: "Reword the request, or try another model with `--model`.",
  });
}
