import { z } from "zod";
import { KodyError } from "../../errors.ts";
import { inlineCode } from "../../github/safe-text.ts";
import { defineFact, fields } from "../../runner/fact.ts";
import { defineStep, type StepRun } from "../../runner/step.ts";
import type { End } from "../../store/run-record.ts";
import { failedOutcome } from "../agent/agent.ts";
import { issueFact, outcomeFact, replyFact, resultFact, skipAgentFact } from "../facts.ts";
import { queueNext } from "./table.ts";

const REASON_LIMIT = 300;

const classSchema = z.enum(["feature", "bug", "chore", "spec"]);

const choiceFact = defineFact(
  "choice",
  z.object({ classification: classSchema, reason: z.string(), source: z.enum(["label", "agent"]) }),
  fields("classification"),
);

type Choice = z.infer<typeof choiceFact.schema>;

const classifyByLabel = defineStep({
  name: "classifyByLabel",
  describe: "Chooses the flow by the issue's first label that is in `classify.labelMap`, and then runs no agent.",
  needs: { issue: issueFact },
  gives: { choice: choiceFact, skipAgent: skipAgentFact },
  async run({ config }, { issue: { subject } }) {
    if (!subject.open)
      throw new KodyError("input", "This issue is closed.", { hint: "Reopen it, then comment `@kody retry --fresh`." });
    for (const label of subject.labels) {
      const classification = classSchema.safeParse(config.classify.labelMap[label.toLowerCase()]).data;
      if (!classification) continue;
      const reason = `It has the label ${inlineCode(label)}.`;
      return { choice: { classification, reason, source: "label" } as const, skipAgent: true };
    }
    return undefined;
  },
});

/** From the result's own field, else a `classification:` line, else the only class that the summary names. */
function agentsChoice(run: StepRun): Choice | undefined {
  const summary = run.find(resultFact)?.summary ?? "";
  const line = (key: string) => new RegExp(`^\\W{0,8}${key}[*_]{0,2}:[*_\` ]{0,8}(.+)$`, "im").exec(summary)?.[1];
  const text = String(run.find(replyFact)?.classification ?? line("classification") ?? summary).toLowerCase();
  const [classification, ...others] = classSchema.options.filter((name) => new RegExp(`\\b${name}\\b`).test(text));
  const reason = (line("reason") ?? summary).replace(/\s+/g, " ").trim().slice(0, REASON_LIMIT);
  return classification && others.length === 0 ? { classification, reason, source: "agent" } : undefined;
}

const recordClassification = defineStep({
  name: "recordClassification",
  describe: "Turns the label's or the agent's choice into the action `CLASSIFIED_AS_<CLASS>`.",
  gives: { choice: choiceFact, outcome: outcomeFact },
  async run(run) {
    if (run.find(outcomeFact)?.status === "failed") return undefined;
    const choice = run.find(choiceFact) ?? agentsChoice(run);
    if (!choice) {
      const hint = "Choose one yourself: `@kody feature`, `@kody bug`, `@kody chore` or `@kody spec`.";
      return { outcome: failedOutcome(run, "The agent chose no flow.", hint) };
    }
    const headline = `Classified as \`${choice.classification}\`. ${choice.reason}`;
    const type = `CLASSIFIED_AS_${choice.classification.toUpperCase()}`;
    const outcome: End = { status: "succeeded", type, payload: choice, headline, comment: `🔎 ${headline}` };
    return { choice, outcome };
  },
});

const dispatchClassified = defineStep({
  name: "dispatchClassified",
  describe: "Queues the flow that was chosen. Inside another flow it leaves that to the routes.",
  gives: { outcome: outcomeFact },
  async run(run) {
    const [choice, outcome] = [run.find(choiceFact), run.find(outcomeFact)];
    if (!choice || outcome?.status !== "succeeded" || run.at.scope !== "" || run.request.flow?.table) return undefined;
    const queued = await queueNext(run, choice.classification, "issue");
    const comment = `${outcome.comment}\n\nThat flow starts now. If it is the wrong one, \`@kody cancel\` stops it.`;
    return { outcome: queued.status === "failed" ? queued : { ...outcome, comment } };
  },
});

export const classifySteps = [classifyByLabel, recordClassification, dispatchClassified];
