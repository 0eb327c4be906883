import { KodyError } from "../../errors.ts";
import { dollars } from "../../figures.ts";
import { inlineCode } from "../../github/safe-text.ts";
import type { Scope } from "../../store/spend/scripts.ts";

/** A limit that a run shares with others. */
export interface SharedLimit {
  scope: Scope;
  usd: number;
  /** Otherwise the repository's config sets it. */
  isOperators: boolean;
  /** Who gave the command. */
  by: string;
}

function nameOf({ scope, usd, by }: SharedLimit): string {
  return {
    day: `this repository's daily budget of ${dollars(usd)} (\`budgets.day\`)`,
    month: `this repository's monthly budget of ${dollars(usd)} (\`budgets.month\`)`,
    person: `the monthly cap of ${dollars(usd)} for ${inlineCode(by)} (\`budgets.person\`)`,
    installation: `the monthly cap of ${dollars(usd)} for all of Kody's repositories (\`budgets.installation\`)`,
  }[scope];
}

const renewal = ({ scope }: SharedLimit) =>
  `starts anew ${scope === "day" ? "at 00:00 UTC" : "on the 1st, at 00:00 UTC"}`;

export const budgetWords = {
  ofRun: (usd: number) => `the run's budget of ${dollars(usd)}`,
  capped: (usd: number) => `The operator caps a run's budget at ${dollars(usd)}.`,
  name: nameOf,
  reached: (limit: SharedLimit) => ({
    what: `${nameOf(limit)}, which ${renewal(limit)}`,
    advice: `\`@kody retry\` goes on from here after that, or as soon as ${
      limit.isOperators ? "Kody's operator has raised it" : "it is raised in kody.config.json on the default branch"
    }.`,
  }),
  nearlySpent: (limit: SharedLimit) => `⚠️ At least 80% of ${nameOf(limit)} is spent. It ${renewal(limit)}.`,
  waiting: "Waiting for other requests to the model, which could use up a budget that this run shares",
  unrecorded: (cause: unknown) =>
    new KodyError("storage", "Kody cannot record what it spends, so it sends nothing to the model.", {
      hint: `Kody's operator needs to look at Redis: ${inlineCode(cause instanceof Error ? cause.message.slice(0, 200) : String(cause))}`,
      retryable: true,
      cause,
    }),
};
