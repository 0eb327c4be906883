import { count } from "../../figures.ts";
import { type Queues, runJobId } from "../../queue/queues.ts";
import { eventSchema } from "../../services/events.ts";
import { heldEventKind, outageKind } from "../../services/hold-ups.ts";
import type { Services } from "../../services/services.ts";
import { type LiveRun, readLiveRuns } from "../../store/history/live-runs.ts";
import { askedAt, type RunRecord, type Wait } from "../../store/run-record.ts";
import type { Alert, PendingCommand, ShownRun } from "../api-types.ts";
import { maySee, type Viewer } from "../auth/viewers.ts";

const MOST_THREADS_READ = 200;
const MOST_EVENTS_READ = 20;

/** The waits that only a person can end. */
const personalWaits: Wait["kind"][] = ["approval", "answer", "takeover", "signal", "review"];

const needsPerson = ({ wait }: Pick<LiveRun, "wait">) => wait !== undefined && personalWaits.includes(wait.kind);

/** What is under way and what holds it up, from the store and the queues. Every page takes it from here. */
export async function readSituation({ store }: Services, queues: Queues) {
  const [live, jobIds, isRunsPaused, isIntakePaused, workers] = await Promise.all([
    readLiveRuns(store.redis),
    // A worker takes plain waiting jobs, such as those of a worker that died, before any with a priority.
    queues.runs.getRanges(["waiting", "prioritized"], 0, -1, true),
    queues.runs.isPaused(),
    queues.intake.isPaused(),
    store.workers.alive(),
  ]);
  const positions = new Map(jobIds.map((jobId, at) => [jobId, at + 1]));
  const byId = new Map(live.map((run) => [run.id, run]));
  const positionOf = (run: LiveRun) => positions.get(runJobId(run));
  const rankOf = (run: LiveRun) => positionOf(run) ?? (run.isAbandoned ? 0 : jobIds.length + (run.behind ? 2 : 1));
  const blocker = workers.length === 0 ? "no worker is running" : isRunsPaused && "the queue is paused";

  /** The viewer's live runs, each group in the order in which it is listed. */
  function groupsFor(viewer: Viewer) {
    const own = live.filter(({ repoId }) => maySee(viewer, repoId));
    const isTheirs = ({ by }: LiveRun) => Number(by?.toLowerCase() === viewer.login.toLowerCase());
    const waiting = own
      .filter(needsPerson)
      .sort((a, b) => isTheirs(b) - isTheirs(a) || (a.wait?.since ?? 0) - (b.wait?.since ?? 0));
    return {
      waiting,
      running: own.filter((run) => run.status === "running" && !run.isAbandoned).reverse(),
      queued: own.filter((run) => run.status === "queued" || run.isAbandoned).sort((a, b) => rankOf(a) - rankOf(b)),
      parked: [...waiting, ...own.filter((run) => run.status === "parked" && !needsPerson(run)).reverse()],
    };
  }

  function show(run: RunRecord): ShownRun {
    const outline = byId.get(run.id)?.status === run.status ? byId.get(run.id) : undefined;
    const position = outline && positionOf(outline);
    const state = outline?.isAbandoned ? "interrupted" : run.status;
    const inQueue = () => {
      const { heldUp } = run.progress;
      if (state === "interrupted")
        return `Its worker stopped answering${blocker ? `, and ${blocker}` : ". Another will go on with it"}`;
      if (outline?.behind) return "Waiting for an earlier command of its task";
      if (heldUp && !position) return `Held up, and will try again: ${heldUp}`;
      return [position ? `Number ${position} in the queue` : "Waiting for its turn", blocker]
        .filter(Boolean)
        .join(", but ");
    };
    const standing = state === "queued" || state === "interrupted" ? inQueue() : standingOf(run);
    return { ...run, state, standing, position, askedAt: askedAt(run), needsPerson: needsPerson(run) };
  }

  return { workers, isRunsPaused, isIntakePaused, groupsFor, show };
}

export type Situation = Awaited<ReturnType<typeof readSituation>>;

function standingOf({ wait, end, progress }: RunRecord): string {
  if (wait) return `Waiting for ${wait.label}`;
  return end ? end.headline.split("\n", 1).join() : (progress.activity ?? "Starting");
}

/** Commands that Kody has received, and has not yet made runs of. Oldest first. */
export async function readPending({ store }: Services, viewer: Viewer): Promise<PendingCommand[]> {
  const threads = (await store.inbox.threads()).filter((thread) => {
    const repoId = /^(\d+)#\d+$/.exec(thread)?.[1];
    return repoId && maySee(viewer, Number(repoId));
  });
  const perThread = threads.slice(0, MOST_THREADS_READ).map(async (thread): Promise<PendingCommand[]> => {
    const texts = await store.inbox.waiting(thread, MOST_EVENTS_READ);
    const events = texts.flatMap((text) => eventSchema.safeParse(JSON.parse(text)).data ?? []);
    // A thread's events are taken in order, so what holds up its first holds up all.
    const heldUp = events[0] && (await store.records(heldEventKind).get(events[0].id));
    return events.flatMap((event) => {
      if (event.kind !== "command") return [];
      const { id, repo, subject, sender, at } = event;
      return {
        id,
        repo,
        task: subject.number,
        title: subject.title,
        by: sender.login,
        askedAt: Date.parse(at),
        heldUp,
      };
    });
  });
  return (await Promise.all(perThread)).flat().sort((a, b) => a.askedAt - b.askedAt);
}

/** Each part of the service that is down, with what waits for it. */
export async function readAlerts(services: Services, viewer: Viewer, situation: Situation): Promise<Alert[]> {
  const { store } = services;
  const [pending, outage, lost] = await Promise.all([
    readPending(services, viewer),
    // Only a sweep finds that GitHub is back.
    situation.workers.length > 0 && !situation.isIntakePaused && store.records(outageKind).get("github"),
    store.workers.lost(),
  ]);
  const { queued } = situation.groupsFor(viewer);
  const held = pending.filter(({ heldUp }) => heldUp);
  const abandoned = queued.filter(({ isAbandoned }) => isAbandoned).length;
  const waiting = (commands: number, runs: number) => {
    const what = [commands > 0 && count(commands, "command"), runs > 0 && count(runs, "run")].filter(Boolean);
    return what.length > 0 ? `Waiting: ${what.join(" and ")}.` : "Nothing waits yet.";
  };
  const how = (advice: string) => (viewer.isAdmin ? advice : "Tell Kody's operator.");
  const paused = (queue: string, effect: string, what: string) =>
    `The queue \`${queue}\` is paused, so ${effect}. ${what} ${how("Resume it under Queues.")}`;

  const texts: Record<Alert["part"], string | false | undefined> = {
    workers:
      situation.workers.length === 0
        ? `No worker is running. ${waiting(pending.length, queued.length)} ${how("Start one with `kody serve --role worker`.")}`
        : abandoned > 0 && `${count(lost.length || 1, "worker")} stopped answering. ${waiting(0, abandoned)}`,
    intake: situation.isIntakePaused && paused("intake", "no command is taken in", waiting(pending.length, 0)),
    runs: situation.isRunsPaused && paused("runs", "no run starts", waiting(0, queued.length)),
    github: outage
      ? `GitHub is failing, and Kody keeps trying. ${outage.replace(/\.?$/, ".")} ${waiting(pending.length, queued.length)}`
      : held[0] && `Commands are held up, and Kody keeps trying. ${held[0].heldUp} ${waiting(held.length, 0)}`,
  };
  return (["workers", "intake", "runs", "github"] as const).flatMap((part) => {
    const text = texts[part];
    return text ? { part, text } : [];
  });
}
