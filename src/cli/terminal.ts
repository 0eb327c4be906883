import { stripVTControlCharacters, styleText } from "node:util";
import type { Environment } from "../config/environment.ts";

type Style = "bold" | "dim" | "green" | "red" | "yellow" | "cyan";

const WIDEST = 100;

export type Terminal = ReturnType<typeof openTerminal>;

/** Standard output, for commands that people read. */
export function openTerminal(environment: Environment) {
  const { isTTY, columns } = process.stdout;
  const hasColor = isTTY && !environment.NO_COLOR && environment.TERM !== "dumb";
  const width = Math.min(columns || WIDEST, WIDEST);
  return {
    isInteractive: Boolean(isTTY && process.stdin.isTTY),
    width,
    paint: (style: Style, text: string) => (hasColor ? styleText(style, text) : text),
    print: (text = "") => void process.stdout.write(`${text}\n`),
    /** Breaks lines between words. `first` opens the first line, and blanks of its width open the others. */
    wrap(text: string, first = "", margin = 0): string {
      const indent = " ".repeat(visibleLength(first));
      const room = width - margin - indent.length;
      const lines = text.split("\n").flatMap((line) => breakLine(line, room));
      return lines.map((line, index) => (index === 0 ? first : indent) + line).join("\n");
    },
  };
}

/** Text from a model or a repository must not be able to steer the terminal. */
export function plain(text: string): string {
  return stripVTControlCharacters(text).replace(/[^\P{Cc}\n\t]/gu, "");
}

const visibleLength = (text: string) => stripVTControlCharacters(text).length;

function breakLine(line: string, room: number): string[] {
  const [first = "", ...words] = line.split(" ");
  const lines: string[] = [];
  let current = first;
  for (const word of words) {
    if (visibleLength(current) + 1 + visibleLength(word) <= room) current += ` ${word}`;
    else {
      lines.push(current);
      current = word;
    }
  }
  return [...lines, current];
}
