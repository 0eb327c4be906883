import type { RunOptions } from "../command/arguments.ts";
import type { Args } from "../command/inputs.ts";
import { KodyError } from "../errors.ts";
import { lockedThread } from "../github/failure.ts";
import { profileFrom } from "../profile/catalog.ts";
import { commandsWithin } from "../profile/flows.ts";
import { lists } from "../profile/plan.ts";
import type { Profile } from "../profile/types.ts";
import { startRun } from "../runner/start.ts";
import type { RunRequest } from "../store/run-record.ts";
import { createTrust } from "../thread/discussion.ts";
import { takeSnapshot } from "../thread/snapshot.ts";
import { replyToRun, sayToRun } from "./controls.ts";
import { type Command, placeOf } from "./conversation.ts";
import { forgetRepairs } from "./repairs.ts";
import { headAsSeen } from "./seen-head.ts";

const TOGETHER_MS = 60_000;

type Asked = { name: string; args: Args; text: string } & RunOptions;

export async function queueCommand(command: Command, asked: Asked, trigger: RunRequest["trigger"]): Promise<void> {
  const { services, api, event, catalog, task, live } = command;
  const { subject, source, sender } = event;
  const profile = profileFrom(catalog, asked.name);
  // A webhook that was missed or delayed can arrive after the `cancel` that was meant for it.
  if (Date.parse(event.at) < task.cancelledAt) {
    throw new KodyError("input", `\`${profile.name}\` was asked for before a \`cancel\`, so it was not started.`, {
      hint: "Repeat the command if you still want it.",
    });
  }
  // A label and a comment are one request if they come together, or if the work asked for is under way.
  const isTwin = ({ request, status, createdAt }: (typeof live)[number]) => {
    const isTogether = Date.parse(event.at) - createdAt < TOGETHER_MS;
    const isSame = request.command === profile.name && (isTogether || status !== "parked");
    return trigger === "label" ? isTogether || isSame : request.trigger === "label" && isSame && !asked.text;
  };
  if (live.some(isTwin)) return;
  if (subject.locked) throw lockedThread(subject.number);
  if (!subject.open && commandsWithin(profile, catalog).some((one) => lists(one, "runFlow"))) {
    throw new KodyError("input", `This ${subject.type === "pr" ? "pull request" : "issue"} is closed.`, {
      hint: "Reopen it, then repeat the command.",
    });
  }

  const target = targetOf(command, profile);
  const [head] = await Promise.all([headAsSeen(command, profile), forgetRepairs(services, task)]);
  const snapshot = await takeSnapshot(api, task.number, {
    subject,
    comments: await command.comments(),
    trust: createTrust(api, { [sender.login]: sender.type !== "Bot" }),
    limits: catalog.config.issueContext,
    asOf: Date.parse(event.at),
    before: source.type === "comment" ? source.id : undefined,
  });
  await startRun(services, {
    cause: event.id,
    profile,
    snapshot: { ...snapshot, head },
    request: {
      repo: event.repo,
      task: task.number,
      title: subject.title,
      args: { ...asked.args, ...target },
      // In an issue's own body, the text is the issue, and the agent reads that anyway.
      text: source.type === "issue" ? "" : withPlace(event, asked.text),
      model: asked.model,
      budget: asked.budget,
      by: sender.login,
      trigger,
      place: placeOf(event),
      commit: catalog.commit,
      askedAt: Date.parse(event.at),
      delivery: event.delivery,
    },
  });
}

/** In an inline comment, "this" is the line that it stands on. */
function withPlace({ source }: Command["event"], text: string): string {
  if (source.type !== "inline" || !text) return text;
  return `About ${source.path}${source.line ? `, line ${source.line}` : ""}:\n${text}`;
}

/** A command for pull requests goes from an issue to the task's pull request, and the reverse. */
function targetOf({ event: { subject }, task }: Command, profile: Profile): Args {
  if (profile.targets.includes(subject.type)) return { [subject.type]: subject.number };
  if (subject.type === "issue" && task.pr) return { pr: task.pr };
  if (subject.type === "pr" && task.number !== subject.number) return { issue: task.number };
  const message =
    subject.type === "issue"
      ? `\`${profile.name}\` works on a pull request, and this issue has none yet.`
      : `\`${profile.name}\` works on an issue, and this pull request was not opened for one by Kody.`;
  const hint = subject.type === "issue" ? "`@kody implement` opens one." : "`@kody help` lists what works here.";
  throw new KodyError("input", message, { hint });
}

/** Prose answers the open question, else joins the active run, else goes to the default command. */
export async function hearProse(command: Command, prose: { text: string } & RunOptions): Promise<void> {
  const { services, event, catalog, live } = command;
  const actor = { id: event.id, by: event.sender.login };
  const { text } = prose;
  if (text && event.source.type !== "issue") {
    const asking = live.findLast(({ wait }) => wait?.kind === "answer");
    if (asking && (await replyToRun(services, asking, actor, { text }))) return;
    const active =
      live.find(({ status }) => status === "running") ??
      live.find(({ status, wait }) => status === "queued" || wait?.kind === "cooldown");
    const message = { text: withPlace(event, text), event: JSON.stringify(event) };
    if (active && !event.late && (await sayToRun(services, active, actor, message))) return;
  }
  const { defaultImplementation, defaultPrImplementation } = catalog.config;
  const name = event.subject.type === "pr" ? defaultPrImplementation : defaultImplementation;
  const rest = profileFrom(catalog, name).inputs.find((input) => input.bindsCommentRest);
  const trigger = event.source.type === "label" ? "label" : text ? "prose" : "command";
  await queueCommand(command, { ...prose, name, args: rest && text ? { [rest.name]: text } : {} }, trigger);
}
