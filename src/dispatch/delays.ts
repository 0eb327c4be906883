import { type Delay, dueAt } from "../command/delay.ts";
import type { Order } from "../command/interpret.ts";
import { issueSchema, toSubject } from "../github/schemas.ts";
import { profileFrom } from "../profile/catalog.ts";
import { type CommandEvent, type DelayedCommand, delayedCommandSchema, type EventOf } from "../services/events.ts";
import type { Services, WorkerServices } from "../services/services.ts";
import { DAY_MS, parseStored } from "../store/keys.ts";
import { type TaskId, taskKey } from "../store/run-record.ts";
import { createTrust } from "../thread/discussion.ts";
import { idOf } from "../thread/tasks.ts";
import { commandWords } from "../thread/wording/commands.ts";
import { delayWords } from "../thread/wording/delays.ts";
import { asDefaultCommand, checkCommand, pullAsSeen } from "./queue-command.ts";
import { type Command, reply, writeNowOrLater } from "./replies.ts";
import { repositoryNow } from "./repositories.ts";

// `--in` and `--at`. The comment's event is held back, and when it is due it goes through dispatch like a new one: the
// permission, the config and the task are then judged as they stand.

const MOST_DAYS = 30;
const MOST_PER_TASK = 20;

export async function putOff(command: Command, order: Order, delay: Delay): Promise<void> {
  const { services, event, task, catalog, live } = command;
  // The delay counts from the comment, however late its webhook came.
  const askedAt = services.now() - Math.max(0, Date.now() - Date.parse(event.at));
  const at = dueAt(delay, askedAt);
  if (at <= askedAt) throw delayWords.inThePast(at);
  if (at > askedAt + MOST_DAYS * DAY_MS) throw delayWords.tooFar(MOST_DAYS);
  const name = nameOf(command, order);
  if (Date.parse(event.at) < task.cancelledAt) throw commandWords.askedBeforeCancel(name);

  const asked = order.kind === "prose" ? asDefaultCommand(command, order) : order.kind === "command" && order;
  const profile = asked && profileFrom(catalog, asked.name);
  const id = `${event.id}-due`;
  const others = (await delayedOf(services, idOf(task))).filter((other) => other.id !== id);
  if (others.length >= MOST_PER_TASK) throw delayWords.tooMany(MOST_PER_TASK);
  // What comes before it may yet open or merge the pull request that it needs.
  if (profile && live.length + others.length === 0) await checkCommand(command, profile, asked);

  const seen = profile ? await pullAsSeen(command, profile) : undefined;
  const delayed = { ...event, id, due: { at, name, seen } };
  await services.store.delays.add(taskKey(idOf(task)), id, at, JSON.stringify(delayed));
  await services.scheduler.releaseAt(at);
  await reply(command, delayWords.putOff(delayed));
}

function nameOf(command: Command, order: Order): string {
  return order.kind === "prose" ? asDefaultCommand(command, order).name : order.name;
}

/** A command that was removed meanwhile would read as prose, and start another. A `cancel` can cross its release. */
export function checkStillMeant(command: Command, order: Order): void {
  const { due, at } = command.event;
  const name = nameOf(command, order);
  if (due && name !== due.name) throw delayWords.meansOtherwise(due.name);
  if (Date.parse(at) < command.task.cancelledAt) throw commandWords.askedBeforeCancel(name);
}

/** Soonest first. */
export function delayedOf(services: Services, task: TaskId): Promise<DelayedCommand[]> {
  return read(services, taskKey(task));
}

async function read(services: Services, task: string): Promise<DelayedCommand[]> {
  return (await services.store.delays.ofTask(task))
    .map((text) => parseStored(delayedCommandSchema, JSON.parse(text), "delayed command"))
    .sort((a, b) => a.due.at - b.due.at || a.receivedAt - b.receivedAt);
}

/** Drops a task's delayed commands, and says so. Gives how many that was. */
export async function dropDelayed(
  services: WorkerServices,
  cause: EventOf<"command" | "closed">,
  number: number,
  isMeant: (command: DelayedCommand) => boolean = () => true,
): Promise<number> {
  const task = { repoId: cause.repo.id, number };
  const meant = (await delayedOf(services, task)).filter((command) => command.id !== cause.id && isMeant(command));
  if (meant.length === 0) return 0;
  for (const { id } of meant) await services.store.delays.remove(taskKey(task), id);
  const write = { type: "comment", key: `dropped ${cause.id}`, text: delayWords.dropped(meant) } as const;
  await writeNowOrLater(services, cause, cause.subject.number, write);
  return meant.length;
}

/** Hands dispatch what is due. An identity is taken in once, so this is safe to repeat. Gives how early a timer was. */
export async function releaseDue(services: Services, timerAt = 0): Promise<number | undefined> {
  const now = services.now();
  for (const task of await services.store.delays.tasksDue(now)) {
    for (const event of (await read(services, task)).filter(({ due }) => due.at <= now)) {
      await services.scheduler.accept({ ...event, receivedAt: Date.now() });
      await services.store.delays.remove(task, event.id);
    }
  }
  return timerAt > now ? timerAt - now : undefined;
}

/** An outsider's words stay those that the person saw. All else is read anew. Undefined if the repository is archived. */
export async function asItStandsNow(services: WorkerServices, event: CommandEvent): Promise<CommandEvent | undefined> {
  const repo = await repositoryNow(services, event.repo);
  if (!repo) return undefined;
  const api = services.github.forRepo(repo);
  const { number, author, title, body } = event.subject;
  const [issue, isWriters] = await Promise.all([api.get(`issues/${number}`, issueSchema), createTrust(api)(author)]);
  return { ...event, repo, subject: { ...toSubject(issue), ...(!isWriters && { title, body }) } };
}
