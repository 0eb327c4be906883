import { z } from "zod";
import { fenced } from "../../github/safe-text.ts";
import type { Profile } from "../../profile/types.ts";
import type { ComparedAttempt } from "../../thread/wording/attempts.ts";
import { sections } from "../../thread/wording/markdown.ts";
import type { StepContext } from "../step.ts";

const REVIEW_TURNS = 15;
const PATCH_SHOWN = 30_000;
const REASON_KEPT = 2000;

export const opinionSchema = z.object({ best: z.number(), reason: z.string() });

/** One that only reads, with the model that the repository has chosen for reviews. */
export function reviewerProfile({ profile, catalog }: StepContext, finalists: ComparedAttempt[]): Profile {
  const { model, reasoningEffort } = catalog.profiles.get("review")?.agent ?? {};
  const properties = {
    reason: { type: "string", description: "A few sentences on what sets it apart." },
    best: { type: "integer", enum: finalists.map(({ number }) => number), description: "The attempt to keep." },
  };
  return {
    ...profile,
    name: "review",
    cliTools: [],
    agent: {
      ...{ model, reasoningEffort, maxTurns: REVIEW_TURNS, tools: ["read", "grep", "glob"] },
      ...{ mcpServers: [], skills: [], subagents: [] },
    },
    resultSchema: { type: "object", properties, required: ["reason", "best"] },
  };
}

/** The attempts' own summaries are left out, so that the code is judged and not its advocate. */
export async function askReviewer(reviewer: StepContext, task: string, finalists: ComparedAttempt[]) {
  const text = sections(
    "Several attempts were made at one task. Choose the one that a maintainer should merge. Change nothing.",
    `<task>\n${task}\n</task>`,
    ...finalists.map(({ number, outcome, tests, patch }) =>
      sections(
        `# Attempt ${number}`,
        [`Gates: ${outcome}.`, ...tests.map(({ of, verdict }) => `New tests of attempt ${of}: ${verdict}.`)].join(" "),
        fenced(patch.slice(0, PATCH_SHOWN), "diff"),
        patch.length > PATCH_SHOWN && "The rest of this diff is left out.",
      ),
    ),
    "Your working directory has the code before any attempt. First ask which does all that the task asks, edge cases included: a test can be wrong, and attempts can share a mistake. Among those, prefer the one that fixes the cause, is tested, and changes nothing else. Order and length say nothing. Submit its number as `best`.",
  );
  const { best, reason } = opinionSchema.parse(
    await reviewer.agent.converse(reviewer.durable, { key: "prompt", text }),
  );
  return { best, reason: reason.slice(0, REASON_KEPT) };
}
