/** Gathers bytes up to a limit. A list of chunks would let a guest spend the host's memory by sending tiny ones. */
export class Collector {
  readonly #limit: number;
  #buffer = Buffer.alloc(0);
  #length = 0;

  constructor(limit: number) {
    this.#limit = limit;
  }

  get bytes(): Buffer {
    return this.#buffer.subarray(0, this.#length);
  }

  /** Whether all of the chunk fitted. */
  add(chunk: Buffer): boolean {
    const needed = Math.min(this.#length + chunk.length, this.#limit);
    if (needed > this.#buffer.length) {
      this.#buffer = Buffer.concat([this.bytes], Math.min(Math.max(needed, 2 * this.#length), this.#limit));
    }
    const copied = chunk.copy(this.#buffer, this.#length);
    this.#length += copied;
    return copied === chunk.length;
  }
}
