import { appendFileSync, mkdtempSync } from "node:fs";
import { StringDecoder } from "node:string_decoder";
import { TAIL_LENGTH } from "../protocol.ts";
import { tidied } from "./tidy.ts";

const TAIL_EVERY_MS = 300;
const MAX_KEPT_BYTES = 64 * 1024 * 1024;
const MAX_LINE_LENGTH = 2000;
/** Progress bars can be most of an output, so this many times the limit is kept until it has been tidied. */
const TIDIED_FROM = 30;
/** When tidying takes less than this, the line that names the file would cost more. */
const WORTH_A_FILE = 200;
/** Many tools write colours under `CI`, and those would take half of the room. `NO_COLOR` would fail tests of colours. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: a colour code starts with the escape character
const COLOURS = /\x1b\[[\d;]*m/g;

/** A command's output, of which only the head and the tail stay in memory. All of a long one goes to a file. */
export class Transcript {
  readonly #limit: number;
  /** How much of each end is kept. */
  readonly #room: number;
  readonly #tidy: boolean;
  readonly #decoder = new StringDecoder();
  #head = "";
  #tail = "";
  #length = 0;
  /** What the file still lacks. */
  readonly #unsaved: Buffer[] = [];
  #savedBytes = 0;
  #path: string | undefined;
  #isComplete = true;

  constructor(limit: number, tidy = false) {
    this.#limit = limit;
    this.#room = tidy ? limit * TIDIED_FROM : limit;
    this.#tidy = tidy;
  }

  add(chunk: Buffer): void {
    const text = this.#decoder.write(chunk).replace(COLOURS, "");
    if (text === "") return;
    this.#addText(text);
    if (this.#length <= this.#limit) this.#unsaved.push(Buffer.from(text));
    else this.#save(Buffer.from(text));
  }

  /** Passes on the output's end whenever it has grown, and no faster than a person reads. Gives the function that stops. */
  watch(send: (tail: string) => void): () => void {
    let sentLength = 0;
    const timer = setInterval(() => {
      if (sentLength === this.#length) return;
      sentLength = this.#length;
      // Half of a secret would not be recognised, so the first line is whole and an unfinished word waits.
      const kept = this.#tail.slice(-TAIL_LENGTH);
      const tail = kept.length < this.#length ? kept.replace(/^[^\r\n]*[\r\n]?/, "") : kept;
      const lastWord = tail.split(/\s/).at(-1) ?? "";
      send(/\w/.test(lastWord) ? tail.slice(0, -lastWord.length) : tail);
    }, TAIL_EVERY_MS);
    return () => clearInterval(timer);
  }

  finish(): string {
    this.#addText(this.#decoder.end());
    const shape = this.#tidy ? tidied : (text: string) => text;
    const start = shape(this.#head);
    const isWhole = this.#length <= this.#room;
    if (isWhole && start.length <= this.#limit) {
      return this.#length - start.length < WORTH_A_FILE ? start : `${start}\n[Tidied.${this.#where()}]`;
    }
    // Errors and totals come last, so the tail gets the larger part. Both cuts prefer the end of a line.
    const headLength = Math.floor(this.#limit / 3);
    const head = start.slice(0, headLength).replace(/\n[^\n]{0,200}$|[\ud800-\udbff]$/, "");
    const tail = (isWhole ? start : shape(this.#tail))
      .slice(headLength - this.#limit)
      .replace(/^[^\n]{0,200}\n(?!$)|^[\udc00-\udfff]/, "");
    return `${head}\n[${this.#length - head.length - tail.length} characters left out.${this.#where()}]\n${tail}`;
  }

  #where(): string {
    if (this.#unsaved.length > 0) this.#save(Buffer.alloc(0));
    const kept = this.#isComplete ? "The full output is" : `Its first ${this.#savedBytes} bytes are`;
    return this.#savedBytes > 0 ? ` ${kept} in ${this.#path}` : "";
  }

  #addText(text: string): void {
    this.#length += text.length;
    this.#head += text.slice(0, this.#room - this.#head.length);
    this.#tail += text;
    if (this.#tail.length > 2 * this.#room) this.#tail = this.#tail.slice(-this.#room);
  }

  #save(chunk: Buffer): void {
    const bytes = this.#unsaved.length > 0 ? Buffer.concat([...this.#unsaved.splice(0), chunk]) : chunk;
    if (this.#savedBytes + bytes.length > MAX_KEPT_BYTES) this.#isComplete = false;
    if (!this.#isComplete) return;
    try {
      this.#path ??= `${mkdtempSync("/tmp/output-")}/full.txt`;
      appendFileSync(this.#path, bytes);
      this.#savedBytes += bytes.length;
    } catch {
      // The disk is full, or the command emptied /tmp. The head and the tail are still worth having.
      this.#isComplete = false;
    }
  }
}

/** Lines as `read` shows them, the first having the number `from`. */
export function numberLines(lines: string[], from: number): string[] {
  return lines.map((line, index) => {
    const cut = line.length - MAX_LINE_LENGTH;
    const shown =
      cut > 0 ? `${line.slice(0, MAX_LINE_LENGTH).replace(/[\ud800-\udbff]$/, "")}[${cut} more characters]` : line;
    return `${from + index}\t${shown}`;
  });
}
