import { z } from "zod";
import { defineFact, type Tokens } from "../runner/step.ts";
import { type Discussion, discussionSchema, shownParts } from "../thread/discussion.ts";
import { checksSchema } from "../work/gates.ts";

/** The facts that many steps share. One that only a few need is declared beside them. */

export const issueFact = defineFact(
  "issue",
  discussionSchema,
  discussionTokens("issue", (issue) => issue),
);

export const promptFact = defineFact("prompt", z.string());

export const skipAgentFact = defineFact("skipAgent", z.boolean());

/** The parts of a reply that every profile shares. */
export const resultSchema = z.object({
  summary: z.string().catch(""),
  commit_message: z.string().optional().catch(undefined),
  /** Of the pull request, and so of the whole change. */
  title: z.string().trim().min(1).optional().catch(undefined),
  description: z.string().trim().min(1).optional().catch(undefined),
  /** How the work differs from the plan. */
  departures: z.string().optional().catch(undefined),
  /** The agent could not do the task, and `summary` says why. */
  blocked: z.boolean().catch(false),
});

export const resultFact = defineFact("result", resultSchema, {
  prSummary: ({ summary }) => summary,
  commitMessage: ({ commit_message }) => commit_message,
  agentDone: ({ blocked }) => !blocked,
});

export const checksFact = defineFact("checks", checksSchema);

export const pushedFact = defineFact(
  "pushed",
  z.object({
    /** The branch's tip on the remote, or null if there is no such branch because there was nothing to push. */
    commit: z.string().nullable(),
    /** Whether this run moved the branch. */
    isNew: z.boolean(),
    heldBack: z.array(z.object({ path: z.string(), reason: z.string() })),
    heldBackPatch: z.string(),
  }),
);

export const openedPullFact = defineFact(
  "pullRequest",
  z.object({ number: z.number(), url: z.string(), opened: z.boolean(), reworded: z.boolean().optional() }),
  { prUrl: ({ url }) => url },
);

/** `<name>.title` and the like, for a fact that holds a discussion. */
export function discussionTokens<T>(name: string, discussionOf: (value: T) => Discussion): Tokens<T> {
  return Object.fromEntries(
    Object.entries(shownParts).map(([key, read]) => [`${name}.${key}`, (value: T) => read(discussionOf(value))]),
  );
}
