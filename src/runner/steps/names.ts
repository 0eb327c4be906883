import { inlineCode } from "../../github/safe-text.ts";

const NAMES_SHOWN = 10;

/** Checks or files, for a sentence of Markdown. */
export function listNames(names: string[]): string {
  const shown = names.slice(0, NAMES_SHOWN).map(inlineCode).join(", ");
  return names.length > NAMES_SHOWN ? `${shown} and ${names.length - NAMES_SHOWN} more` : shown;
}

export function shortSha(sha: string): string {
  return inlineCode(sha.slice(0, 7));
}
