import { hash } from "node:crypto";
import { LRUCache } from "lru-cache";
import type { Image } from "../../models/types.ts";
import type { Attempt } from "../../runner/attempt.ts";
import { scaleImage, UnusableImage } from "../../sandbox/images.ts";

/** With the limit on each, at most 120 MB of Redis. */
const MOST_IN_RUN = 200;
const CACHE_BYTES = 32 * 2 ** 20;

/** A run's images. The journal has only their ids. The bytes lie beside it in Redis, where any worker finds them. */
export class RunImages {
  private readonly cache = new LRUCache<string, Buffer>({ maxSize: CACHE_BYTES, sizeCalculation: (it) => it.length });
  /** One at a time, since each takes a sandbox and up to a few hundred megabytes. */
  private scaling: Promise<unknown> = Promise.resolve();

  constructor(private readonly attempt: Attempt) {}

  /** Scales and stores an image, before any entry can name it. Rejects with an `UnusableImage` if it is none. */
  readonly add = async (name: string, original: Buffer, signal: AbortSignal): Promise<Image> => {
    const { id: runId, services } = this.attempt;
    if ((await services.store.runs.countImages(runId)) >= MOST_IN_RUN)
      throw new UnusableImage(`is past the limit of ${MOST_IN_RUN} images in a run`);
    const scaled = this.scaling.then(() => scaleImage(services.sandboxHost, original, signal));
    this.scaling = scaled.catch(() => {});
    const { bytes, ...size } = await scaled;
    const id = hash("sha256", bytes).slice(0, 32);
    if (!(await this.attempt.saveImage(id, bytes))) throw new UnusableImage("does not fit in Redis's memory");
    this.cache.set(id, bytes);
    return { id, name, ...size };
  };

  async load(id: string): Promise<Buffer | undefined> {
    const bytes = this.cache.get(id) ?? (await this.attempt.services.store.runs.image(this.attempt.id, id));
    if (bytes) this.cache.set(id, bytes);
    return bytes;
  }
}
