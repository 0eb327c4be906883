import { failure } from "../../errors.ts";
import { inlineCode } from "../../github/safe-text.ts";

const afterLimit = {
  turns:
    "`@kody retry` goes on from here with as many turns again; `agent.maxTurns` in kody.config.json sets the limit.",
  time: "`@kody retry` goes on from here with as much time again; `agent.timeoutMinutes` in kody.config.json sets the limit.",
  budget: "`@kody retry` goes on from here with a new budget for the run, and `@kody retry --budget 10` sets its size.",
  loop: "`@kody retry --model <provider/model>` goes on with another model, or give a new command with more guidance.",
};

export const agentWords = {
  limitReached: ({ limit, what, advice }: { limit: keyof typeof afterLimit; what: string; advice?: string }) =>
    failure(
      "limit",
      limit === "loop" ? `The agent was stopped: ${what}.` : `The agent reached ${what}.`,
      advice ?? afterLimit[limit],
    ),
  unanswered: (requests: number, detail: string) =>
    failure(
      "model",
      `${requests} requests in a row broke off before the model had answered, and each may have been billed. ${detail}`,
      "`@kody retry` goes on from here, and `@kody retry --model <provider/model>` does so with another model.",
    ),
  switched: (from: string, to: string, reason: string) => `Switched from \`${from}\` to \`${to}\`: ${reason}`,
  noToolchain: (missing: { what: string; reason: string }[]) =>
    failure(
      "toolchain",
      `Kody's machine lacks what this project needs: ${missing.map(({ what, reason }) => inlineCode(`${what} ${reason}`)).join("; ")}.`,
      "Ask Kody's operator to install it or to check the mirror, or name other commands under `setup` and `quality` in kody.config.json.",
    ),

  noPrompt: () => failure("profile", "The agent has no prompt, since `composePrompt` was skipped."),
  giveMore: (again: string) => `Reply with \`@kody ${again} <what it needs to know>\` to try again.`,
  gaveUp: (summary: string) => `The agent could not do it.\n\n${summary}`,
  artifactTooLong: (name: string, limit: number) =>
    failure(
      "limit",
      `The artifact \`${name}\` is longer than ${limit} characters.`,
      "Repeat the command, and ask for something shorter.",
    ),
  emptyArtifact: (name: string) => [`The agent's ${name} is empty.`, "`@kody retry` tries again."] as const,
  stepOfFlow: (flow: string) => `A step of \`${flow}\`. The state comment shows what follows.`,
  artifactReady: (name: string, url: string, next: string) => `[The ${name}](${url}) is ready. ${next}`,
  afterPlan: "`@kody implement` follows it, and `@kody plan <what to change>` revises it.",
  afterResearch: "`@kody plan <your answers>` builds on it.",
  noDepartures: "The agent did not say whether it kept to the plan.",
  noTemplate: (command: string) => failure("profile", `\`${command}\` has no prompt.md, and no prompt for this mode.`),
  noArtifactToApprove: (artifactName: string) =>
    failure(
      "input",
      `This task has no artifact ${inlineCode(artifactName)} to approve.`,
      "Run the command that makes it first. If this one does, list `persistArtifacts` before `approval`.",
    ),
  artifactMissing: (command: string, artifact: string, maker: string | undefined) =>
    failure(
      "input",
      `\`${command}\` needs the artifact \`${artifact}\`, and this task has none.`,
      maker ? `\`@kody ${maker}\` makes it.` : "No command of this repository lists it under `output.artifacts`.",
    ),
};
