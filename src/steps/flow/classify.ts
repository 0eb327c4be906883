import { z } from "zod";
import { classifiedFlows } from "../../config/repo-config.ts";
import { labelledLine } from "../../profile/original/replies.ts";
import { defineFact, fields, outcomeFact } from "../../runner/step.ts";
import type { End } from "../../store/run-record.ts";
import { sections } from "../../thread/wording/markdown.ts";
import { flowWords } from "../../thread/wording/steps/flows.ts";
import { replyFact } from "../../work/agent/session.ts";
import { issueFact, resultFact, skipAgentFact } from "../facts.ts";
import { defineStep, failed } from "../step.ts";
import { queueNext } from "./hand-off.ts";

const REASON_LIMIT = 300;

const classSchema = z.enum(classifiedFlows);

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
    if (!subject.open) throw flowWords.issueClosed();
    for (const label of subject.labels) {
      const classification = classSchema.safeParse(config.classify.labelMap[label.toLowerCase()]).data;
      if (!classification) continue;
      const reason = flowWords.byLabel(label);
      return { choice: { classification, reason, source: "label" } as const, skipAgent: true };
    }
    return undefined;
  },
});

/** From the result's own field, else a `classification:` line, else the only class that the summary names. */
function agentsChoice(reply: Record<string, unknown> = {}, summary = ""): Choice | undefined {
  const line = (label: string) => labelledLine(summary, label);
  const text = String(reply.classification ?? line("classification") ?? summary).toLowerCase();
  const [classification, ...others] = classSchema.options.filter((name) => new RegExp(`\\b${name}\\b`).test(text));
  const reason = (line("reason") ?? summary).replace(/\s+/g, " ").trim().slice(0, REASON_LIMIT);
  return classification && others.length === 0 ? { classification, reason, source: "agent" } : undefined;
}

const recordClassification = defineStep({
  name: "recordClassification",
  describe: "Turns the label's or the agent's choice into the action `CLASSIFIED_AS_<CLASS>`.",
  uses: { byLabel: choiceFact, reply: replyFact, result: resultFact },
  gives: { choice: choiceFact, outcome: outcomeFact },
  async run(run, { byLabel, reply, result }) {
    const choice = byLabel ?? agentsChoice(reply, result?.summary);
    if (!choice) {
      const hint = flowWords.chooseYourself;
      throw failed(run, flowWords.noChoice, hint);
    }
    const headline = flowWords.classified(choice.classification, choice.reason);
    const type = `CLASSIFIED_AS_${choice.classification.toUpperCase()}`;
    const outcome: End = { status: "succeeded", type, payload: choice, headline, comment: `🔎 ${headline}` };
    return { choice, outcome };
  },
});

const dispatchClassified = defineStep({
  name: "dispatchClassified",
  describe: "Queues the flow that was chosen. Inside another flow it leaves that to the routes.",
  traits: ["startsFromBase"],
  uses: { choice: choiceFact, outcome: outcomeFact },
  gives: { outcome: outcomeFact },
  async run(run, { choice, outcome }) {
    if (!choice || !outcome || run.durable.isChild || run.request.flow?.table) return undefined;
    await queueNext(run, choice.classification, "issue");
    const comment = sections(outcome.comment, flowWords.startsNow);
    return { outcome: { ...outcome, comment } };
  },
});

export const classifySteps = [classifyByLabel, recordClassification, dispatchClassified];
