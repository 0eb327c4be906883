import type { Control } from "../command/interpret.ts";
import { inlineCode } from "../github/safe-text.ts";
import { isLive, type Wait } from "../store/run-record.ts";
import { forget, recall, remember } from "../thread/memory.ts";
import { whenReported } from "../thread/report.ts";
import { viewTask } from "../thread/sync.ts";
import { currentRun, idOf, updateTask } from "../thread/tasks.ts";
import { rewindWords } from "../thread/wording/attempts.ts";
import { commandWords } from "../thread/wording/commands.ts";
import { delayWords } from "../thread/wording/delays.ts";
import { helpText } from "../thread/wording/help.ts";
import { sections } from "../thread/wording/markdown.ts";
import { describeTask } from "../thread/wording/state-comment.ts";
import { passesOf } from "../work/passes.ts";
import { cancelRuns, canResume, replyToRun, resumeRun, signalTask, takeOverRun } from "./controls.ts";
import { delayedOf, dropDelayed } from "./delays.ts";
import { hearProse, queueCommand } from "./queue-command.ts";
import { type Command, reply, writeNowOrLater } from "./replies.ts";
import { resumeFromTurn } from "./rewind.ts";
import { behindWatch, unwatch } from "./watches.ts";

/** Control words act at once, whatever is running. */
export async function control(command: Command, meaning: Control): Promise<void> {
  const { services, event, task, live, catalog } = command;
  const actor = { id: event.id, by: event.sender.login };
  const waiting = (kind: Wait["kind"]) =>
    live.toSorted((a, b) => (a.wait?.since ?? 0) - (b.wait?.since ?? 0)).findLast(({ wait }) => wait?.kind === kind);
  const asProse = () =>
    hearProse(command, {
      text: meaning.original,
      model: meaning.model,
      budget: meaning.budget,
      attempts: meaning.attempts,
    });

  switch (meaning.name) {
    case "help":
      return reply(command, helpText(catalog));
    case "status": {
      const view = await viewTask(services, task);
      // An end that could not be posted at the time, as while the App was suspended, is posted now.
      if (view?.run.end)
        await writeNowOrLater(services, event, task.number, {
          type: "report",
          run: view.run.id,
          epoch: view.run.epoch,
        });
      const last = task.state.core.lastOutcome?.type;
      const delayed = delayWords.list(await delayedOf(services, idOf(task)));
      return reply(command, sections(view ? describeTask(view) : commandWords.nothingRunning(last), delayed));
    }
    case "cancel": {
      await updateTask(services, { repo: event.repo, task: task.number }, (now) => ({
        ...now,
        cancelledAt: Math.max(now.cancelledAt, Date.parse(event.at)),
      }));
      // A webhook can be late, and a cancel is not meant for what was asked for after it.
      const meant = live.filter(({ request }) => (request.askedAt ?? 0) <= Date.parse(event.at));
      const dropped = await dropDelayed(
        services,
        event,
        task.number,
        ({ at }) => Date.parse(at) <= Date.parse(event.at),
      );
      if (meant.length + dropped === 0) return reply(command, commandWords.nothingToCancel);
      return cancelRuns(services, meant, actor, `\`${actor.by}\` cancelled it.`);
    }
    case "unwatch":
      return unwatch(command);
    case "takeover": {
      const run = live.find(({ status }) => status === "running") ?? live.find(({ wait }) => wait?.kind !== "takeover");
      if (run && !waiting("takeover") && (await takeOverRun(services, run, actor))) return;
      const { branch } = task.state.core;
      return reply(command, commandWords.nothingToTakeOver(branch));
    }
    case "resume": {
      const run = waiting("takeover");
      if (run && (await replyToRun(services, run, actor, { text: meaning.note }))) return;
      return meaning.note ? asProse() : retry(command, { ...meaning, name: "retry", fresh: false });
    }
    case "approve":
    case "deny": {
      const run = waiting("approval");
      const denied = meaning.name === "deny";
      // What was typed before the request was posted, which can be long after the run parked, cannot be about it.
      const shownAt = run && (await whenReported(services, run).catch(() => undefined));
      const sawIt = shownAt && Date.parse(event.at) >= Date.parse(shownAt);
      if (run && sawIt && (await replyToRun(services, run, actor, { text: meaning.text, denied }))) return;
      if (denied && meaning.reason && !run) return asProse();
      return reply(command, run ? commandWords.answeredTooEarly : commandWords.nothingToApprove);
    }
    case "signal":
      return signalTask(services, { repo: event.repo, task: task.number }, actor, meaning.signal);
    case "retry":
      // Late, it is the note of a run that went on with no agent to hear it.
      if (event.late && meaning.text)
        return hearProse(command, { text: meaning.text, model: meaning.model, budget: meaning.budget });
      return retry(command, meaning);
    case "remember":
      await remember(services, event.repo.id, { ...actor, text: meaning.fact, at: event.at });
      return reply(command, commandWords.remembered);
    case "forget":
      await forget(services, event.repo.id, String(meaning.which), event.id);
      return reply(command, `Forgotten.\n\n${await listMemory(command)}`);
    case "memory":
      return reply(command, await listMemory(command));
  }
}

async function listMemory({ services, event }: Command): Promise<string> {
  const facts = await recall(services, event.repo.id);
  if (facts.length === 0) return commandWords.remembersNothing;
  return facts
    .map(({ text, by, at }, index) => `${index + 1}. ${text} (${inlineCode(by)}, ${at.slice(0, 10)})`)
    .join("\n");
}

async function retry(
  command: Command,
  { fresh: isAskedFresh, from, fromTurn, model, budget, attempts, text }: Extract<Control, { name: "retry" }>,
): Promise<void> {
  const { services, event, task } = command;
  const actor = { id: event.id, by: event.sender.login };
  const run = await behindWatch(command, await currentRun(services, idOf(task)));
  // Attempts are independent only if they start from nothing.
  const fresh = isAskedFresh || attempts !== undefined;
  const note = text ? { text, event: JSON.stringify(event) } : undefined;
  if (fresh && from) throw commandWords.freshWithFrom();
  if (fromTurn !== undefined && (fresh || from)) throw rewindWords.alone();
  // Whoever says `retry` may doubt a pass too.
  await passesOf(services.store, idOf(task)).forget();
  if (fromTurn !== undefined) return resumeFromTurn(services, run, actor, { turn: fromTurn, model, budget }, note);
  if (run && (isLive(run) || (!fresh && canResume(run, from)))) {
    return resumeRun(services, run, actor, { from, model, budget }, note);
  }
  // Without its journal, as after Redis was wiped, a run starts anew from what the task's state says.
  const name = run?.request.command ?? task.state.core.currentExecutable;
  if (!name || (!fresh && (run?.status ?? task.state.core.status) === "succeeded")) {
    throw commandWords.nothingToRetry(name);
  }
  const { issue, pr, ...args } = run?.request.args ?? {};
  const asked = { name, args, text: [run?.request.text, text].filter(Boolean).join("\n\n") };
  await queueCommand(
    command,
    {
      ...asked,
      model: model ?? run?.request.model,
      budget: budget ?? run?.request.budget,
      attempts: attempts ?? run?.request.attempts,
    },
    "command",
  );
}
