import { imageTokens } from "../models/images.ts";
import type { Image, Message, ToolCall, ToolResult } from "../models/types.ts";
import { estimateTokens } from "./text.ts";
import type { AgentEntry, EntryOf } from "./types.ts";

const RECENT_CALLS = 6;
const MOST_IMAGES_CARRIED = 10;
const TOKENS_PER_MESSAGE = 8;

/** The fold of a run's entries. A live run and a resumed one both get here through `apply`, so they cannot differ. */
export class Conversation {
  /** Replies so far, across restarts. */
  turns = 0;
  restarts = 0;
  turnsSinceRestart = 0;
  /** What the model sees. It only grows, until a restart replaces it. */
  messages: Message[] = [];
  /** The last reply and its results, until something more is told. */
  latest: { reply: EntryOf<"replied">; results?: ToolResult[] } | undefined;
  /** The task, what people said and the questions that they answered, as far as the model has replied to them. */
  readonly said: string[] = [];
  /** The images in what people said. */
  readonly attached: Image[] = [];
  /** Told since the last reply. */
  unanswered: EntryOf<"told">[] = [];
  recentCalls: { call: ToolCall; result: ToolResult }[] = [];
  summary = "";
  learnedWindow: EntryOf<"restarted">["window"];

  readonly #toldKeys = new Set<string>();
  #reportedTokens: number | undefined;
  #tokensSinceReport = 0;

  constructor(entries: AgentEntry[] = []) {
    for (const entry of entries) this.apply(entry);
  }

  hasTold(key: string): boolean {
    return this.#toldKeys.has(key);
  }

  /** The size of the next request: the provider's last count, which has `overhead` in it, and a guess for the rest. */
  tokens(overhead: number): number {
    return (this.#reportedTokens ?? overhead) + this.#tokensSinceReport;
  }

  /** The images that outlast a restart: the task's first ones, and the latest. */
  get carried(): Image[] {
    return this.attached.toSpliced(MOST_IMAGES_CARRIED / 2, Math.max(0, this.attached.length - MOST_IMAGES_CARRIED));
  }

  apply(entry: AgentEntry): void {
    if (entry.type === "told") this.#told(entry);
    else if (entry.type === "replied") this.#replied(entry);
    else if (entry.type === "ran") this.#ran(entry);
    else this.#restarted(entry);
  }

  #told(entry: EntryOf<"told">): void {
    this.#toldKeys.add(entry.key);
    this.unanswered.push(entry);
    this.latest = undefined;
    this.attached.push(...(entry.images ?? []));
    this.#addUser(entry.text, entry.images);
  }

  #replied(reply: EntryOf<"replied">): void {
    const { message, usage } = reply;
    this.turns++;
    this.turnsSinceRestart++;
    this.latest = { reply };
    for (const { text, aside } of this.unanswered) if (!aside) this.said.push(text);
    this.unanswered = [];
    // Providers reject a history that has an empty turn in it.
    if (message.calls.length > 0 || message.text.trim()) this.messages.push(message);

    if (usage.input > 0) {
      this.#reportedTokens = usage.input + usage.output;
      this.#tokensSinceReport = 0;
    } else {
      this.#count(message.text + JSON.stringify(message.calls));
    }
  }

  #ran({ results }: EntryOf<"ran">): void {
    if (!this.latest) return;
    this.latest.results = results;
    this.messages.push({ role: "tool", results });
    for (const [index, result] of results.entries()) {
      this.#count(result.output, result.images);
      const call = this.latest.reply.message.calls[index];
      if (!call) continue;
      this.recentCalls.push({ call, result });
      if (call.name === "ask" && !result.isError) this.said.push(`(You asked: ${call.arguments.question})`);
    }
    this.recentCalls = this.recentCalls.slice(-RECENT_CALLS);
  }

  #restarted({ text, summary, window }: EntryOf<"restarted">): void {
    this.restarts++;
    this.turnsSinceRestart = 0;
    this.latest = undefined;
    this.summary = summary ?? "";
    this.learnedWindow = window ?? this.learnedWindow;
    this.messages = [];
    this.#reportedTokens = undefined;
    this.#tokensSinceReport = 0;
    this.#addUser(text, this.carried);
  }

  #addUser(text: string, images: Image[] = []): void {
    this.messages.push({ role: "user", text, ...(images.length > 0 && { images }) });
    this.#count(text, images);
  }

  #count(text: string, images?: Image[]): void {
    this.#tokensSinceReport += estimateTokens(text) + imageTokens(images) + TOKENS_PER_MESSAGE;
  }
}
