import { stripVTControlCharacters } from "node:util";

const LONGEST_LINE = 1000;
const LINES_AFTER_SIGN = 12;
/** The end of a log gets this share of the room. The rest is for failures further up. */
const TAIL_SHARE = 0.6;

const timestamp = /^\d{4}-\d\d-\d\dT[\d:.]+Z ?/;
const signOfFailure = /\b(?:\w*error|fail(?:ed|ure)?|panic(?:ked)?|exception|traceback|not ok)\b|[✗✖×●]/i;
const passingTest = /^\s*(?:[✓✔√]|ok\b|PASS|--- PASS)|\b(?:PASSED|ok)\s*(?:\[.*)?$/;

/**
 * The telling part of a job's log, in about `limit` characters: its end, up to Actions' clean-up, and the first signs
 * of failure before that. Memory stays within the limit however long the log is.
 */
export async function excerptLog(log: AsyncIterable<string>, limit: number): Promise<string> {
  const early: string[] = [];
  const tail: string[] = [];
  let [earlySize, tailSize, wanted, skipped] = [0, 0, 0, 0];
  let hasFailed = false;

  function noteGap(): void {
    if (skipped > 0) early.push(`[lines left out: ${skipped}]`);
    earlySize += skipped > 0 ? (early.at(-1)?.length ?? 0) + 1 : 0;
    skipped = 0;
  }

  function keepIfTelling(line: string): void {
    const fits = earlySize + line.length < limit * (1 - TAIL_SHARE);
    if (fits && signOfFailure.test(line) && !passingTest.test(line)) wanted = LINES_AFTER_SIGN + 1;
    if (!fits || wanted === 0) return void skipped++;
    noteGap();
    early.push(line);
    earlySize += line.length + 1;
    wanted--;
  }

  for await (const raw of linesOf(log)) {
    const line = stripVTControlCharacters(raw.replace(timestamp, "")).trimEnd();
    if (hasFailed && line === "Post job cleanup.") break;
    hasFailed ||= line.startsWith("##[error]");
    if (line === "" || line === "##[endgroup]") continue;
    tail.push(line);
    tailSize += line.length + 1;
    while (tailSize > limit * TAIL_SHARE) {
      const oldest = tail.shift() ?? "";
      tailSize -= oldest.length + 1;
      keepIfTelling(oldest);
    }
  }
  noteGap();
  return [...early, ...tail].join("\n");
}

/** Unlike `readline`, this never holds the whole of an endless line. */
async function* linesOf(chunks: AsyncIterable<string>): AsyncGenerator<string> {
  let begun = "";
  for await (const chunk of chunks) {
    const lines = (begun + chunk).split("\n").map((line) => line.slice(0, LONGEST_LINE));
    begun = lines.pop() ?? "";
    yield* lines;
  }
  yield begun;
}
