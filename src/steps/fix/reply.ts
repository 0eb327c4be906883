import { hash } from "node:crypto";
import { z } from "zod";
import { count } from "../../figures.ts";
import { statusOf } from "../../github/failure.ts";
import { ensureComment, findOwn } from "../../github/posts.ts";
import { listInlineComments } from "../../github/reviews.ts";
import { sections } from "../../markdown.ts";
import { parseMarkerReply } from "../../profile/original/replies.ts";
import { keyAt } from "../../runner/attempt.ts";
import { defineStep, type StepRun } from "../../runner/step.ts";
import { eventSchema } from "../../services/events.ts";
import { heardKeys } from "../../work/agent/host.ts";
import { failedOutcome } from "../agent/agent.ts";
import { outcomeFact, pushedFact, replyFact, resultFact } from "../facts.ts";
import { prFact } from "../target-pull.ts";
import { answerMarker } from "./answers.ts";
import { commandThread, type Feedback, feedbackFact } from "./feedback.ts";

const repliesSchema = z.object({ replies: z.array(z.object({ thread: z.coerce.number(), text: z.string() })) });

interface Answer {
  thread: number;
  readUpTo: number;
  text: string;
}

/** By the thread's number in the prompt. A repair round submits again, and need not repeat what it said before. */
function agentReplies({ journal, at }: StepRun): Map<number, string> {
  const submitted = journal.all("step").filter(({ scope }) => scope === at.scope);
  const replies = submitted.flatMap(({ gave }) => repliesSchema.safeParse(gave[replyFact.name]).data?.replies ?? []);
  return new Map(replies.filter(({ text }) => text.trim()).map(({ thread, text }) => [thread, text]));
}

/** The inline comments that reached the agent while it worked: the latest one's id, by thread. */
function heardInline(run: StepRun): Map<number, number> {
  const heard = heardKeys(run);
  return new Map(
    run.mailbox.all("say").flatMap((mail) => {
      const event = mail.event && heard.includes(mail.id) ? eventSchema.parse(JSON.parse(mail.event)) : undefined;
      return event?.kind === "command" && event.source.type === "inline"
        ? [[event.source.thread, event.source.id]]
        : [];
    }),
  );
}

export const answerThreads = defineStep({
  name: "answerThreads",
  describe: "After `postIssueComment`: replies in each thread of the feedback with what was done.",
  needs: { pr: prFact, feedback: feedbackFact, outcome: outcomeFact },
  gives: { outcome: outcomeFact },
  async run(run, { pr, feedback, outcome }) {
    // After a failure nothing is done yet, and the threads go on waiting.
    if (outcome.status !== "succeeded") return undefined;
    const { answers, unanswered } = composeAnswers(run, feedback);
    const links = unanswered.map(({ url }, index) => `[${index + 1}](${url})`).join(", ");
    const waiting = unanswered.length + feedback.threadsLeftOut;
    const rest =
      waiting > 0 &&
      `Still without an answer: ${count(waiting, "open thread")}${links && ` (${links})`}. \`@kody fix\` takes up what is left.`;

    // Where the command was given, the run's result and the thread's answer are one comment.
    const here = answers.find(({ thread }) => thread === commandThread(run));
    if (here) here.text = sections(here.text, outcome.comment, rest);
    await postAnswers(run, pr.number, answers);
    return { outcome: { ...outcome, comment: here ? undefined : sections(outcome.comment, rest) || undefined } };
  },
});

function composeAnswers(run: StepRun, { threads }: Feedback) {
  const [replies, heard, pushed] = [agentReplies(run), heardInline(run), run.find(pushedFact)];
  const summary = run.find(resultFact)?.summary;
  const commit = pushed?.isNew ? pushed.commit?.slice(0, 7) : undefined;
  const footer = `<sub>${commit ? `Kody pushed ${commit}.` : "Kody changed nothing."}</sub>`;
  const asWhole = sections("On the feedback as a whole:", summary, footer);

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

async function postAnswers(run: StepRun, number: number, answers: Answer[]): Promise<void> {
  const { api, runLink } = run;
  const existing = answers.length > 0 ? await listInlineComments(api, number) : [];
  for (const { thread, readUpTo, text } of answers) {
    const key = hash("sha256", `${run.id} ${keyAt(run, run.at, String(thread))}`).slice(0, 16);
    const trailer = answerMarker(readUpTo, key);
    const matches = (body: string) => body.includes(trailer);
    if (await findOwn(api, existing, matches)) continue;
    const place = { number, inlineThread: thread };
    await ensureComment(api, place, { text, trailer, runLink }, { matches, lookFirst: false }).catch((error) => {
      // The thread was deleted meanwhile.
      if (statusOf(error) !== 404) throw error;
    });
  }
}

export const requireFeedbackActions = defineStep({
  name: "requireFeedbackActions",
  describe: "Fails the run unless the agent said what it did: in `replies`, or in bullets under `FEEDBACK_ACTIONS:`.",
  gives: { outcome: outcomeFact },
  async run(run) {
    const reply = run.find(replyFact);
    if (!reply || run.find(outcomeFact)?.status === "failed" || agentReplies(run).size > 0) return undefined;
    const inSummary = parseMarkerReply(`DONE\n${reply.summary}`);
    const actions = reply.feedbackActions ?? (inSummary?.status === "done" && inSummary.feedbackActions);
    if (/^\s*([-*+]|\d+[.)])\s+\S/m.test(String(actions))) return undefined;
    const reason = "The agent did not list what it did about the feedback, under `FEEDBACK_ACTIONS:`.";
    return { outcome: failedOutcome(run, reason, "`@kody retry --fresh` starts again.") };
  },
});
