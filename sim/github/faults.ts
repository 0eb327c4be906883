import { createHash } from "node:crypto";

/** A string must be contained in the text. */
type Pattern = string | RegExp;

type RepoId = number | null | undefined;

interface Frequency {
  /** How many matches to strike. The default is one, or no limit if there is a `probability`. */
  times?: number;
  probability?: number;
  seed?: number;
}

interface Delay {
  ms?: number;
  /** Holds the request or delivery until this settles. */
  until?: Promise<unknown>;
}

export interface RequestFault extends Frequency, Delay {
  effect: "error-before" | "error-after" | "secondary-limit" | "primary-limit" | "forbidden" | "delay" | "answer";
  method?: string;
  path?: Pattern;
  status?: number;
  /** Seconds, for the two limits. */
  retryAfter?: number;
  /** For `answer`: what is sent in place of carrying out the request. */
  body?: unknown;
  headers?: Record<string, string>;
}

/** What GitHub brings up to date in the background, so that it can be read as it was. */
interface Lag extends Frequency {
  of: "token" | "merge-state" | "head";
  /** For a token: how many of its first requests are refused, and with what. */
  asks?: number;
  status?: number;
}

interface DeliveryFault extends Frequency, Delay {
  effect: "drop" | "repeat" | "delay";
  /** Matched against the event and its action, as in `issue_comment.created`. */
  event?: Pattern;
}

interface PushFault extends Frequency {
  ref?: Pattern;
  /** What git prints after `[remote rejected]`. */
  reason?: string;
  message?: string;
}

interface Armed {
  readonly hits: number;
  /** Resolves at the first hit. */
  readonly struck: Promise<void>;
  remove(): void;
}

function matches(pattern: Pattern | undefined, text: string): boolean {
  return pattern instanceof RegExp ? text.search(pattern) >= 0 : text.includes(pattern ?? "");
}

class FaultList<F extends Frequency> {
  readonly #entries = new Set<{ fault: F; strikes(): boolean }>();

  add(fault: F): Armed {
    const { probability, seed = 0, times = probability === undefined ? 1 : Number.POSITIVE_INFINITY } = fault;
    let draws = 0;
    let announce = () => {};
    const armed = {
      hits: 0,
      struck: new Promise<void>((resolve) => {
        announce = resolve;
      }),
      remove: () => void this.#entries.delete(entry),
    };
    const draw = () => createHash("sha1").update(`${seed} ${draws++}`).digest().readUInt32BE() / 2 ** 32;
    const strikes = () => {
      if (armed.hits >= times || (probability !== undefined && draw() >= probability)) return false;
      armed.hits++;
      announce();
      return true;
    };
    const entry = { fault, strikes };
    this.#entries.add(entry);
    return armed;
  }

  /** The first fault that fits and strikes now. */
  take(fits: (fault: F) => boolean): F | undefined {
    return [...this.#entries].find(({ fault, strikes }) => fits(fault) && strikes())?.fault;
  }

  clear(): void {
    this.#entries.clear();
  }
}

/** Faults strike the App alone, never a person. */
export class Faults {
  /** Added to each of the App's requests. */
  latencyMs = 0;
  /** False plays an Enterprise Server without web commit signing. */
  signsCommits = true;
  /** The ids of repositories that are left alone. */
  readonly spared = new Set<RepoId>();
  readonly #requests = new FaultList<RequestFault>();
  readonly #deliveries = new FaultList<DeliveryFault>();
  readonly #pushes = new FaultList<PushFault>();
  readonly #lags = new FaultList<Lag>();

  request(fault: RequestFault): Armed {
    return this.#requests.add(fault);
  }

  delivery(fault: DeliveryFault): Armed {
    return this.#deliveries.add(fault);
  }

  rejectPush(fault: PushFault = {}): Armed {
    return this.#pushes.add(fault);
  }

  lag(lag: Lag): Armed {
    return this.#lags.add(lag);
  }

  clear(): void {
    this.latencyMs = 0;
    this.signsCommits = true;
    for (const list of [this.#requests, this.#deliveries, this.#pushes, this.#lags]) list.clear();
  }

  /** The API's rate limits do not apply to git. */
  forRequest(method: string, path: string, isGit: boolean, repoId: RepoId): RequestFault | undefined {
    if (this.spared.has(repoId)) return undefined;
    return this.#requests.take(
      (fault) =>
        (fault.method ?? method) === method && matches(fault.path, path) && !(isGit && fault.effect.endsWith("-limit")),
    );
  }

  forDelivery(event: string, repoId: RepoId): DeliveryFault | undefined {
    if (this.spared.has(repoId)) return undefined;
    return this.#deliveries.take((fault) => matches(fault.event, event));
  }

  lagOf(what: Lag["of"]): Lag | undefined {
    return this.#lags.take(({ of }) => of === what);
  }

  forPush(ref: string, repoId: RepoId): PushFault | undefined {
    if (this.spared.has(repoId)) return undefined;
    return this.#pushes.take((fault) => matches(fault.ref, ref));
  }
}

export async function wait({ ms, until }: Delay): Promise<void> {
  if (ms) await new Promise((resolve) => setTimeout(resolve, ms).unref());
  await until;
}
