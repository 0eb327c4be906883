import { createHash } from "node:crypto";
import { mkdir, readFile, rename, stat, utimes, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { z } from "zod";
import { ignoring, toolchainsFolder, uniqueName } from "../../git/folders.ts";
import type { SandboxHost } from "../../sandbox/types.ts";
import { withBuildLock } from "../build-lock.ts";
import { parseOrNothing } from "../files.ts";
import type { Entry } from "./types.ts";

/** Raised when the layout changes, so that older entries are never read. A recipe's text is part of its key. */
const STORE_FORMAT = 1;
/** A failure is repeated for this long without another try, so that each run does not wait for the same one. */
const FAILURE_KEPT_MS = 5 * 60_000;

const MANIFEST = "manifest.json";
const manifestSchema = z.object({ notes: z.array(z.string()), kilobytes: z.number() });
const answerSchema = z.array(z.string());

/** What an entry is made from. Entries with equal recipes are the same entry, for every repository. */
export interface Recipe {
  name: string;
  key: unknown;
  /** Fills the draft, which it must show to its sandbox at the entry's final prefix: conda's cannot be moved. */
  build(draft: Entry): Promise<string[]>;
}

/** The toolchains, packages and prepared databases of one data folder. */
export class Store {
  readonly #dataDir: string;
  readonly #host: SandboxHost;
  readonly #signal: AbortSignal;
  readonly #working = new Map<string, Promise<unknown>>();

  constructor(dataDir: string, host: SandboxHost, signal: AbortSignal) {
    this.#dataDir = dataDir;
    this.#host = host;
    this.#signal = signal;
  }

  /** Also marks it as used. */
  async find(recipe: Recipe): Promise<Entry | undefined> {
    const entry = this.#entryOf(recipe);
    await touch(entry);
    const manifest = await readManifest(folderOf(entry));
    return manifest && { ...entry, notes: manifest.notes };
  }

  /** Builds it if need be. One rename makes it visible, so nobody sees half of one. */
  async get(recipe: Recipe, onBuild?: () => void): Promise<Entry> {
    const ready = await this.find(recipe);
    if (ready) return ready;
    onBuild?.();
    const entry = this.#entryOf(recipe);
    const folder = folderOf(entry);
    return this.#once(entry.id, async () => {
      await mkdir(toolchainsFolder(this.#dataDir), { recursive: true });
      return withBuildLock(`${folder}.lock`, this.#signal, async () => {
        const finished = await this.find(recipe);
        if (finished) return finished;
        const draft = `${folder}.${uniqueName()}.draft`;
        try {
          const files = join(draft, FILES);
          await this.#host.makeDirectory(dirname(files));
          const notes = await recipe.build({ ...entry, files });
          const kilobytes = Number.parseInt((await execa("du", ["-sk", "--", draft])).stdout, 10);
          await writeFile(join(draft, MANIFEST), JSON.stringify({ notes, kilobytes }), { flush: true });
          // What is there without a manifest is damaged.
          if (!(await readManifest(folder))) await this.#host.remove(folder);
          await rename(draft, folder).catch(ignoring("ENOTEMPTY", "EEXIST"));
          return { ...entry, notes };
        } finally {
          await this.#host.remove(draft);
        }
      });
    });
  }

  /** An answer that is slow to get, such as a channel's versions. An old one serves when no new one can be had. */
  async remember(key: unknown, maxAgeMs: number, ask: () => Promise<string[]>): Promise<string[]> {
    const folder = join(this.#dataDir, "toolchain-versions");
    const path = join(folder, `${digest(key)}.json`);
    const known = await Promise.all([stat(path), readFile(path, "utf8")])
      .then(([{ mtimeMs }, text]) => ({ age: Date.now() - mtimeMs, lines: answerSchema.parse(JSON.parse(text)) }))
      .catch(() => undefined);
    if (known && known.age < maxAgeMs) return known.lines;
    const asking = this.#once(path, async () => {
      const lines = await ask();
      await mkdir(folder, { recursive: true });
      await writeFile(path, JSON.stringify(lines));
      return lines;
    });
    return known ? asking.catch(() => known.lines) : asking;
  }

  async idle(): Promise<void> {
    await Promise.allSettled(this.#working.values());
  }

  #once<Result>(key: string, work: () => Promise<Result>): Promise<Result> {
    const earlier = this.#working.get(key) as Promise<Result> | undefined;
    if (earlier) return earlier;
    const forget = () => this.#working.delete(key);
    const pending = work();
    this.#working.set(key, pending);
    pending.then(forget, () => setTimeout(forget, FAILURE_KEPT_MS).unref());
    return pending;
  }

  #entryOf({ name, key }: Recipe): Entry {
    // To the housekeeping, a name with a dot is a draft or a lock.
    const id = `${name.replace(/\W/g, "-")}-${digest(key)}`;
    return {
      id,
      files: join(toolchainsFolder(this.#dataDir), id, FILES),
      prefix: `/kody/tools/${id}/files`,
      notes: [],
    };
  }
}

const FILES = "entry/files";

const folderOf = (entry: Entry) => join(entry.files, "../..");

export async function readManifest(folder: string) {
  const text = await readFile(join(folder, MANIFEST), "utf8").catch(ignoring("ENOENT", "ENOTDIR"));
  return manifestSchema.safeParse(parseOrNothing(JSON.parse, text ?? "")).data;
}

/** Keeps the quota from taking it. */
export async function touch(entry: Entry): Promise<void> {
  await utimes(folderOf(entry), new Date(), new Date()).catch(ignoring("ENOENT"));
}

export function digest(value: unknown): string {
  return createHash("sha256")
    .update(JSON.stringify([STORE_FORMAT, process.arch, value]))
    .digest("hex")
    .slice(0, 16);
}
