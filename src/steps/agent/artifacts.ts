import { z } from "zod";
import { KodyError } from "../../errors.ts";
import { valueAt } from "../../profile/templates.ts";
import { contextOf } from "../../runner/execute.ts";
import { Halt } from "../../runner/halt.ts";
import { defineStep, type StepRun } from "../../runner/step.ts";
import type { Artifact } from "../../thread/task-state.ts";
import { showArtifact } from "../../thread/wording/artifacts.ts";
import { outcomeFact, replyFact, resultFact } from "../facts.ts";
import { failedOutcome, readReply } from "./agent.ts";
import { taskStateFact } from "./context.ts";

const ARTIFACT_LIMIT = 200_000;

export const resolveArtifacts = defineStep({
  name: "resolveArtifacts",
  describe: "Gives the task's artifacts as `artifacts.<name>`, and stops if one that the profile requires is missing.",
  gives: { taskState: taskStateFact },
  async run(run) {
    const { state } = await run.task();
    const missing = run.profile.inputArtifacts.find(
      ({ name, required }) => required && !Object.hasOwn(state.artifacts, name),
    );
    if (!missing) return { taskState: state };
    const maker = [...run.catalog.profiles.values()].find(({ outputArtifacts }) =>
      outputArtifacts.some(({ name }) => name === missing.name),
    );
    throw new KodyError(
      "input",
      `\`${run.profile.name}\` needs the artifact \`${missing.name}\`, and this task has none.`,
      {
        hint: maker
          ? `\`@kody ${maker.name}\` makes it.`
          : "No command of this repository lists it under `output.artifacts`.",
      },
    );
  },
});

async function store(run: StepRun, name: string, made: { content: string; format: string; commentId?: number }) {
  if (made.content.length > ARTIFACT_LIMIT) {
    throw new KodyError("limit", `The artifact \`${name}\` is longer than ${ARTIFACT_LIMIT} characters.`, {
      hint: "Repeat the command, and ask for something shorter.",
    });
  }
  const createdAt = await run.once(`created ${name}`, z.string(), () => new Date().toISOString());
  const artifact: Artifact = { ...made, producedBy: run.profile.name, createdAt };
  await run.updateTask((task) => ({
    ...task,
    state: { ...task.state, artifacts: { ...task.state.artifacts, [name]: artifact } },
  }));
}

export const persistArtifacts = defineStep({
  name: "persistArtifacts",
  describe: "Stores the profile's `output.artifacts` on the task, unless the run has failed. Empty ones are left out.",
  async run(run) {
    if (run.find(outcomeFact)?.status === "failed") return undefined;
    const context = contextOf(run);
    const { artifacts } = (await run.task()).state;
    for (const { name, from, format } of run.profile.outputArtifacts) {
      const value = valueAt(context.data, from) ?? valueAt(context, from) ?? "";
      const content = typeof value === "string" ? value.trim() : JSON.stringify(value);
      // One that is unchanged keeps the comment that shows it.
      if (content && content !== artifacts[name]?.content) await store(run, name, { content, format });
    }
    return undefined;
  },
});

/** Posts the agent's summary on the task's issue, and keeps it as the artifact of that name. */
function postArtifact(step: string, { name, title, next }: { name: string; title: string; next: string }) {
  return defineStep({
    name: step,
    describe: `Posts the agent's summary on the issue, and stores it as the artifact \`${name}\`.`,
    gives: { outcome: outcomeFact },
    async run(run) {
      const { request, at } = run;
      const [result, outcome] = [run.find(resultFact), run.find(outcomeFact)];
      if (!result || outcome?.status !== "succeeded") return undefined;
      const content = result.summary.trim();
      if (!content)
        return { outcome: failedOutcome(run, `The agent's ${name} is empty.`, "`@kody retry` tries again.") };

      const flow = at.scope === "" ? request.flow?.table?.command : request.command;
      const note = flow ? `A step of \`${flow}\`. The state comment shows what follows.` : next;
      const text = showArtifact(`${title} for issue #${request.task}`, content, note);
      const { id, url } = await run.say(name, text, { number: request.task });
      await store(run, name, { content, format: "markdown", commentId: id });
      const headline = `[The ${name}](${url}) is ready. ${next}`;
      const comment = request.place?.number === request.task ? undefined : headline;
      return { outcome: { ...outcome, headline, comment } };
    },
  });
}

export const postPlanComment = postArtifact("postPlanComment", {
  name: "plan",
  title: "Plan",
  next: "`@kody implement` follows it, and `@kody plan <what to change>` revises it.",
});

export const postResearchComment = postArtifact("postResearchComment", {
  name: "research",
  title: "Research",
  next: "`@kody plan <your answers>` builds on it.",
});

export const requirePlanDeviations = defineStep({
  name: "requirePlanDeviations",
  describe: "If the task has a plan, the agent must say where it left it. It is reminded once, and then the run fails.",
  gives: { reply: replyFact, result: resultFact, outcome: outcomeFact },
  async run(run) {
    const result = run.find(resultFact);
    if (!result || result.departures?.trim() || run.find(outcomeFact)?.status === "failed") return undefined;
    const { plan } = (await run.task()).state.artifacts;
    if (!plan || plan.denied) return undefined;
    const text =
      'Submit again, with the same summary and one more field, `departures`: where you left the plan and why, or "none".';
    const reply = await run.agent.converse(run.at, { key: "departures", text });
    if (reply instanceof Halt) return reply;
    const again = readReply(run, reply);
    if (again.result.blocked || again.result.departures?.trim()) return { reply, ...again };
    return { outcome: failedOutcome(run, "The agent did not say whether it kept to the plan.") };
  },
});
