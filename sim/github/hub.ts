import { randomBytes } from "node:crypto";
import { Attachments } from "./attachments.ts";
import { Faults } from "./faults.ts";
import { RateLimits } from "./limits.ts";
import type { Account, App, Entity, Installation, Permissions, Post, Repo, Token } from "./model.ts";
import { Webhooks } from "./webhooks.ts";

/** One request to the API with its answer, or one webhook. */
export type Traffic =
  | {
      kind: "request";
      byApp: boolean;
      method: string;
      path: string;
      /** The path as GitHub's description spells it. Absent when the simulator has no such route. */
      route: string | undefined;
      query: URLSearchParams;
      body: unknown;
      status: number;
      reply: unknown;
    }
  | { kind: "webhook"; event: string; payload: unknown };

/** Keeps the ids that are handed out in turn clear of those that are asked for. */
const ID_GAP = 1_000_000;

interface HubOptions {
  url: string;
  directory: string;
  keys: { publicKey: string; privateKey: string };
  permissions: Permissions;
  events: string[];
}

/** Everything that one simulated GitHub knows. */
export class Hub {
  readonly url: string;
  readonly directory: string;
  readonly keys: HubOptions["keys"];
  readonly app: App;
  /** The App that check runs made by people belong to. */
  readonly actions: App;
  readonly clientId = `Iv23li${randomBytes(7).toString("hex")}`;
  readonly clientSecret = randomBytes(20).toString("hex");
  readonly repos = new Map<string, Repo>();
  /** By a name that they had before a rename or a transfer. */
  readonly formerNames = new Map<string, Repo>();
  readonly installations = new Map<Account, Installation>();
  readonly tokens = new Map<string, Token>();
  readonly userTokens = new Map<string, { user: Account; expiresAtMs: number }>();
  readonly entities = new Map<number, Entity>();
  readonly requests: { method: string; path: string; status: number }[] = [];
  readonly observers = new Set<(traffic: Traffic) => void>();
  /** Called after each write and each request of the App's. */
  readonly watchers = new Set<() => void>();
  readonly attachments = new Attachments(this);
  readonly faults = new Faults();
  readonly limits = new RateLimits(() => this.nowMs());
  readonly webhooks = new Webhooks(this);
  /** Where sign-in may return to. Until a manifest says, anywhere. */
  callbackUrls: string[] | undefined;
  clockOffsetMs = 0;
  readonly #accounts = new Map<string, Account>();
  // Past 2^31, as GitHub's comment ids are.
  #lastId = 3_000_000_000;

  constructor({ url, directory, keys, permissions, events }: HubOptions) {
    this.url = url;
    this.directory = directory;
    this.keys = keys;
    this.app = { id: 424242, slug: "kody", name: "Kody", owner: this.account("kody-operator"), permissions, events };
    const github = this.account("github", "Organization");
    this.actions = {
      id: 15368,
      slug: "github-actions",
      name: "GitHub Actions",
      owner: github,
      permissions: {},
      events: [],
    };
  }

  get bot(): Account {
    return this.account(`${this.app.slug}[bot]`);
  }

  nextId(): number {
    return ++this.#lastId;
  }

  /** The first thing that `create` makes gets this id, which must be free. */
  async withNextId<T>(id: number, create: () => Promise<T>): Promise<T> {
    const highest = this.#lastId;
    this.#lastId = id - 1;
    return create().finally(() => {
      this.#lastId = Math.max(this.#lastId, highest, id + ID_GAP);
    });
  }

  nowMs(): number {
    return Date.now() + this.clockOffsetMs;
  }

  now(): string {
    return timestamp(this.nowMs());
  }

  /** Any login exists, from the moment that it is first named. */
  account(login: string, type: Account["type"] = login.endsWith("[bot]") ? "Bot" : "User"): Account {
    const account = this.#accounts.get(login.toLowerCase()) ?? { id: this.nextId(), login, type };
    this.#accounts.set(login.toLowerCase(), account);
    return account;
  }

  repo(owner: string, name: string): Repo | undefined {
    return this.repos.get(`${owner}/${name}`.toLowerCase());
  }

  /** The repository that left this name, unless another has taken it since. */
  movedFrom(owner: string, name: string): Repo | undefined {
    return this.repo(owner, name) ? undefined : this.formerNames.get(`${owner}/${name}`.toLowerCase());
  }

  installationOf(repo: Repo): Installation | undefined {
    const installation = this.installations.get(repo.owner);
    return installation?.repos.has(repo) ? installation : undefined;
  }

  newPost(repo: Repo, user: Account, body: string): Post {
    return { id: this.nextId(), repo, user, body, reactions: [], createdAt: this.now(), updatedAt: this.now() };
  }

  /** Changes a post's text, and gives the `changes` of its webhook. */
  edit(post: Post, by: Account, body: string) {
    const changes = { body: { from: post.body } };
    post.body = body;
    post.updatedAt = this.now();
    post.edited = { at: post.updatedAt, by };
    return changes;
  }

  keep<T extends Entity>(entity: T): T {
    this.entities.set(entity.id, entity);
    return entity;
  }
}

/** GitHub's times stop at whole seconds. */
export function timestamp(ms: number): string {
  return new Date(ms).toISOString().replace(/\.\d+Z$/, "Z");
}
