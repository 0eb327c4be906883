import { z } from "zod";
import { breaks, describePattern } from "../../github/rules.ts";
import { renderTemplate } from "../../profile/templates.ts";
import { outcomeFact } from "../../runner/step.ts";
import { agentWords } from "../../thread/wording/agent.ts";
import { runWords } from "../../thread/wording/endings.ts";
import { sections } from "../../thread/wording/markdown.ts";
import { setupWords } from "../../thread/wording/steps/setup.ts";
import { replyFact } from "../../work/agent/session.ts";
import { knownBaseline } from "../../work/baseline/overview.ts";
import { checkBranchRules } from "../../work/branch-rules.ts";
import { settleFork } from "../../work/forks.ts";
import { workOn } from "../attempts/index.ts";
import { promptFact, resultFact, resultSchema, skipAgentFact } from "../facts.ts";
import { actionType, completed, defineStep, failed, type StepContext, SUMMARY_IN_STATE } from "../step.ts";

export const skipAgent = defineStep({
  name: "skipAgent",
  describe: "Runs no agent.",
  traits: ["skipsAgent"],
  gives: { skipAgent: skipAgentFact },
  run: async () => ({ skipAgent: true }),
});

export const agent = defineStep({
  name: "agent",
  describe: "Lets the agent work on the prompt. Kody puts it between preflight and postflight.",
  label: "Work on the task",
  uses: { prompt: promptFact, isSkipped: skipAgentFact },
  gives: { reply: replyFact },
  async run(run, { prompt, isSkipped }) {
    const { agent, durable, work, thread, request } = run;
    if (isSkipped) return { skipped: true };
    if (prompt === undefined) throw agentWords.noPrompt();
    await settleFork(work, durable);
    // Either can refuse, which must come before the model is paid.
    const [rules] = await Promise.all([checkBranchRules(work, durable), work.submodules?.()]);
    const broken = work.checkout.isWritable && request.place && (await knownBaseline(work))?.broken;
    if (broken) await thread.say("broken environment", setupWords.suggestion(broken));
    const patterns = rules.map((rule) => describePattern(rule, (pattern) => `\`${pattern}\``));
    const demand = `This repository's rules say that \`commit_message\` ${patterns.join(", and ")}.`;
    const reply = await workOn(run, sections(prompt, rules.length > 0 && demand));
    const { commit_message = "", blocked } = resultSchema.parse(reply);
    if (blocked || !rules.some((rule) => breaks(rule, commit_message))) return { reply };
    return { reply: await agent.converse(durable, { key: "commit message", text: `${demand} Submit again.` }) };
  },
});

/** The facts that follow from what the agent submitted. Fails the step if the agent gave up. */
export function readReply(run: StepContext, reply: Record<string, unknown>) {
  const result = resultSchema.parse(reply);
  if (result.blocked) {
    // Prose would start the default command, which changes code. So would words after a command that takes none.
    const again = run.profile.inputs.some((input) => input.bindsCommentRest) ? run.profile.name : "retry --fresh";
    const hint = agentWords.giveMore(again);
    throw failed(run, agentWords.gaveUp(result.summary), hint, { reply, result });
  }
  const payload = { commitMessage: result.commit_message ?? "", summary: result.summary.slice(0, SUMMARY_IN_STATE) };
  return { reply, result, outcome: completed(run, runWords.done, { payload }) };
}

export const parseAgentResult = defineStep({
  name: "parseAgentResult",
  describe: "Turns the agent's result into the action `<STEM>_COMPLETED` or `<STEM>_FAILED`, with `prSummary`.",
  traits: ["showsNoAnswer"],
  uses: { reply: replyFact, outcome: outcomeFact },
  gives: { result: resultFact, outcome: outcomeFact },
  run: async (run, { reply, outcome }) =>
    reply ? readReply(run, reply) : { outcome: outcome ?? completed(run, runWords.done, { type: "AGENT_NOT_RUN" }) },
});

export const postAgentComment = defineStep({
  name: "postAgentComment",
  describe: "Posts the agent's summary as a comment, under `heading` if one is given. `onlyAlone`: not in a flow.",
  with: z.object({ heading: z.string().optional(), onlyAlone: z.boolean().default(false) }),
  uses: { reply: replyFact, result: resultFact, outcome: outcomeFact },
  gives: { outcome: outcomeFact },
  async run(run, { reply, result, outcome }, { heading, onlyAlone }) {
    if (onlyAlone && (run.durable.isChild || run.request.flow)) return undefined;
    if (!result || !outcome) return undefined;
    const text = result.summary || `\`\`\`json\n${JSON.stringify(reply, null, 2)}\n\`\`\``;
    // A scheduled run has no thread. Its answer is on its page.
    if (!run.request.place) return { outcome: { ...outcome, comment: sections(text, outcome.comment) } };
    const { url } = await run.thread.say(
      "answer",
      sections(heading && `## ${renderTemplate(heading, { args: run.args })}`, text),
    );
    return { outcome: { ...outcome, headline: `[Answered](${url}).` } };
  },
});

export const recordOutcome = defineStep({
  name: "recordOutcome",
  describe: "Sets the action to `<STEM>_COMPLETED` or `<STEM>_FAILED`, by whether any step has failed.",
  traits: ["showsNoAnswer"],
  afterFailure: true,
  uses: { outcome: outcomeFact },
  gives: { outcome: outcomeFact },
  async run(run, { outcome = completed(run) }) {
    const hasFailed = outcome.status === "failed";
    const payload = { exitCode: hasFailed ? 1 : 0, ...outcome.payload };
    return { outcome: { ...outcome, type: actionType(run, hasFailed ? "FAILED" : "COMPLETED"), payload } };
  },
});

export const notifyTerminal = defineStep({
  name: "notifyTerminal",
  describe: "Makes a run that succeeds end with a comment, under `label`. One that fails always does.",
  with: z.object({ label: z.string().optional() }),
  traits: ["showsNoAnswer"],
  uses: { outcome: outcomeFact },
  gives: { outcome: outcomeFact },
  async run(run, { outcome = completed(run) }, { label = run.profile.name }) {
    return { outcome: { ...outcome, comment: sections(`✅ **${label}** has finished.`, outcome.comment) } };
  },
});
