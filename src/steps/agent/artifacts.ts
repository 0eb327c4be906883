import { z } from "zod";
import { valueAt } from "../../profile/templates.ts";
import { outcomeFact, variablesFact } from "../../runner/step.ts";
import type { Artifact } from "../../thread/task-state.ts";
import { agentWords } from "../../thread/wording/agent.ts";
import { showArtifact } from "../../thread/wording/artifacts.ts";
import { replyFact } from "../../work/agent/session.ts";
import { noteOutsideText, vettedState } from "../../work/context/outside.ts";
import { resultFact } from "../facts.ts";
import { defineStep, failed, type StepContext } from "../step.ts";
import { readReply } from "./agent.ts";
import { taskStateFact } from "./context.ts";

const ARTIFACT_LIMIT = 200_000;

export const resolveArtifacts = defineStep({
  name: "resolveArtifacts",
  describe: "Gives the task's artifacts as `artifacts.<name>`, and stops if one that the profile requires is missing.",
  gives: { taskState: taskStateFact },
  async run(run) {
    const task = await run.thread.task();
    const { state } = task;
    const missing = run.profile.inputArtifacts.find(
      ({ name, required }) => required && !Object.hasOwn(state.artifacts, name),
    );
    if (!missing) {
      // The profile asks for them by name, so it also gets those that no approval covers.
      const hasUnvetted = Object.keys(vettedState(task).artifacts).length < Object.keys(state.artifacts).length;
      if (hasUnvetted && run.profile.runsAgent) await noteOutsideText(run.work, [], run.durable.at.scope);
      return { taskState: state };
    }
    const maker = [...run.catalog.profiles.values()].find(({ outputArtifacts }) =>
      outputArtifacts.some(({ name }) => name === missing.name),
    );
    throw agentWords.artifactMissing(run.profile.name, missing.name, maker?.name);
  },
});

async function store(run: StepContext, name: string, made: { content: string; format: string; commentId?: number }) {
  if (made.content.length > ARTIFACT_LIMIT) {
    throw agentWords.artifactTooLong(name, ARTIFACT_LIMIT);
  }
  const createdAt = await run.durable.once(`created ${name}`, z.string(), () => new Date().toISOString());
  const artifact: Artifact = { ...made, producedBy: run.profile.name, createdAt };
  await run.thread.updateTask((task) => ({
    ...task,
    state: { ...task.state, artifacts: { ...task.state.artifacts, [name]: artifact } },
  }));
}

export const persistArtifacts = defineStep({
  name: "persistArtifacts",
  describe: "Stores the profile's `output.artifacts` on the task. Empty ones are left out.",
  traits: ["showsNoAnswer"],
  uses: { variables: variablesFact },
  async run(run, { variables }) {
    const { artifacts } = (await run.thread.task()).state;
    for (const { name, from, format } of run.profile.outputArtifacts) {
      const value = valueAt(variables?.data, from) ?? valueAt(variables, from) ?? "";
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
    uses: { result: resultFact, outcome: outcomeFact },
    gives: { outcome: outcomeFact },
    async run(run, { result, outcome }) {
      const { request, durable } = run;
      if (!result || !outcome) return undefined;
      const content = result.summary.trim();
      if (!content) throw failed(run, ...agentWords.emptyArtifact(name));

      const flow = !durable.isChild ? request.flow?.table?.command : request.command;
      const note = flow ? agentWords.stepOfFlow(flow) : next;
      const text = showArtifact(`${title} for issue #${request.task}`, content, note);
      const { id, url } = await run.thread.say(name, text, { number: request.task });
      await store(run, name, { content, format: "markdown", commentId: id });
      const headline = agentWords.artifactReady(name, url, next);
      const comment = request.place?.number === request.task ? undefined : headline;
      return { outcome: { ...outcome, headline, comment } };
    },
  });
}

export const postPlanComment = postArtifact("postPlanComment", {
  name: "plan",
  title: "Plan",
  next: agentWords.afterPlan,
});

export const postResearchComment = postArtifact("postResearchComment", {
  name: "research",
  title: "Research",
  next: agentWords.afterResearch,
});

export const requirePlanDeviations = defineStep({
  name: "requirePlanDeviations",
  describe: "If the task has a plan, the agent must say where it left it. It is reminded once, and then the run fails.",
  uses: { result: resultFact },
  gives: { reply: replyFact, result: resultFact, outcome: outcomeFact },
  async run(run, { result }) {
    if (!result || result.departures?.trim()) return undefined;
    const { plan } = vettedState(await run.thread.task()).artifacts;
    if (!plan || plan.denied) return undefined;
    const text =
      'Submit again, with the same summary and one more field, `departures`: where you left the plan and why, or "none".';
    const reply = await run.agent.converse(run.durable, { key: "departures", text });
    const again = readReply(run, reply);
    if (again.result.departures?.trim()) return again;
    throw failed(run, agentWords.noDepartures);
  },
});
