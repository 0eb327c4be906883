import { setTimeout as delay } from "node:timers/promises";
import { KodyError } from "../errors.ts";
import { neededPermissions, tokenRefusal } from "./failure.ts";

/** A new token takes some seconds to reach all of GitHub's servers. The others answer 401, 403 or 404. */
const SPREADS_WITHIN_MS = 10_000;
const SHORTEST_PAUSE_MS = 100;

/** An installation's token. It keeps the permissions that it was made with, whatever is granted later. */
export class Token {
  /** Whether GitHub has accepted it yet. */
  isProven = false;
  private readonly madeAt = Date.now();

  constructor(
    readonly value: string,
    private readonly permissions: Record<string, string>,
  ) {}

  get isNew(): boolean {
    return Date.now() - this.madeAt < SPREADS_WITHIN_MS;
  }

  /** `permission` is written as GitHub's headers do, such as `contents=write`. */
  grants(permission: string): boolean {
    const [name = "", level] = permission.split("=");
    return [level, "write", "admin"].includes(this.permissions[name] ?? "");
  }

  grantsMoreThan(other: Token): boolean {
    return Object.entries(this.permissions).some(([name, level]) => !other.grants(`${name}=${level}`));
  }

  /** Pauses and gives true while a refusal may only mean that the token is new. */
  async settle(): Promise<boolean> {
    if (!this.isNew) return false;
    await delay(Math.max(SHORTEST_PAUSE_MS, (Date.now() - this.madeAt) / 2));
    return true;
  }
}

export type TokenSource = (options: { renew: boolean }) => Promise<Token>;

/**
 * Sends a request with a token that GitHub knows, and that has all that the installation is granted. `probe` is a
 * request that any working token passes, which tells a token that is too new from a thing that is not there.
 */
export async function withToken<T>(
  tokens: TokenSource,
  send: (token: string) => Promise<T>,
  probe: (token: string) => Promise<unknown>,
): Promise<T> {
  let token = await tokens({ renew: false });
  for (let isRenewed = false; ; ) {
    const wasInDoubt = token.isNew && !token.isProven;
    try {
      const answer = await send(token.value);
      token.isProven = true;
      return answer;
    } catch (error) {
      const refusal = tokenRefusal(error);
      if (refusal && wasInDoubt) {
        await prove(token, probe);
        continue;
      }
      const shouldHavePassed = neededPermissions(error).some((set) => set.every((needed) => token.grants(needed)));
      if (refusal === "forbidden" && shouldHavePassed && (await token.settle())) continue;
      if (isRenewed || (refusal !== "unknown" && refusal !== "forbidden")) throw error;

      const [stale, kept] = [token, await tokens({ renew: false })];
      token = kept === stale ? await tokens({ renew: true }) : kept;
      isRenewed = true;
      if (refusal === "forbidden" && !token.grantsMoreThan(stale)) throw error;
    }
  }
}

async function prove(token: Token, probe: (token: string) => Promise<unknown>): Promise<void> {
  while (!token.isProven) {
    try {
      await probe(token.value);
      token.isProven = true;
    } catch (cause) {
      if (!tokenRefusal(cause)) throw cause;
      // With no status behind it, nobody takes this for a missing file or a missing right.
      if (!(await token.settle()))
        throw new KodyError("github", "GitHub does not yet accept the token that it gave Kody.", { retryable: true });
    }
  }
}
