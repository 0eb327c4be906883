import { interpret, type Meaning, type Order } from "../command/interpret.ts";
import { findMention, type Mention } from "../command/mention.ts";
import type { RepoConfig } from "../config/repo-config.ts";
import { within } from "../deadline.ts";
import { KodyError } from "../errors.ts";
import { associationOfWriter, canWrite, likelyWrites } from "../github/lookups.ts";
import { listComments } from "../github/posts.ts";
import type { RepoApi } from "../github/repo-api.ts";
import type { Comment, User } from "../github/schemas.ts";
import { type Catalog, defaultBranchTip } from "../profile/catalog.ts";
import type { CommandEvent } from "../services/events.ts";
import type { WorkerServices } from "../services/services.ts";
import { settleLostRun } from "../thread/lost-run.ts";
import { idOf, openTask } from "../thread/tasks.ts";
import { commandWords } from "../thread/wording/commands.ts";
import { delayWords } from "../thread/wording/delays.ts";
import { sections } from "../thread/wording/markdown.ts";
import { control } from "./control-words.ts";
import { wasCarriedOut } from "./controls.ts";
import { checkStillMeant, putOff } from "./delays.ts";
import { hearProse, queueCommand } from "./queue-command.ts";
import { type Command, react, refuse, reply } from "./replies.ts";
import { fetchConfig, loadCatalog } from "./repositories.ts";
import { startSchedules } from "./schedules.ts";

/** A first clone can take minutes, and the person should not wonder meanwhile whether they were heard. */
const REACT_AT_THE_LATEST_MS = 400;

/** Decides what a comment means and who may say it, then acts on it or queues it. */
export async function dispatchCommand(
  services: WorkerServices,
  event: CommandEvent,
  isLastTry: boolean,
): Promise<void> {
  const { github } = services;
  const { repo, sender, source } = event;
  const api = github.forRepo(repo);
  const heard = { services, api, event };
  const { slug } = await github.identity();
  const mention = source.type === "label" ? { before: "", after: "" } : findMention(event.body, ["kody", slug]);
  if (!mention || (await api.isKody(sender))) return;

  const tip = lazy(() => defaultBranchTip(api));
  const comments = lazy<Comment[]>(() => listComments(api, event.subject.number));
  if (likelyWrites(event.association)) for (const read of [tip, comments]) read().catch(() => {});
  const isBot = sender.type === "Bot";
  // A command that was put off has been accepted in sight, so it must not end unseen.
  const turnDown = () =>
    event.due ? reply(heard, delayWords.mayNoLonger(sender.login, event.due.name)) : refuse(heard);
  if (!isBot && !(await canWrite(api, sender.login))) return turnDown();

  const isNew = !event.late && !event.due;
  let allowed = !isBot;
  let reaction: Promise<void> | undefined;
  try {
    const loading = loadCatalog(services, api, tip());
    const isSlow = allowed && isNew && (await within(REACT_AT_THE_LATEST_MS, loading)) === "late";
    if (isSlow && (await looksAccepted(services, api, event, mention, await tip()))) reaction = react(heard, "eyes");
    const catalog = await loading;
    allowed = await mayCommand(api, catalog.config, sender, event.association);
    if (!allowed) return isBot && !event.due ? undefined : await turnDown();

    await startSchedules(services, repo, catalog);

    const meaning = meaningOf(mention, event, catalog);
    if (meaning.kind === "thanks") return await react(heard, "+1");
    if (meaning.kind === "invalid") return await reply(heard, `⚠️ ${meaning.message}`);
    if (meaning.kind === "suggestion") {
      return await reply(heard, commandWords.didYouMean(meaning.typed, meaning.suggestion));
    }
    if (isNew) reaction ??= react(heard, "eyes");
    const task = await settleLostRun(services, api, await openTask(services, api, event.subject, comments));
    const live = await services.store.runs.liveOfTask(idOf(task));
    if (await wasCarriedOut(services, idOf(task), live, event.id)) await services.scheduler.advance(idOf(task));
    else await act({ ...heard, catalog, task, live, comments }, meaning);
  } catch (error) {
    if (!allowed || !(error instanceof Error) || (!isLastTry && !(error instanceof KodyError && !error.retryable)))
      throw error;
    await reply(heard, sections(`⚠️ ${error.message}`, error instanceof KodyError && error.hint));
  } finally {
    await reaction;
  }
}

/** Judges a command while the repository is still being fetched, by the config that the API can give sooner. */
async function looksAccepted(
  services: WorkerServices,
  api: RepoApi,
  event: CommandEvent,
  mention: Mention,
  commit: string,
): Promise<boolean> {
  try {
    const config = await fetchConfig(services, api, commit);
    const { kind } = interpret(mention, { on: event.subject.type, profiles: [], aliases: {} });
    return kind !== "thanks" && (await mayCommand(api, config, event.sender, event.association));
  } catch {
    return false;
  }
}

/** The config can narrow who may give commands, and can admit bots, which have no permission to look up. */
export async function mayCommand(api: RepoApi, { access }: RepoConfig, sender: User, association?: string) {
  const bare = (login: string) => login.toLowerCase().replace(/\[bot\]$/, "");
  if (sender.type === "Bot") return access.allowedBots.some((login) => bare(login) === bare(sender.login));
  const allows = (candidate?: string) => access.allowedAssociations?.some((allowed) => allowed === candidate) ?? true;
  return allows(association) || allows(await associationOfWriter(api, sender.login));
}

function meaningOf(mention: Mention, { subject }: CommandEvent, { profiles, broken, config }: Catalog): Meaning {
  // A broken profile keeps its name, so that using it gives the reason and does not read as prose.
  const anyText = [{ name: "text", flag: "--text", type: "string", bindsCommentRest: true } as const];
  const unusable = [...broken.keys()].map((name) => ({ name, inputs: anyText, targets: [subject.type] }));
  return interpret(mention, {
    on: subject.type,
    profiles: [...profiles.values(), ...unusable],
    aliases: config.aliases,
  });
}

async function act(command: Command, meaning: Order): Promise<void> {
  const { due, late } = command.event;
  if (due) checkStillMeant(command, meaning);
  else if (meaning.delay && !late) return putOff(command, meaning, meaning.delay);
  if (meaning.kind === "control") return control(command, meaning);
  return meaning.kind === "command" ? queueCommand(command, meaning, "command") : hearProse(command, meaning);
}

function lazy<T>(load: () => Promise<T>): () => Promise<T> {
  let loaded: Promise<T> | undefined;
  return () => {
    loaded ??= load();
    return loaded;
  };
}
