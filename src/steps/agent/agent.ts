import { z } from "zod";
import { KodyError } from "../../errors.ts";
import { bullets, sections } from "../../markdown.ts";
import { renderTemplate } from "../../profile/templates.ts";
import { Halt } from "../../runner/halt.ts";
import { defineStep, type StepRun } from "../../runner/step.ts";
import type { End } from "../../store/run-record.ts";
import { describeUnseen, formatComments } from "../../thread/discussion.ts";
import { recall } from "../../thread/memory.ts";
import { issueFact, outcomeFact, promptFact, replyFact, resultFact, resultSchema, skipAgentFact } from "../facts.ts";
import { baseName } from "../names.ts";
import { prFact } from "../target-pull.ts";

/** The state comment has room for a summary of each command, but not for a whole plan. */
const SUMMARY_IN_STATE = 1500;

/** The tokens that need no step, besides `args.<name>`. */
export const standingTokens = [
  "repoOwner",
  "repoName",
  "defaultBranch",
  "systemPromptAppend",
  "toolsUsage",
  "requestBlock",
  "memoryBlock",
] as const;

export const composePrompt = defineStep({
  name: "composePrompt",
  describe: "Fills the tokens of `prompt.md`, or of `prompts/<mode>.md` for the argument `mode`.",
  gives: { prompt: promptFact },
  async run(run) {
    const { profile, args, request } = run;
    const template = profile.files[`prompts/${args.mode}.md`] ?? profile.files["prompt.md"];
    if (template === undefined)
      throw new KodyError("profile", `\`${profile.name}\` has no prompt.md, and no prompt for this mode.`);
    const facts = await recall(run.services, request.repo.id);
    const blocks = {
      requestBlock: request.text && `# The request from ${request.by}\n\n${request.text}`,
      memoryBlock:
        facts.length > 0
          ? `# What the maintainers asked you to remember\n\n${bullets(facts.map(({ text, by }) => `${text} (${by})`))}`
          : "",
    };
    const tools = profile.cliTools.map(({ name, usage, allowedUses }) =>
      [name, usage, allowedUses.join(", ")].filter(Boolean).join(": "),
    );
    const standing: Record<(typeof standingTokens)[number], unknown> = {
      repoOwner: request.repo.owner,
      repoName: request.repo.name,
      defaultBranch: baseName(run),
      systemPromptAppend: profile.agent.systemPromptAppend,
      toolsUsage: bullets(tools),
      ...blocks,
    };
    const view = { ...standing, args, ...run.view() };
    // Blocks that turn out empty leave no gaps; the text inside a token stays as it was typed.
    const paragraphs = template.split(/\n{2,}/).map((paragraph) => renderTemplate(paragraph, view).trimEnd());
    const prompt = sections(...paragraphs);
    // What a person said is never lost to a template that has no place for it.
    const isShown = (text: string) => prompt.includes(text.trim());
    for (const thread of [run.find(issueFact), run.find(prFact)?.discussion]) {
      const unseen = thread && isShown(formatComments(thread)) && describeUnseen(thread);
      if (unseen) run.progress.notice(unseen);
    }
    const { hosts } = run.config.network;
    return {
      prompt: sections(
        prompt,
        hosts.length > 0 && `Besides package registries, your sandbox reaches ${hosts.join(", ")}.`,
        !isShown(blocks.memoryBlock) && blocks.memoryBlock,
        !isShown(request.text) && blocks.requestBlock,
      ),
    };
  },
});

export const skipAgent = defineStep({
  name: "skipAgent",
  describe: "Runs no agent.",
  gives: { skipAgent: skipAgentFact },
  run: async () => ({ skipAgent: true }),
});

export const agent = defineStep({
  name: "agent",
  describe: "Lets the agent work on the prompt. Kody puts it between preflight and postflight.",
  label: "Work on the task",
  gives: { reply: replyFact },
  async run(run) {
    if (run.find(skipAgentFact) || run.find(outcomeFact)?.status === "failed") return undefined;
    const text = run.find(promptFact);
    if (text === undefined)
      throw new KodyError("profile", "The agent has no prompt, since `composePrompt` was skipped.");
    const reply = await run.agent.converse(run.at, { key: "prompt", text });
    return reply instanceof Halt ? reply : { reply };
  },
});

export function actionType({ profile, args }: StepRun, suffix: string): string {
  const stem = typeof args.mode === "string" ? args.mode.toUpperCase().replace(/[^A-Z0-9]+/g, "_") : profile.actionStem;
  return `${stem}_${suffix}`;
}

export function failedOutcome(run: StepRun, reason: string, more: string | false = false): End {
  return {
    status: "failed",
    type: actionType(run, "FAILED"),
    payload: { ...run.find(outcomeFact)?.payload, reason: reason.slice(0, SUMMARY_IN_STATE) },
    headline: reason.split("\n", 1).join().slice(0, 500),
    comment: sections(`⚠️ **\`${run.profile.name}\` failed.** ${reason}`, more),
  };
}

export function readReply(run: StepRun, reply: Record<string, unknown>) {
  const result = resultSchema.parse(reply);
  if (result.blocked) {
    // Prose would start the default command, which changes code. So would words after a command that takes none.
    const again = run.profile.inputs.some((input) => input.bindsCommentRest) ? run.profile.name : "retry --fresh";
    return {
      result,
      outcome: failedOutcome(
        run,
        `The agent could not do it.\n\n${result.summary}`,
        `Reply with \`@kody ${again} <what it needs to know>\` to try again.`,
      ),
    };
  }
  const payload = { commitMessage: result.commit_message ?? "", summary: result.summary.slice(0, SUMMARY_IN_STATE) };
  const outcome: End = { status: "succeeded", type: actionType(run, "COMPLETED"), payload, headline: "Done." };
  return { result, outcome };
}

export const parseAgentResult = defineStep({
  name: "parseAgentResult",
  describe: "Turns the agent's result into the action `<STEM>_COMPLETED` or `<STEM>_FAILED`, with `prSummary`.",
  gives: { result: resultFact, outcome: outcomeFact },
  async run(run) {
    const reply = run.find(replyFact);
    const failed = run.find(outcomeFact)?.status === "failed";
    if (reply) return { ...readReply(run, reply), ...(failed && { outcome: undefined }) };
    const notRun: End = { status: "succeeded", type: "AGENT_NOT_RUN", payload: {}, headline: "Done." };
    return { outcome: run.find(outcomeFact) ?? notRun };
  },
});

export const postAgentComment = defineStep({
  name: "postAgentComment",
  describe: "Posts the agent's summary as a comment, under `heading` if one is given. `onlyAlone`: not in a flow.",
  with: z.object({ heading: z.string().optional(), onlyAlone: z.boolean().default(false) }),
  gives: { outcome: outcomeFact },
  async run(run, _needs, { heading, onlyAlone }) {
    if (onlyAlone && (run.at.scope !== "" || run.request.flow)) return undefined;
    const [result, outcome] = [run.find(resultFact), run.find(outcomeFact)];
    if (!result || outcome?.status !== "succeeded") return undefined;
    const text = result.summary || `\`\`\`json\n${JSON.stringify(run.find(replyFact), null, 2)}\n\`\`\``;
    // A scheduled run has no thread. Its answer is on its page.
    if (!run.request.place) return { outcome: { ...outcome, comment: sections(text, outcome.comment) } };
    const { url } = await run.say(
      "answer",
      sections(heading && `## ${renderTemplate(heading, { args: run.args })}`, text),
    );
    return { outcome: { ...outcome, headline: `[Answered](${url}).` } };
  },
});
