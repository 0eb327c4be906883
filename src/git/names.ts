import { KodyError } from "../errors.ts";

// biome-ignore lint/suspicious/noControlCharactersInRegex: git forbids exactly these
const forbiddenInRef = /[\x00-\x20\x7f~^:?*[\\]|\.\.|@\{|\/\/|^\/|[/.]$|(^|\/)\.|\.lock(\/|$)/;

/** The rules of `git check-ref-format`, for a full name such as `refs/heads/main`. */
export function isRefName(ref: string): boolean {
  return ref.startsWith("refs/") && !forbiddenInRef.test(ref);
}

export function checkRef(ref: string): string {
  if (isRefName(ref)) return ref;
  throw new KodyError("input", `${JSON.stringify(ref)} is not a name that git allows for a branch or tag.`);
}

export function isObjectId(text: string): boolean {
  return /^[0-9a-f]{40}$/.test(text);
}

/** Keeps options and movable names out of git's arguments and out of the cache's keys. */
export function checkId(id: string): string {
  if (isObjectId(id)) return id;
  throw new KodyError("git", `${JSON.stringify(id)} is not a full git object id.`);
}
