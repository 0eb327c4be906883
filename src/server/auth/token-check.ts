import { hash, timingSafeEqual } from "node:crypto";
import { LRUCache } from "lru-cache";
import { refusal } from "../http.ts";

const GUESSES_PER_MINUTE = 20;
/** Kody's own tokens have 48 characters. */
const UNGUESSABLE_LENGTH = 24;

const digest = (text: string) => hash("sha256", text, "buffer");

/** Takes the same time wherever the two differ. */
export function isSameSecret(given: string, secret: string): boolean {
  return timingSafeEqual(digest(given), digest(secret));
}

/** Gives the one check of the admin token, for the form and the header alike. */
export function createTokenCheck(adminToken: string) {
  /** By address. A client that repeats an old token is not guessing, so each counts once. */
  const guesses = new LRUCache<string, Set<string>>({ max: 10_000, ttl: 60_000, noUpdateTTL: true });

  return function isAdminToken(given: string, address: string): boolean {
    const isRight = isSameSecret(given.trim(), adminToken);
    // Behind a proxy everyone has one address, so a limit lets a stranger shut the operator out. Only a short token is worth that.
    if (adminToken.length >= UNGUESSABLE_LENGTH) return isRight;
    const tried = guesses.get(address) ?? new Set();
    if (tried.size >= GUESSES_PER_MINUTE) {
      const fix = `Wait a minute. With a KODY_ADMIN_TOKEN of ${UNGUESSABLE_LENGTH} characters or more, there is no such limit.`;
      throw refusal(429, `Too many wrong tokens came from this address. ${fix}`);
    }
    if (!isRight) guesses.set(address, tried.add(digest(given).toString("hex")));
    return isRight;
  };
}
