import { spending } from "../../figures.ts";
import { sections } from "../../markdown.ts";
import { defineStep, type StepRun } from "../../runner/step.ts";
import type { End } from "../../store/run-record.ts";
import { showPatch } from "../../thread/wording/endings.ts";
import { describeFailures, describeGates, describeHeldBack } from "../../thread/wording/pull-request.ts";
import { actionType } from "../agent/agent.ts";
import { checksFact, outcomeFact, pullFact, pushedFact, resultFact, skipAgentFact } from "../facts.ts";
import { shellFact } from "../shell/index.ts";

/** One result, from which the action, the status, the labels and the comment all follow. */
async function conclude(run: StepRun): Promise<End> {
  const [pull, pushed, checks] = [run.find(pullFact), run.find(pushedFact), run.find(checksFact)];
  const earlier = run.find(outcomeFact) ?? {
    status: "succeeded",
    type: actionType(run, "COMPLETED"),
    payload: {},
    headline: "",
  };
  const payload = { ...earlier.payload, ...(pull && { prUrl: pull.url }) };
  const summary = run.find(resultFact)?.summary;
  const cost = `<sub>${spending(run.progress.current)}</sub>`;
  const heldBack =
    pushed?.heldBack.length &&
    sections(describeHeldBack(pushed.heldBack), showPatch("Their patch", pushed.heldBackPatch));

  if (earlier.status === "failed") {
    const patch = pushed?.isNew ? "" : await run.checkout.patch();
    const where = pushed?.isNew
      ? `The work is pushed${pull ? ` to ${pull.url}` : ""}, and is not ready.`
      : "Nothing was pushed.";
    const next = checks && `Comment \`@kody <what to try>\` to go on${pushed?.isNew ? " from there" : ""}.`;
    const comment = sections(
      earlier.comment,
      where,
      checks && describeGates(checks),
      describeFailures(checks),
      patch && showPatch("The patch", patch),
      next,
      cost,
    );
    return { ...earlier, payload, headline: `${earlier.headline} ${where}`, comment };
  }

  if (pushed?.isNew || pull?.opened) {
    const headline = pull?.opened
      ? `Opened ${pull.url}.`
      : `Pushed ${pushed?.commit?.slice(0, 7)}${pull ? ` to ${pull.url}` : ""}.`;
    // On the issue, the request for a review is the notification. On the pull request, the asker gets an answer.
    const askedOnPull = pull !== undefined && run.request.place?.number === pull.number;
    const comment = askedOnPull
      ? sections(`✅ ${headline}`, summary, describeGates(checks), heldBack, cost)
      : undefined;
    return { ...earlier, payload, headline, comment };
  }

  // A script that decided against the agent has given the result.
  if (run.find(shellFact) && run.find(skipAgentFact) && !heldBack) return { ...earlier, payload };

  // Prose may be a question, and a second request may find the work done. A plain order that changed nothing has failed.
  const isFine = (run.request.trigger === "prose" || pull !== undefined) && !heldBack;
  return {
    status: isFine ? "succeeded" : "failed",
    type: actionType(run, "NO_CHANGE"),
    payload: { ...payload, reason: "no change" },
    headline: `Kody made no change${pull ? "" : ", so there is no pull request"}.`,
    comment: sections(
      `ℹ️ **Kody made no change${pull ? "" : ", so there is no pull request"}.**`,
      summary,
      checks && describeGates(checks),
      heldBack,
      cost,
    ),
  };
}

export const postIssueComment = defineStep({
  name: "postIssueComment",
  describe: "Sums up the push and the pull request as the run's result, with a comment where a person is needed.",
  gives: { outcome: outcomeFact },
  run: async (run) => ({ outcome: await conclude(run) }),
});
