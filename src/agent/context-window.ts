import { unlessAborted } from "../deadline.ts";
import { KodyError } from "../errors.ts";
import { imagesOf, imageTokens } from "../models/images.ts";
import type { ModelRequest, ToolSpec } from "../models/types.ts";
import type { Conversation } from "./conversation.ts";
import { askForSummary, digest, showCall, showResult, summaryInPlace, summaryOfTranscript } from "./summary.ts";
import { BYTES_PER_TOKEN, clip, estimateTokens, oneLine } from "./text.ts";
import type { AgentTask, EntryOf, Held } from "./types.ts";

// Shares of the window. One turn's output on top of a full history still leaves room to ask for a summary.
const FULL = 0.7;
const TURN_OUTPUT = 0.15;

// In tokens.
const ASSUMED_WINDOW = 128_000;
const MIN_LIKELY_WINDOW = 8000;
const MIN_CARRIED = 600;
const MAX_CARRIED = 16_000;
const MIN_SAVING = 100;

/** With one more turn's on top, they stay within the 32 MB that a request to Claude may have. */
const MOST_IMAGES = 28;

type Restart = EntryOf<"restarted">;

interface Fit {
  window: number;
  /** Whether the provider will take the history once more. */
  historyFits: boolean;
}

/**
 * Keeps a conversation within the model's window. Trimming old turns would void the provider's cache and its
 * signed reasoning, so the history is left alone until it is nearly full, and then replaced whole.
 */
export class ContextWindow {
  readonly #conversation: Conversation;
  readonly #task: AgentTask;
  readonly #tools: ToolSpec[];
  readonly #signal: AbortSignal;
  readonly #overhead: number;
  #rejectedAtTurn = Number.NEGATIVE_INFINITY;

  constructor(conversation: Conversation, task: AgentTask, tools: ToolSpec[], signal: AbortSignal) {
    this.#conversation = conversation;
    this.#task = task;
    this.#tools = tools;
    this.#signal = signal;
    this.#overhead = estimateTokens(task.system + JSON.stringify(tools));
  }

  request(): ModelRequest {
    const { system, host } = this.#task;
    return { system, tools: this.#tools, messages: this.#conversation.messages, loadImage: host.loadImage };
  }

  /** In bytes, for all the results of one turn. */
  maxOutput(): number {
    return Math.floor((this.#window() ?? ASSUMED_WINDOW) * TURN_OUTPUT * BYTES_PER_TOKEN);
  }

  isNearlyFull(): boolean {
    if (this.#conversation.messages.flatMap(imagesOf).length > MOST_IMAGES) return true;
    const window = this.#window();
    if (window === undefined || this.#conversation.turnsSinceRestart === 0 || this.#used() < window * FULL) {
      return false;
    }
    // Where the task itself fills most of the window, a restart would free too little to be worth its cost.
    return this.#used() - this.#kept() > Math.max(window * TURN_OUTPUT, 2 * MIN_CARRIED);
  }

  async compact(): Promise<Restart | Held> {
    const window = this.#window() ?? ASSUMED_WINDOW;
    // After a switch to a smaller model, the history may be past the window already.
    return this.#restart("The context was nearly full.", { window, historyFits: this.#used() < window * 0.95 });
  }

  async afterOverflow(detail: string): Promise<Restart | Held> {
    const { turns, turnsSinceRestart, learnedWindow } = this.#conversation;
    const used = this.#used();
    const window = Math.min(this.#window() ?? used, Math.floor(used * 0.9));
    const restart = await this.#restart("The context overflowed.", { window, historyFits: false });
    if ("kind" in restart) return restart;
    const saving = used - this.#overhead - estimateTokens(restart.text) - imageTokens(this.#conversation.carried);
    if (turns === 0 || (turnsSinceRestart === 0 && saving < MIN_SAVING)) {
      const message = `The task does not fit the model's context window, and nothing more can be left out: ${oneLine(detail, 300)}`;
      throw new KodyError("model", message, { hint: "Choose a model with a larger window, or shorten the task." });
    }
    // A window so small that the model can hardly work in it is believed only at the second overflow.
    const tokens = learnedWindow ? window : Math.max(window, MIN_LIKELY_WINDOW);
    return { ...restart, window: { tokens, listed: this.#task.models.contextWindow() } };
  }

  async afterRejection(detail: string): Promise<Restart | Held> {
    const { turns } = this.#conversation;
    // Only a second reply shows that the provider took a history with one of its own turns in it.
    if (turns === 0 || turns < this.#rejectedAtTurn + 2) {
      throw new KodyError("model", `The provider rejects even a fresh conversation: ${oneLine(detail, 300)}`, {
        hint: "Try another model with `--model`.",
      });
    }
    this.#rejectedAtTurn = turns;
    const window = this.#window() ?? ASSUMED_WINDOW;
    return this.#restart("The provider rejected the history.", { window, historyFits: false });
  }

  #window(): number | undefined {
    const listed = this.#task.models.contextWindow();
    const learned = this.#conversation.learnedWindow;
    return learned && learned.listed === listed ? Math.min(learned.tokens, listed ?? learned.tokens) : listed;
  }

  #used(): number {
    return this.#conversation.tokens(this.#overhead);
  }

  /** The tokens that no restart can free. */
  #kept(): number {
    const { said, unanswered, carried } = this.#conversation;
    const texts = [...said, ...unanswered.map(({ text }) => text)];
    return this.#overhead + estimateTokens(texts.join("\n\n")) + imageTokens(carried);
  }

  async #restart(reason: string, { window, historyFits }: Fit): Promise<Restart | Held> {
    const conversation = this.#conversation;
    const carried = Math.min(Math.max((window * FULL - this.#kept()) * 0.4, MIN_CARRIED), MAX_CARRIED);
    const room = carried * BYTES_PER_TOKEN;

    const maxWords = Math.min(Math.round(carried / 6), 800);
    const [written, diff] = await Promise.all([
      conversation.turnsSinceRestart > 0 ? this.#askForNotes(maxWords, { window, historyFits }) : undefined,
      // The files are still there to look at, so a diff that cannot be made is no reason to stop.
      unlessAborted(this.#task.host.diff(), this.#signal).catch(() => ""),
    ]);
    this.#signal.throwIfAborted();
    // The run has to wait or stop anyway, and the model that goes on with it can still write the notes.
    if (typeof written === "object") return written;

    const summary = clip(written ?? digest(conversation), room * 0.4);
    const text = [
      ...conversation.said,
      "---\nYou are part of the way through this task. Your context was reset, and the files are as you left them. Carry on.",
      section("Your notes", summary),
      section("The changes so far", clip(diff, room * 0.3)),
      section("Your latest calls", this.#latestCalls(room * 0.3)),
      section("New since your last turn", conversation.unanswered.map((told) => told.text).join("\n\n")),
    ];
    return { type: "restarted", reason, summary, text: text.filter(Boolean).join("\n\n") };
  }

  /** A digest keeps nothing of what the model learned, so both ways of asking come first. */
  async #askForNotes(maxWords: number, { window, historyFits }: Fit): Promise<string | Held | undefined> {
    const ask = (request: ModelRequest) => askForSummary(request, this.#task, this.#signal);
    this.#task.host.activity("Summarising the work so far");
    // If no model can answer, as when the credit runs out, the run stops here, and a retry still has the history.
    const inPlace = historyFits ? await ask(summaryInPlace(this.request(), maxWords)) : undefined;
    if (inPlace) return inPlace;
    const transcript = summaryOfTranscript(this.#conversation.messages, (window / 2) * BYTES_PER_TOKEN, maxWords);
    // The history's own text may be what is refused, and then every retry would stop at it.
    return ask(transcript).catch(() => undefined);
  }

  /** The newest call gets half of the room, the one before it half of the rest, and so on. */
  #latestCalls(maxBytes: number): string {
    const shown: string[] = [];
    let room = maxBytes;
    for (const { call, result } of this.#conversation.recentCalls.toReversed()) {
      if (room < 300) break;
      const pair = `${showCall(call, Math.max(room / 6, 120))}\n${showResult(result, room / 3)}`;
      shown.unshift(pair);
      room -= Buffer.byteLength(pair);
    }
    return shown.join("\n\n");
  }
}

function section(title: string, body: string): string {
  return body && `## ${title}\n${body}`;
}
