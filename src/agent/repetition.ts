import type { ToolCall, ToolResult } from "../models/types.ts";

const LONGEST_CYCLE = 6;
const ROUNDS_TO_WARN = 3;
const ROUNDS_TO_STOP = 5;

/** What differs between two runs of a command that did the same: times, durations and temporary files. */
const NOISE = /\b\d[\d.]{0,20} ?(?:ms|s|seconds)\b|\b\d\d:\d\d:\d\d[\d.]*|duration_ms:? [\d.]+|\/tmp\/\S+/g;

/** Notices turns that go round in a cycle. A new call or a new result breaks the cycle, so progress never counts. */
export class Repetition {
  /** The latest turns, newest first. */
  #turns: string[] = [];
  /** At index n: how many turns in a row were the same as the turn n + 1 before them. */
  #matches: number[] = [];

  see(calls: ToolCall[], results: ToolResult[]): "fine" | "warn" | "stop" {
    const turn = [
      ...calls.map((call) => call.name + JSON.stringify(call.arguments)),
      ...results.map(({ output }) => output.replace(NOISE, "")),
    ].join("\0");
    this.#matches = this.#turns.map((earlier, index) => (earlier === turn ? (this.#matches[index] ?? 0) + 1 : 0));
    this.#turns = [turn, ...this.#turns.slice(0, LONGEST_CYCLE - 1)];

    const rounds = Math.max(...this.#matches.map((matches, index) => 1 + matches / (index + 1)));
    if (rounds >= ROUNDS_TO_STOP) return "stop";
    return rounds === ROUNDS_TO_WARN ? "warn" : "fine";
  }
}
