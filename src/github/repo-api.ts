import type { LRUCache } from "lru-cache";
import { z } from "zod";
import { KodyError } from "../errors.ts";
import { statusOf, wasRefused } from "./failure.ts";
import { fullName, type RepoRef, type User } from "./schemas.ts";
import { type TokenSource, withToken } from "./tokens.ts";
import {
  type Answer,
  type Call,
  linkParameter,
  type Method,
  parseAnswer,
  type Query,
  type Transport,
  withRetries,
} from "./transport.ts";

const PAGE_SIZE = 100;
const MOST_PAGES = 100;
const PAGES_AT_ONCE = 5;

/** Keeps one installation's writes within GitHub's limits, across all workers. */
export interface WritePacer {
  /** Counts a write and gives 0, or gives the milliseconds until it may be sent. */
  take(installationId: number): Promise<number>;
  /** GitHub asked for a pause. */
  pause(installationId: number, ms: number): Promise<void>;
}

interface Connection {
  transport: Transport;
  answers: LRUCache<string, Answer>;
  pacer: WritePacer;
  serverUrl: string;
  redact(text: string): string;
  tokens: TokenSource;
  identity(): Promise<{ login: string }>;
  commitEmail(api: RepoApi): Promise<string>;
  beforeWrite?(): Promise<void>;
  neverWaits?: true;
  withHtml?: true;
}

/** GitHub's API for one repository. A path is relative to the repository, unless it starts with a slash. */
export class RepoApi {
  constructor(
    readonly repo: RepoRef,
    private readonly connection: Connection,
  ) {}

  /** The same client, with a check that must pass before every write. */
  guardedBy(beforeWrite: () => Promise<void>): RepoApi {
    return new RepoApi(this.repo, { ...this.connection, beforeWrite });
  }

  /** The same client, but a write that would have to wait for the allowance, however briefly, fails at once. */
  withoutWaiting(): RepoApi {
    return new RepoApi(this.repo, { ...this.connection, neverWaits: true });
  }

  /** The same client, but each post comes with `body_html`. Its links expire, so no answer is kept. */
  withHtml(): RepoApi {
    return new RepoApi(this.repo, { ...this.connection, withHtml: true });
  }

  get webUrl(): string {
    return `${this.connection.serverUrl}/${fullName(this.repo)}`;
  }

  get remote() {
    const { tokens } = this.connection;
    return {
      url: `${this.webUrl}.git`,
      token: async (options: { renew: boolean }) => (await tokens(options)).value,
      async settle() {
        const token = await tokens({ renew: false });
        return token.grants("contents=write") && token.settle();
      },
    };
  }

  /** Whether the App may do this, such as `workflows=write`. With `renew`, what was granted just now counts too. */
  async may(permission: string, { renew } = { renew: false }): Promise<boolean> {
    return (await this.connection.tokens({ renew })).grants(permission);
  }

  redact(text: string): string {
    return this.connection.redact(text);
  }

  async isKody(user: User): Promise<boolean> {
    return user.type === "Bot" && user.login === (await this.connection.identity()).login;
  }

  async commitAuthor(): Promise<{ name: string; email: string }> {
    return { name: (await this.connection.identity()).login, email: await this.connection.commitEmail(this) };
  }

  async get<T>(path: string, schema: z.ZodType<T>, query?: Query): Promise<T> {
    return parseAnswer(schema, (await this.read(path, query)).data, path);
  }

  /** Like `get`, but what is not there is undefined. */
  async find<T>(path: string, schema: z.ZodType<T>, query?: Query): Promise<T | undefined> {
    return this.get(path, schema, query).catch((error) => {
      // A deleted issue is 410.
      if (statusOf(error) !== 404 && statusOf(error) !== 410) throw error;
      return undefined;
    });
  }

  /** Every page of a list, up to 10,000 items. `page` parses one page into its items. */
  async list<T>(path: string, page: z.ZodType<T[]>, query: Query = {}): Promise<T[]> {
    const readPage = (number: number) => this.read(path, { ...query, per_page: PAGE_SIZE, page: number });
    const items: T[] = [];
    for (let next = 1, last = 1; next <= Math.min(last, MOST_PAGES); ) {
      const numbers = Array.from({ length: Math.min(PAGES_AT_ONCE, last - next + 1) }, (_, index) => next + index);
      for (const { data, link } of await Promise.all(numbers.map(readPage))) {
        const found = parseAnswer(page, data, path);
        items.push(...found);
        next++;
        // GitHub may leave `last` out, and a full page keeps its ETag, and so its old links, as the list grows.
        const mayGoOn = found.length === PAGE_SIZE || linkParameter(link, "next", "page") !== undefined;
        last = Math.max(last, Number(linkParameter(link, "last", "page") ?? 0), mayGoOn ? next : 0);
      }
    }
    return items;
  }

  /** A write that does no harm when it is sent twice. */
  async send(method: Exclude<Method, "GET">, path: string, body?: object): Promise<unknown> {
    return this.retrying(() => this.write({ method, path, body }));
  }

  /** Stores a file as a git blob. Its base64 is no text, and masking what looks like a secret would only damage it. */
  async sendBlob(bytes: Buffer): Promise<unknown> {
    const body = { content: bytes.toString("base64"), encoding: "base64" };
    return this.retrying(() => this.write({ method: "POST", path: "git/blobs", body }, (text) => text));
  }

  /**
   * Changes what people may be editing too. GitHub has no conditional edit, so each try reads it anew, and sends only
   * the fields that differ.
   */
  async edit<T extends object>(
    path: string,
    schema: z.ZodType<T>,
    change: (now: T) => Promise<Partial<T>> | Partial<T>,
  ): Promise<void> {
    await this.retrying(async () => {
      const now = await this.get(path, schema);
      const changed = Object.entries(await change(now)).filter(([key, value]) => value !== now[key as keyof T]);
      if (changed.length > 0) await this.write({ method: "PATCH", path, body: Object.fromEntries(changed) });
    });
  }

  /** A write that must not happen twice. When an attempt's fate is unknown, `look` says whether it took effect. */
  async create<T>(path: string, body: object, schema: z.ZodType<T>, look: () => Promise<T | undefined>): Promise<T> {
    let inDoubt = false;
    return this.retrying(async (previous) => {
      inDoubt ||= previous !== undefined && !wasRefused(previous);
      const existing = inDoubt ? await look() : undefined;
      return existing ?? parseAnswer(schema, await this.write({ method: "POST", path, body }), path);
    });
  }

  /** A query, or a mutation that does no harm when it is sent twice. */
  async graphql<T>(query: string, variables: object, schema: z.ZodType<T>): Promise<T> {
    const call: Call = { method: "POST", path: "/graphql", body: { query, variables } };
    return this.retrying(async () => {
      const answer = /^\s*mutation\b/.test(query) ? await this.write(call) : (await this.call(call)).data;
      return parseAnswer(z.object({ data: schema }), answer, call.path).data;
    });
  }

  private async retrying<T>(attempt: (previous: KodyError | undefined) => Promise<T>): Promise<T> {
    const outcome = await withRetries(async (previous) => {
      try {
        return { answer: await attempt(previous) };
      } catch (error) {
        // As a value, it gets past the retries.
        if (this.connection.neverWaits && error instanceof KodyError && error.retryAfterMs) return error;
        throw error;
      }
    });
    if (outcome instanceof KodyError) throw outcome;
    return outcome.answer;
  }

  /** Conditional, since an answer of 304 costs nothing of the rate limit and is never stale. */
  private async read(path: string, query?: Query): Promise<Answer> {
    if (this.connection.withHtml) {
      const headers = { accept: "application/vnd.github.full+json" };
      return withRetries(() => this.call({ method: "GET", path, query, headers }));
    }
    const key = `${this.repo.id} ${path} ${JSON.stringify(query)}`;
    const known = this.connection.answers.get(key);
    const headers = known?.etag ? { "if-none-match": known.etag } : undefined;
    try {
      const answer = await withRetries(() => this.call({ method: "GET", path, query, headers }));
      if (answer.etag) this.connection.answers.set(key, answer);
      return answer;
    } catch (error) {
      if (known && statusOf(error) === 304) return known;
      throw error;
    }
  }

  private async write(call: Call, redact = this.connection.redact): Promise<unknown> {
    const { pacer, beforeWrite } = this.connection;
    const { installationId } = this.repo;
    const [waitMs] = await Promise.all([pacer.take(installationId), beforeWrite?.()]);
    if (waitMs > 0) {
      const message = "This installation has used GitHub's allowance of writes for now.";
      throw new KodyError("github", message, { retryable: true, retryAfterMs: waitMs });
    }
    const body =
      call.body &&
      JSON.parse(JSON.stringify(call.body, (_, value) => (typeof value === "string" ? redact(value) : value)));
    try {
      return (await this.call({ ...call, body })).data;
    } catch (error) {
      if (error instanceof KodyError && error.retryAfterMs) await pacer.pause(installationId, error.retryAfterMs);
      throw error;
    }
  }

  private async call(call: Call): Promise<Answer> {
    const { transport, tokens } = this.connection;
    const root = `/repos/${fullName(this.repo)}`;
    const path = call.path.startsWith("/") ? call.path : call.path ? `${root}/${call.path}` : root;
    return withToken(
      tokens,
      (token) => transport({ ...call, path }, token),
      (token) => transport({ method: "GET", path: root }, token),
    );
  }
}
