import { hash } from "node:crypto";
import { z } from "zod";
import { statusOf } from "../../github/failure.ts";
import { ensureComment, findOwn } from "../../github/posts.ts";
import { listInlineComments } from "../../github/reviews.ts";
import { listsFeedbackActions } from "../../profile/original/replies.ts";
import { outcomeFact } from "../../runner/step.ts";
import { eventSchema } from "../../services/events.ts";
import { sections } from "../../thread/wording/markdown.ts";
import { reviewWords } from "../../thread/wording/steps/review.ts";
import { replyFact } from "../../work/agent/session.ts";
import { pushedFact, resultFact } from "../facts.ts";
import { defineStep, failed, type StepContext } from "../step.ts";
import { targetPullFact } from "../target-pull.ts";
import { answerMarker, commandThread, type Feedback, feedbackFact, markFixed } from "./feedback.ts";

const repliesSchema = z.object({ replies: z.array(z.object({ thread: z.coerce.number(), text: z.string() })) });

interface Answer {
  thread: number;
  readUpTo: number;
  text: string;
}

/** By the thread's number in the prompt. A repair round submits again, and need not repeat what it said before. */
function agentReplies({ agent }: StepContext): Map<number, string> {
  const replies = agent.results.flatMap((result) => repliesSchema.safeParse(result).data?.replies ?? []);
  return new Map(replies.filter(({ text }) => text.trim()).map(({ thread, text }) => [thread, text]));
}

/** The inline comments that reached the agent while it worked: the latest one's id, by thread. */
function heardInline(run: StepContext): Map<number, number> {
  return new Map(
    run.agent.heard.flatMap((mail) => {
      const event = mail.event ? eventSchema.parse(JSON.parse(mail.event)) : undefined;
      return event?.kind === "command" && event.source.type === "inline"
        ? [[event.source.thread, event.source.id]]
        : [];
    }),
  );
}

export const answerThreads = defineStep({
  name: "answerThreads",
  describe: "After `reportChange`: replies in each thread of the feedback with what was done.",
  needs: { pr: targetPullFact, feedback: feedbackFact, outcome: outcomeFact },
  uses: { pushed: pushedFact, result: resultFact },
  gives: { outcome: outcomeFact },
  async run(run, { pr, feedback, outcome, pushed, result }) {
    const commit = pushed?.isNew ? pushed.commit?.slice(0, 7) : undefined;
    const { answers, unanswered } = composeAnswers(run, feedback, result?.summary, commit);
    const rest = reviewWords.unanswered(
      unanswered.map(({ url }) => url),
      feedback.threadsLeftOut,
    );

    // Where the command was given, the run's result and the thread's answer are one comment.
    const here = answers.find(({ thread }) => thread === commandThread(run));
    if (here) here.text = sections(here.text, outcome.comment, rest);
    await postAnswers(run, pr.number, answers);
    if (outcome.status === "succeeded") await markFixed(run, feedback);
    return { outcome: { ...outcome, comment: here ? undefined : sections(outcome.comment, rest) || undefined } };
  },
});

function composeAnswers(
  run: StepContext,
  { threads }: Feedback,
  summary: string | undefined,
  commit: string | undefined,
) {
  const [replies, heard] = [agentReplies(run), heardInline(run)];
  const footer = reviewWords.pushedNote(commit);
  const asWhole = sections(reviewWords.asWhole, summary, footer);

  const answers = new Map<number, Answer>();
  for (const [thread, readUpTo] of heard) answers.set(thread, { thread, readUpTo, text: asWhole });
  for (const [index, { id, readUpTo }] of threads.entries()) {
    const own = replies.get(index + 1);
    const answer = { thread: id, readUpTo: Math.max(readUpTo, heard.get(id) ?? 0) };
    if (id === commandThread(run)) answers.set(id, { ...answer, text: own === summary ? "" : (own ?? "") });
    else if (own) answers.set(id, { ...answer, text: sections(own, footer) });
    // An agent that answered some threads has passed over the others. One that answered none spoke for all at once.
    else if (heard.has(id) || (commit && replies.size === 0)) answers.set(id, { ...answer, text: asWhole });
  }
  return { answers: [...answers.values()], unanswered: threads.filter(({ id }) => !answers.has(id)) };
}

async function postAnswers(run: StepContext, number: number, answers: Answer[]): Promise<void> {
  const { github } = run;
  const existing = answers.length > 0 ? await listInlineComments(github, number) : [];
  for (const { thread, readUpTo, text } of answers) {
    const key = hash("sha256", `${run.durable.runId} ${run.durable.key(String(thread))}`).slice(0, 16);
    const trailer = answerMarker(readUpTo, key);
    const matches = (body: string) => body.includes(trailer);
    if (await findOwn(github, existing, matches)) continue;
    const place = { number, inlineThread: thread };
    await ensureComment(
      github,
      place,
      { text, trailer, runLink: run.thread.runLink },
      { matches, lookFirst: false },
    ).catch((error) => {
      // The thread was deleted meanwhile.
      if (statusOf(error) !== 404) throw error;
    });
  }
}

export const requireFeedbackActions = defineStep({
  name: "requireFeedbackActions",
  describe: "Fails the run unless the agent said what it did: in `replies`, or in bullets under `FEEDBACK_ACTIONS:`.",
  uses: { reply: replyFact },
  gives: { outcome: outcomeFact },
  async run(run, { reply }) {
    if (!reply || agentReplies(run).size > 0 || listsFeedbackActions(reply)) return undefined;
    throw failed(run, ...reviewWords.noActions);
  },
});
