import { cleanLines } from "../../github/job-log.ts";

const LINES_AFTER_SIGN = 12;
/** The end of a log gets this share of the room. The rest is for failures further up. */
const TAIL_SHARE = 0.5;

const passingTest = /^\s*(?:[✓✔√]|ok\b|PASS|--- PASS)|\b(?:PASSED|ok)\s*(?:\[.*)?$/;
/** Weakest first: a word that any log may hold, an error's own line, and what a test runner or a compiler prints. */
const signs = [
  /\b(?:\w*error|fail(?:ed|ure)?|panic(?:ked)?|exception|traceback)\b/i,
  /^\W*(?:[\w.]*(?:Error|Exception)\b|(?:error|fatal|panic):|Traceback \()/,
  /^\s*(?:not ok\b|(?:--- )?FAIL(?:ED)?\b|[✗✖✕×●] |E {3}|##\[error\]|\d+\) \S|_{3,} \S+ _{3,})|Assertion(?:Failed)?Error|\bFAILED(?: +\[.*)?$|<<< (?:FAILURE|ERROR)|panicked at|\berror(?: TS\d+|\[E\d+\])|:\d+: error\b/,
];

/** A sign of failure with the lines after it. `from` counts the log's lines. */
interface Passage {
  from: number;
  strength: number;
  lines: string[];
  size: number;
}

/**
 * The telling part of a job's log, in about `limit` characters: its end, and the strongest signs of failure before
 * that. Memory stays within the limit however long the log is.
 */
export async function excerptLog(log: AsyncIterable<string>, limit: number): Promise<string> {
  const passages: Passage[] = [];
  const tail: string[] = [];
  let [passagesSize, tailSize, passed] = [0, 0, 0];

  function keepIfTelling(line: string): void {
    const strength = passingTest.test(line) ? 0 : signs.findLastIndex((sign) => sign.test(line)) + 1;
    let passage = passages.at(-1);
    const follows =
      passage && passage.from + passage.lines.length === passed && passage.lines.length <= LINES_AFTER_SIGN;
    if (strength > (follows ? (passage?.strength ?? 0) : 0)) {
      passage = { from: passed, strength, lines: [], size: gap(passed).length };
      passagesSize += passage.size;
      passages.push(passage);
    } else if (!follows || !passage) return;
    passage.lines.push(line);
    passage.size += line.length + 1;
    passagesSize += line.length + 1;
    // Of two that are as strong the later goes, since later errors often follow from the first.
    while (passagesSize > limit * (1 - TAIL_SHARE)) {
      const weakest = passages.reduce((least, other) => (other.strength <= least.strength ? other : least));
      const isAlone = passages.length === 1 && weakest.lines.length > 1;
      const freed = isAlone ? (weakest.lines.pop()?.length ?? 0) + 1 : weakest.size;
      if (!isAlone) passages.splice(passages.indexOf(weakest), 1);
      weakest.size -= freed;
      passagesSize -= freed;
    }
  }

  for await (const line of cleanLines(log)) {
    tail.push(line);
    tailSize += line.length + 1;
    for (; tailSize > limit * TAIL_SHARE; passed++) {
      const oldest = tail.shift() ?? "";
      tailSize -= oldest.length + 1;
      keepIfTelling(oldest);
    }
  }
  let next = 0;
  const shown = [...passages, { from: passed, lines: tail }].flatMap(({ from, lines }) => {
    const skipped = from - next;
    next = from + lines.length;
    return skipped > 0 ? [gap(skipped), ...lines] : lines;
  });
  return shown.join("\n");
}

const gap = (lines: number) => `[lines left out: ${lines}]`;
