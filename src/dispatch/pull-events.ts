import { z } from "zod";
import { interpret } from "../command/interpret.ts";
import { findMention } from "../command/mention.ts";
import { KodyError } from "../errors.ts";
import { canWrite } from "../github/lookups.ts";
import { listComments } from "../github/posts.ts";
import { getPull } from "../github/pulls.ts";
import type { RepoApi } from "../github/repo-api.ts";
import type { User } from "../github/schemas.ts";
import { type Catalog, profileFrom } from "../profile/catalog.ts";
import { canMerge } from "../profile/flows.ts";
import { runIdFor, startRun } from "../runner/start.ts";
import type { EventOf } from "../services/events.ts";
import type { WorkerServices } from "../services/services.ts";
import { isWatched } from "../steps/watch/watchers.ts";
import { createTrust } from "../thread/discussion.ts";
import { takeSnapshot } from "../thread/snapshot.ts";
import { idOf, openTask, taskNumberOf } from "../thread/tasks.ts";
import { commandWords } from "../thread/wording/commands.ts";
import { sections } from "../thread/wording/markdown.ts";
import { mayCommand } from "./command.ts";
import { isTakenOver, withdrawRuns } from "./controls.ts";
import { writeNowOrLater } from "./replies.ts";
import { fetchConfig, loadCatalog, noteUse } from "./repositories.ts";

/** Commands that start by themselves when a pull request is reviewed or pushed to. */

type PullEvent = EventOf<"reviewed" | "pull-updated">;

const standingSchema = z.object({ state: z.string(), author_association: z.string() });

/** A request for changes on the pull request that Kody opened for an issue starts `fix`. A release's is not one. */
export async function fixOnReview(services: WorkerServices, event: EventOf<"reviewed">): Promise<void> {
  const { repo, subject, sender, review } = event;
  const api = services.github.forRepo(repo);
  if (review.state !== "changes_requested" || !subject.open) return;
  if ((await taskNumberOf(services, api, subject)) === subject.number) return;
  if ((await isWatched(services, repo.id, subject.number)) || !(await mightCommand(api, sender))) return;
  const catalog = await catalogOf(services, api);
  const { config, profiles } = catalog;
  if (!config.autoFix.reviews || !(await mayCommand(api, config, sender, event.association))) return;

  // A command in the review's body comes as an event of its own.
  const mention = findMention(review.body, ["kody", (await services.github.identity()).slug]);
  const vocabulary = { on: "pr", profiles: [...profiles.values()], aliases: config.aliases } as const;
  if (mention && interpret(mention, vocabulary).kind !== "thanks") return;
  await startUnasked(services, event, catalog, { name: "fix", cause: event.id });
}

/** Runs the config's `onPullRequest`. Kody's own pushes never do, so a command that pushes cannot start itself. */
export async function runOnPullRequest(services: WorkerServices, event: EventOf<"pull-updated">): Promise<void> {
  const { repo, subject, sender, head } = event;
  const api = services.github.forRepo(repo);
  if ((await api.isKody(sender)) || !(await mightBeConfigured(services, api))) return;
  // Someone with no rights here may still push to the fork that a writer's pull request comes from.
  const people = (await api.isKody(subject.author)) ? [sender] : [subject.author, sender];
  for (const person of people) if (!(await mightCommand(api, person))) return;

  const [catalog, pull] = await Promise.all([
    catalogOf(services, api),
    api.get(`pulls/${subject.number}`, standingSchema),
  ]);
  const { config } = catalog;
  const isAllowed = (person: User) =>
    mayCommand(api, config, person, person.login === subject.author.login ? pull.author_association : undefined);
  if (!config.onPullRequest || pull.state !== "open") return;
  for (const person of people) if (!(await isAllowed(person))) return;
  await startUnasked(services, event, catalog, { name: config.onPullRequest, cause: `pull ${subject.number} ${head}` });
}

/** A bot has no permission to look up; the config decides on it. */
async function mightCommand(api: RepoApi, user: User): Promise<boolean> {
  return user.type === "Bot" || canWrite(api, user.login);
}

/** Every push to every pull request comes here, and is no reason to clone a repository that has not asked for it. */
async function mightBeConfigured(services: WorkerServices, api: RepoApi): Promise<boolean> {
  return (await fetchConfig(services, api)).onPullRequest !== undefined;
}

async function catalogOf(services: WorkerServices, api: RepoApi): Promise<Catalog> {
  await noteUse(services, api.repo);
  return loadCatalog(services, api);
}

async function startUnasked(
  services: WorkerServices,
  event: PullEvent,
  catalog: Catalog,
  { name, cause }: { name: string; cause: string },
): Promise<void> {
  const { repo, subject, sender, receivedAt, delivery } = event;
  if (subject.locked) return;
  const api = services.github.forRepo(repo);
  try {
    const profile = profileFrom(catalog, name);
    if (!profile.targets.includes("pr")) throw commandWords.issuesOnly();
    const comments = await listComments(api, subject.number);
    const task = await openTask(services, api, subject, async () => comments);
    const live = await services.store.runs.liveOfTask(idOf(task));
    if (isTakenOver(live)) return;
    const waiting = live.filter(
      ({ startedAt, request }) =>
        !startedAt && request.command === profile.name && request.trigger === "automatic" && !request.flow,
    );
    // Only this commit is known to come from a writer, so a merge is pinned to it. A later push has its own event.
    const head = event.kind === "pull-updated" && canMerge(profile, catalog) ? event.head : undefined;
    if (head) {
      if ((await getPull(api, subject.number)).head.sha !== head) return;
      const others = waiting.filter(({ id }) => id !== runIdFor(repo.id, cause));
      await withdrawRuns(services, others, commandWords.newerHead);
    } else if (waiting.length > 0) {
      // A run reads the pull request when it starts, so one that still waits for its turn covers this event too.
      return;
    }

    const reading = { subject, comments, trust: createTrust(api), limits: catalog.config.issueContext };
    const snapshot = await takeSnapshot(api, task.number, { ...reading, asOf: receivedAt });
    await startRun(services, {
      cause,
      profile,
      snapshot: { ...snapshot, head },
      request: {
        repo,
        task: task.number,
        title: subject.title,
        args: { pr: subject.number },
        text: "",
        by: sender.login,
        trigger: "automatic",
        place: { number: subject.number },
        commit: catalog.commit,
        delivery,
      },
    });
  } catch (error) {
    if (!(error instanceof KodyError) || error.retryable) throw error;
    // Once for each fault, however many pushes meet it.
    const text = sections(`⚠️ **\`${name}\` could not start by itself.** ${error.message}`, error.hint);
    await writeNowOrLater(services, event, subject.number, {
      type: "comment",
      key: `unasked ${subject.number} ${text}`,
      text,
    });
  }
}
