import type { Nodes } from "mdast";
import { fromMarkdown } from "mdast-util-from-markdown";
import { describeCall } from "../../agent/text.ts";
import { duration } from "../../figures.ts";
import type { JournalEntry } from "../../runner/journal.ts";
import type { RunRecord } from "../../store/run-record.ts";
import type { GateResult } from "../../workspace/types.ts";
import { plain, type Terminal } from "../terminal.ts";

const FAILURE_LINES = 12;
const DIFF_LINES = 300;
const GUTTER = "  │ ";

type Gate = Omit<GateResult, "timedOut">;

export type Screen = ReturnType<typeof createScreen>;

/** How the demo looks. */
export function createScreen(terminal: Terminal) {
  const { paint, print, wrap } = terminal;
  const line = (text: string, first = "  ") => print(wrap(text, first));
  const mark = (passed: boolean) => (passed ? paint("green", "✓") : paint("red", "✗"));

  function markdown(node: Nodes): string {
    const inner = (between = "") =>
      "children" in node ? node.children.map(markdown).filter(Boolean).join(between) : "";
    switch (node.type) {
      case "root":
      case "blockquote":
        return inner("\n\n");
      case "list":
        return inner("\n");
      case "listItem": {
        const [, box, text = ""] = /^(?:\[([x ])\] )?(.*)$/s.exec(inner("\n")) ?? [];
        return wrap(text, `${box === "x" ? mark(true) : box ? "○" : "•"} `, GUTTER.length);
      }
      case "heading":
      case "strong":
        return paint("bold", inner());
      case "inlineCode":
        return paint("cyan", plain(node.value));
      case "text":
      case "code":
        return plain(node.value);
      case "break":
        return "\n";
      default:
        return inner();
    }
  }

  return {
    line,
    gap: () => print(),
    done: (text: string, passed = true) => line(text, `  ${mark(passed)} `),

    /** Never wrapped, so that it can be copied. */
    toCopy: (text: string) => print(`\n    ${paint("cyan", plain(text))}`),

    heading(text: string): void {
      print(`\n${paint("bold", text)} ${paint("dim", "─".repeat(Math.max(3, terminal.width - text.length - 1)))}\n`);
    },

    post(head: string, body: string): void {
      print(`  ${paint("dim", "╭")} ${paint("bold", plain(head))}`);
      const text = wrap(markdown(fromMarkdown(body)), "", GUTTER.length);
      for (const each of text.split("\n")) print(paint("dim", GUTTER) + each);
      print(`  ${paint("dim", "╰")}`);
    },

    /** One line for each thing that the run has finished, as its journal tells it. */
    entry(entry: JournalEntry, run: RunRecord): void {
      const clock = paint("dim", `  ${duration(entry.at - run.createdAt).padStart(7)}  `);
      const label =
        entry.type === "step" && run.progress.steps.find(({ id }) => id === entry.scope + entry.step)?.label;
      if (label) line(`${paint("bold", label)}: done`, `${clock}• `);
      if (entry.type !== "agent" || entry.entry.type !== "replied") return;
      const { text, calls } = entry.entry.message;
      if (text.trim()) line(plain(text.trim()), `${clock}  `);
      for (const call of calls) {
        line(
          paint("cyan", call.name === "submit" ? call.name : plain(describeCall(call))),
          `${clock}  ${paint("dim", "→")} `,
        );
      }
    },

    diff(patch: string): void {
      const lines = plain(patch)
        .trimEnd()
        .split("\n")
        .filter((text) => !text.startsWith("index "));
      for (const text of lines.slice(0, DIFF_LINES)) {
        const style = /^(diff|\+\+\+|---) /.test(text)
          ? "bold"
          : ({ "+": "green", "-": "red", "@": "cyan" } as const)[text[0] ?? ""];
        print(`  ${style ? paint(style, text) : text}`);
      }
      if (lines.length > DIFF_LINES) line(paint("dim", `… and ${lines.length - DIFF_LINES} more lines`));
    },

    gates(when: string, gates: Gate[]): void {
      line(paint("bold", when));
      if (gates.length === 0) line("No gates found, so nothing was checked.", "    ");
      for (const { name, command, passed, ms, output } of gates) {
        const result = paint(passed ? "green" : "red", passed ? "passed" : "failed");
        line(`${name} ${result} in ${duration(ms)}  ${paint("dim", plain(command))}`, `    ${mark(passed)} `);
        for (const text of excerpt(plain(output), passed))
          print(`        ${paint("dim", text.slice(0, terminal.width - 8))}`);
      }
    },
  };
}

/** Each test's verdict if Node's test runner gave them, and otherwise the end of a failure. */
function excerpt(output: string, passed: boolean): string[] {
  const lines = output.trimEnd().split("\n");
  const verdicts = [...new Set(lines.filter((text) => /^[✔✖] .* \([\d.]+ms\)$/.test(text)))];
  if (verdicts.length > 0 && verdicts.length <= FAILURE_LINES)
    return verdicts.map((it) => it.replace(/ \([\d.]+ms\)$/, ""));
  return passed ? [] : lines.slice(-FAILURE_LINES);
}
