import { z } from "zod";
import { type Args, bindInputs } from "../command/inputs.ts";
import type { RunOptions } from "../command/options.ts";
import { pushedAt } from "../github/checks.ts";
import { lockedThread } from "../github/failure.ts";
import { withCurrentHead } from "../github/pulls.ts";
import { pullSchema } from "../github/schemas.ts";
import { profileFrom } from "../profile/catalog.ts";
import { canMerge, canReach, commandsWithin } from "../profile/flows.ts";
import { hasTrait } from "../profile/plan.ts";
import type { Profile } from "../profile/types.ts";
import { startRun } from "../runner/start.ts";
import type { RunRequest } from "../store/run-record.ts";
import { createTrust } from "../thread/discussion.ts";
import { takeSnapshot } from "../thread/snapshot.ts";
import { attemptWords } from "../thread/wording/attempts.ts";
import { commandWords } from "../thread/wording/commands.ts";
import { delayWords } from "../thread/wording/delays.ts";
import { forgetRepairs } from "./ci-events.ts";
import { replyToRun, sayToRun } from "./controls.ts";
import { type Command, placeOf } from "./replies.ts";
import { baseFor, keepBase } from "./task-base.ts";

const TOGETHER_MS = 60_000;

export type Asked = { name: string; args: Args; text: string } & RunOptions;

export async function queueCommand(command: Command, asked: Asked, trigger: RunRequest["trigger"]): Promise<void> {
  const { services, api, event, catalog, task, live } = command;
  const { subject, source, sender } = event;
  const profile = profileFrom(catalog, asked.name);
  // A webhook that was missed or delayed can arrive after the `cancel` that was meant for it.
  if (Date.parse(event.at) < task.cancelledAt) {
    throw commandWords.askedBeforeCancel(profile.name);
  }
  // A label and a comment are one request if they come together, or if the work asked for is under way.
  const isTwin = ({ request, status, createdAt }: (typeof live)[number]) => {
    const isTogether = Date.parse(event.at) - createdAt < TOGETHER_MS;
    const isSame = request.command === profile.name && (isTogether || status !== "parked");
    return trigger === "label" ? isTogether || isSame : request.trigger === "label" && isSame && !asked.text;
  };
  if (live.some(isTwin)) return;
  const { base, args } = await checkCommand(command, profile, asked);
  const [seen] = await Promise.all([pullAsSeen(command, profile), forgetRepairs(services, task)]);
  const snapshot = await takeSnapshot(api, task.number, {
    subject,
    comments: await command.comments(),
    trust: createTrust(api, { [sender.login]: sender.type !== "Bot" }),
    limits: catalog.config.issueContext,
    asOf: Date.parse(event.at),
    // What writers add while a command is put off is meant for it.
    before: source.type === "comment" && !event.due ? source.id : undefined,
  });
  await keepBase(command, base);
  await startRun(services, {
    cause: event.id,
    profile,
    snapshot: { ...snapshot, head: seen?.head },
    request: {
      repo: event.repo,
      task: task.number,
      title: subject.title,
      args,
      ...base,
      // In an issue's own body, the text is the issue, and the agent reads that anyway.
      text: source.type === "issue" ? "" : withPlace(event, asked.text),
      model: asked.model,
      budget: asked.budget,
      attempts: asked.attempts,
      by: sender.login,
      trigger,
      place: placeOf(event),
      commit: catalog.commit,
      askedAt: Date.parse(event.at),
      dueAt: event.due?.at,
      delivery: event.delivery,
    },
  });
}

/** Throws whatever speaks against the command as things stand. Gives its base, and its arguments with their target. */
export async function checkCommand(command: Command, profile: Profile, asked: Asked) {
  const { subject } = command.event;
  if (subject.locked) throw lockedThread(subject.number);
  if ((asked.attempts ?? 1) > 1 && !canReach(profile, command.catalog, "repairsWork"))
    throw attemptWords.notForCommand(profile.name);
  const base = await baseFor(command, profile, asked.base);
  const isPort = base.portOf !== undefined;
  if (
    !subject.open &&
    !isPort &&
    commandsWithin(profile, command.catalog).some((one) => hasTrait(one, "opensBranch"))
  ) {
    throw commandWords.closed(subject.type);
  }
  // A person's merged pull request stands in for the issue.
  const target =
    isPort && !profile.targets.includes("pr") ? { issue: command.task.number } : targetOf(command, profile);
  return { base, args: bindInputs(profile.inputs, { ...asked.args, ...target }) };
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
  throw commandWords.wrongTarget(profile.name, subject.type);
}

/** Prose answers the open question, else joins the active run, else goes to the default command. */
export async function hearProse(command: Command, prose: { text: string } & RunOptions): Promise<void> {
  const { services, event, live } = command;
  const actor = { id: event.id, by: event.sender.login };
  const { text } = prose;
  if (text && event.source.type !== "issue" && !prose.base && !prose.attempts && !event.due) {
    const asking = live.findLast(({ wait }) => wait?.kind === "answer");
    if (asking && (await replyToRun(services, asking, actor, { text }))) return;
    const active =
      live.find(({ status }) => status === "running") ??
      live.find(({ status, wait }) => status === "queued" || wait?.kind === "cooldown");
    const message = { text: withPlace(event, text), event: JSON.stringify(event) };
    if (active && !event.late && (await sayToRun(services, active, actor, message))) return;
  }
  const trigger = event.source.type === "label" ? "label" : text ? "prose" : "command";
  await queueCommand(command, asDefaultCommand(command, prose), trigger);
}

export function asDefaultCommand({ event, catalog }: Command, prose: { text: string } & RunOptions): Asked {
  const { defaultImplementation, defaultPrImplementation } = catalog.config;
  const name = event.subject.type === "pr" && !prose.base ? defaultPrImplementation : defaultImplementation;
  const rest = profileFrom(catalog, name).inputs.find((input) => input.bindsCommentRest);
  return { ...prose, name, args: rest && prose.text ? { [rest.name]: prose.text } : {} };
}

const headSchema = pullSchema.shape.head.extend({
  repo: z.object({ id: z.number(), pushed_at: z.string().nullish() }).nullable(),
});

/** An order to merge is about the commit that the person saw, however long it then waits for its turn. */
export async function pullAsSeen({ api, event, catalog, task }: Command, profile: Profile) {
  const pr = event.subject.type === "pr" ? event.subject.number : task.pr;
  if (!pr || !canMerge(profile, catalog)) return undefined;
  const pull = await api.get(`pulls/${pr}`, pullSchema.extend({ head: headSchema }));
  const seen = event.due?.seen;
  if (seen && seen.base !== pull.base.ref) throw delayWords.baseChanged(pull.base.ref);
  if (seen) return seen;
  const { sha, repo } = (await withCurrentHead(api, pull)).head;
  // A comment's webhook names no commit, and after an outage it arrives late. Of a fork, GitHub tells only the last push.
  const isFork = repo?.id !== api.repo.id;
  const at = isFork ? Date.parse(repo?.pushed_at ?? "") : await pushedAt(api, sha);
  if (!at || at <= Date.parse(event.at)) return { head: sha, base: pull.base.ref };
  throw commandWords.pushedSince(isFork ? undefined : sha);
}
