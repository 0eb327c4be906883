import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { deflateSync, inflateSync } from "node:zlib";
import { type Signed, splitSignature, withSignature } from "./signatures.ts";

export const noSha = "0".repeat(40);
export const treeMode = "40000";

export interface Signature {
  name: string;
  email: string;
  ms: number;
}

export interface Commit {
  sha: string;
  tree: string;
  parents: string[];
  author: Signature;
  committer: Signature;
  message: string;
  /** Present if it is signed, whether or not the signature holds. */
  signed?: Signed | undefined;
}

export interface Tag {
  object: string;
  type: string;
  tag: string;
  tagger: Signature;
  message: string;
}

export interface Entry {
  mode: string;
  sha: string;
}

const formatSignature = ({ name, email, ms }: Signature) => `${name} <${email}> ${Math.floor(ms / 1000)} +0000`;

function parseSignature(line = ""): Signature {
  const [, name = "", email = "", seconds = "0"] = /^(.*?) ?<(.*)> (\d+)/.exec(line) ?? [];
  return { name, email, ms: Number(seconds) * 1000 };
}

/**
 * A repository's objects, read and written without starting git, so that API calls cost no process.
 * That works because pushes are always unpacked and nothing ever packs them again.
 */
export class ObjectStore {
  readonly #commits = new Map<string, Commit>();
  readonly #answers = new Map<string, unknown>();

  constructor(readonly directory: string) {}

  /** Objects never change, so what git said about them once holds for good. */
  remember<T>(question: string, ask: () => T): T {
    if (!this.#answers.has(question)) this.#answers.set(question, ask());
    return this.#answers.get(question) as T;
  }

  has(sha: string): boolean {
    return /^[0-9a-f]{40}$/.test(sha) && existsSync(this.#path(sha));
  }

  /** The one object whose name starts so. */
  expand(prefix: string): string | undefined {
    const folder = join(this.directory, prefix.slice(0, 2));
    if (!/^[0-9a-f]{7,40}$/.test(prefix) || !existsSync(folder)) return undefined;
    const names = readdirSync(folder).filter((name) => name.startsWith(prefix.slice(2)));
    return names.length === 1 ? prefix.slice(0, 2) + names[0] : undefined;
  }

  typeOf(sha: string): string | undefined {
    if (this.#commits.has(sha)) return "commit";
    return this.has(sha) ? this.read(sha).type : undefined;
  }

  read(sha: string): { type: string; data: Buffer } {
    const raw = inflateSync(readFileSync(this.#path(sha)));
    return { type: raw.toString("utf8", 0, raw.indexOf(" ")), data: raw.subarray(raw.indexOf(0) + 1) };
  }

  write(type: string, data: Buffer): string {
    const raw = Buffer.concat([Buffer.from(`${type} ${data.length}\0`), data]);
    const sha = createHash("sha1").update(raw).digest("hex");
    const path = this.#path(sha);
    if (!existsSync(path)) {
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(join(this.directory, "incoming"), deflateSync(raw));
      renameSync(join(this.directory, "incoming"), path);
    }
    return sha;
  }

  commit(sha: string): Commit {
    const kept = this.#commits.get(sha);
    if (kept) return kept;
    const { values, message } = this.#readText(sha);
    const commit = {
      sha,
      tree: values("tree").join(),
      parents: values("parent"),
      author: parseSignature(values("author")[0]),
      committer: parseSignature(values("committer")[0]),
      message: message.trimEnd(),
      signed: splitSignature(this.read(sha).data.toString()),
    };
    this.#commits.set(sha, commit);
    return commit;
  }

  /** With `sign`, it is GitHub that commits, and it ends the message with no newline. */
  writeCommit({ tree, parents, author, message, ...given }: Omit<Commit, "sha">, { sign = false } = {}): string {
    const committer = sign ? { ...given.committer, name: "GitHub", email: "noreply@github.com" } : given.committer;
    const people = [`author ${formatSignature(author)}`, `committer ${formatSignature(committer)}`];
    const lines = [`tree ${tree}`, ...parents.map((parent) => `parent ${parent}`), ...people, "", message];
    const payload = lines.join("\n");
    return this.write("commit", Buffer.from(sign ? withSignature(payload) : `${payload}\n`));
  }

  tag(sha: string): Tag {
    const { values, message } = this.#readText(sha);
    const [object = "", type = "", tag = "", tagger] = ["object", "type", "tag", "tagger"].flatMap(values);
    return { object, type, tag, tagger: parseSignature(tagger), message };
  }

  writeTag({ object, type, tag, tagger, message }: Tag): string {
    const text = `object ${object}\ntype ${type}\ntag ${tag}\ntagger ${formatSignature(tagger)}\n\n${message}`;
    return this.write("tag", Buffer.from(text));
  }

  /** What an annotated tag leads to. Anything else is itself. */
  peel(sha: string): string {
    return this.typeOf(sha) === "tag" ? this.peel(this.tag(sha).object) : sha;
  }

  tree(sha: string | undefined): Map<string, Entry> {
    const entries = new Map<string, Entry>();
    const data = sha ? this.read(sha).data : Buffer.alloc(0);
    for (let at = 0; at < data.length; ) {
      const space = data.indexOf(" ", at);
      const end = data.indexOf(0, space);
      const entry = { mode: data.toString("utf8", at, space), sha: data.toString("hex", end + 1, end + 21) };
      entries.set(data.toString("utf8", space + 1, end), entry);
      at = end + 21;
    }
    return entries;
  }

  writeTree(entries: Map<string, Entry>): string {
    const rows = [...entries].map(([name, { mode, sha }]) => ({
      // Git sorts a folder as if its name ended in a slash.
      key: Buffer.from(mode === treeMode ? `${name}/` : name),
      bytes: Buffer.concat([Buffer.from(`${mode} ${name}\0`), Buffer.from(sha, "hex")]),
    }));
    return this.write("tree", Buffer.concat(rows.sort((a, b) => a.key.compare(b.key)).map((row) => row.bytes)));
  }

  #readText(sha: string) {
    const text = this.read(sha).data.toString();
    const [header = ""] = text.split("\n\n", 1);
    const values = (key: string) =>
      header.split("\n").flatMap((line) => (line.startsWith(`${key} `) ? line.slice(key.length + 1) : []));
    return { values, message: text.slice(header.length + 2) };
  }

  #path(sha: string): string {
    return join(this.directory, sha.slice(0, 2), sha.slice(2));
  }
}
