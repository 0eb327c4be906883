import { z } from "zod";
import { defineFact } from "../runner/fact.ts";
import { endSchema } from "../store/run-record.ts";
import { discussionSchema, discussionTokens } from "../thread/discussion.ts";
import { gateResultSchema } from "../workspace/types.ts";

/** The facts that many steps share. One that only a few need is declared beside them. */

export const issueFact = defineFact(
  "issue",
  discussionSchema,
  discussionTokens("issue", (issue) => issue),
);

/** The model is shown text by someone without write access. */
export const outsideTextFact = defineFact("outsideText", z.boolean());

export const promptFact = defineFact("prompt", z.string());

export const skipAgentFact = defineFact("skipAgent", z.boolean());

/** The arguments of the agent's `submit`, valid against the profile's result schema. */
export const replyFact = defineFact("reply", z.record(z.string(), z.unknown()));

/** The parts of a reply that every profile shares. */
export const resultSchema = z.object({
  summary: z.string().catch(""),
  commit_message: z.string().optional().catch(undefined),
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

/** How the run ends if no later step says otherwise. */
export const outcomeFact = defineFact("outcome", endSchema, { action: ({ type, payload }) => ({ type, payload }) });

/** The branch that the run may push to. */
export const branchFact = defineFact(
  "branch",
  z.object({
    name: z.string(),
    /** Its tip before this run, or null if it is new. */
    tip: z.string().nullable(),
    base: z.string(),
    /** Where it left the base branch. */
    baseCommit: z.string(),
    /** Its open pull request. */
    pull: z.object({ number: z.number(), url: z.string(), draft: z.boolean() }).optional(),
  }),
  { branch: ({ name }) => name, baseBranch: ({ base }) => base },
);

export const checksSchema = z.object({
  /** The very tree that the gates ran on. */
  tree: z.string(),
  /** Empty when the project has none. */
  gates: z.array(gateResultSchema),
  /** Of the gates that failed, those that fail on the base as well, with their output there. */
  redOnBase: z.array(gateResultSchema),
  missingTests: z.array(z.object({ path: z.string(), expected: z.string() })),
  conflicted: z.array(z.string()),
});

export type Checks = z.infer<typeof checksSchema>;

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

export const pullFact = defineFact(
  "pullRequest",
  z.object({ number: z.number(), url: z.string(), opened: z.boolean() }),
  { prUrl: ({ url }) => url },
);
