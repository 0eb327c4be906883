import { renderTemplate, type standingTokens } from "../../profile/templates.ts";
import { variablesFact } from "../../runner/step.ts";
import { describeUnseen, formatComments } from "../../thread/discussion.ts";
import { recall } from "../../thread/memory.ts";
import { agentWords } from "../../thread/wording/agent.ts";
import { bullets, sections } from "../../thread/wording/markdown.ts";
import { asksApproval, isSteered } from "../../work/context/outside.ts";
import { issueFact, promptFact } from "../facts.ts";
import { baseName, defineStep } from "../step.ts";
import { targetPullFact } from "../target-pull.ts";
import { describePort } from "../upkeep/port.ts";

const EXPLAIN_FOR_APPROVAL =
  "A maintainer will read your summary and your diff before anything is pushed. Whoever works on this task later gets that summary and not the outsiders' text, so state the problem and what is wanted in full, in your own words, with no links or images.";

export const composePrompt = defineStep({
  name: "composePrompt",
  describe: "Fills the tokens of `prompt.md`, or of `prompts/<mode>.md` for the argument `mode`.",
  uses: { variables: variablesFact, issue: issueFact, pr: targetPullFact },
  gives: { prompt: promptFact },
  async run(run, { variables, issue, pr }) {
    const { profile, args, request } = run;
    const template = profile.files[`prompts/${args.mode}.md`] ?? profile.files["prompt.md"];
    if (template === undefined) throw agentWords.noTemplate(profile.name);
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
    const view = { ...standing, args, ...variables?.data };
    // Blocks that turn out empty leave no gaps; the text inside a token stays as it was typed.
    const paragraphs = template.split(/\n{2,}/).map((paragraph) => renderTemplate(paragraph, view).trimEnd());
    const prompt = sections(...paragraphs);
    // What a person said is never lost to a template that has no place for it.
    const isShown = (text: string) => prompt.includes(text.trim());
    for (const thread of [issue, pr?.discussion]) {
      const unseen = thread && isShown(formatComments(thread)) && describeUnseen(thread);
      if (unseen) run.thread.progress.notice(unseen);
    }
    const { attempt, checkout } = run.work;
    const willAsk =
      checkout.isWritable &&
      asksApproval(attempt) &&
      (await isSteered(attempt, { scope: run.durable.at.scope, isAhead: true }));
    const { hosts } = run.config.network;
    return {
      prompt: sections(
        prompt,
        await describePort(run),
        willAsk && EXPLAIN_FOR_APPROVAL,
        hosts.length > 0 && `Besides package registries, your sandbox reaches ${hosts.join(", ")}.`,
        !isShown(blocks.memoryBlock) && blocks.memoryBlock,
        !isShown(request.text) && blocks.requestBlock,
      ),
    };
  },
});
