import { count, dollars } from "../../figures.ts";
import { inlineCode } from "../../github/safe-text.ts";

const untilWords = {
  red: "the gates stayed red",
  repair: "a gate failed",
  blocked: "it gave up",
  loop: "it went round in circles",
  "no result": "it gave no result",
};

export type Cause = keyof typeof untilWords;

/** A stretch of a conversation with one choice of model and effort. */
export interface Part {
  model: string;
  effort: string | undefined;
  turns: number;
  usd: number;
  until?: Cause;
}

export const TRIED = "**Tried:**";

export function describeParts(parts: Part[]): string {
  const each = parts.map(({ model, effort, turns, usd, until }) => {
    const who = `${inlineCode(model)}${effort ? ` at ${effort} effort` : ""}`;
    return `${who} (${count(turns, "turn")}, ${dollars(usd)})${until ? ` until ${untilWords[until]}` : ""}`;
  });
  return `${TRIED} ${each.join(", then ")}.`;
}
