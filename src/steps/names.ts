import { inlineCode } from "../github/safe-text.ts";
import type { StepRun } from "../runner/step.ts";

const NAMES_SHOWN = 10;

/** Checks or files, for a sentence of Markdown. */
export function listNames(names: string[]): string {
  const shown = names.slice(0, NAMES_SHOWN).map(inlineCode).join(", ");
  return names.length > NAMES_SHOWN ? `${shown} and ${names.length - NAMES_SHOWN} more` : shown;
}

export function shortSha(sha: string): string {
  return inlineCode(sha.slice(0, 7));
}

/** The branch that new work starts from, and that releases are made of. */
export const baseName = ({ config, request }: StepRun) => config.git.defaultBranch ?? request.repo.defaultBranch;
