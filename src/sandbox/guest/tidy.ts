import { stripVTControlCharacters } from "node:util";

/** A few equal lines may be a file's own, which the agent must be able to quote in an edit. */
const FEWEST_FOLDED = { lines: 5, characters: 200 };

/** Output as a reader wants it: each line as a terminal would leave it, and a run of equal lines as one. */
export function tidied(output: string): string {
  const lines = stripVTControlCharacters(output).split("\n").map(lastDrawing);
  const kept: string[] = [];
  for (let from = 0, to = 0; from < lines.length; from = to) {
    const line = lines[from] ?? "";
    while (lines[to] === line) to++;
    const count = to - from;
    if (count >= FEWEST_FOLDED.lines && count * (line.length + 1) >= FEWEST_FOLDED.characters)
      kept.push(line, `[That line ${count - 1} more times.]`);
    else kept.push(...lines.slice(from, to));
  }
  return kept.join("\n");
}

/** A progress bar draws itself again after a carriage return. One at the line's end is a file's CRLF, and stays. */
function lastDrawing(line: string): string {
  const drawing = line.split("\r").findLast((part) => part.trim() !== "");
  return drawing === undefined ? line : drawing + (line.endsWith("\r") ? "\r" : "");
}
