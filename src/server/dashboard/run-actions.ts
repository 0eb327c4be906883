import { randomUUID } from "node:crypto";
import type { FastifyInstance, FastifyRequest } from "fastify";
import { z } from "zod";
import {
  type Actor,
  cancelRuns,
  canResume,
  replyToRun,
  resumeRun,
  sayToRun,
  signalTask,
} from "../../dispatch/controls.ts";
import { resumeFromTurn } from "../../dispatch/rewind.ts";
import { defaultBranchTip } from "../../profile/catalog.ts";
import { runIdFor } from "../../runner/start.ts";
import type { Services } from "../../services/services.ts";
import { isLive, type RunRecord, taskOf, type Wait } from "../../store/run-record.ts";
import { passesOf } from "../../work/passes.ts";
import { requireCommander } from "../auth/commander.ts";
import { refusal } from "../http.ts";
import { canRetry, canRewind, requestedRun, waitIdOf } from "./run-view.ts";

/** As much as a comment holds. */
const textSchema = z
  .string({ error: "must be given, as a string." })
  .trim()
  .max(65_536, "can have 65,536 characters at most.");
const replySchema = z.object({
  waitId: z.string({ error: "is missing. `GET /api/runs/:id` gives it, with the wait that it names." }),
  text: textSchema.default(""),
});

const retrySchema = z.object({
  from: z.string({ error: "must be the id of a step." }).optional(),
  fromTurn: z.int({ error: "must be the number of a turn." }).optional(),
  fresh: z.boolean({ error: "must be true or false." }).default(false),
  text: textSchema.default(""),
});

/** The names that `@kody signal` takes. */
const signalSchema = z.object({
  name: z.string().regex(/^\w[\w.:/-]{0,99}$/, "must be up to 100 letters, digits and the marks _ . : / -"),
});

type Action = (run: RunRecord, actor: Actor, request: FastifyRequest) => Promise<object | undefined>;

/** What a person can do to a run from its page. They act under their own name, as they would in the thread. */
export function runActionRoutes(server: FastifyInstance, services: Services): void {
  function action(path: string, act: Action): void {
    server.post(`/api/runs/:id/${path}`, async (request, reply) => {
      const { login, isAdmin } = request.viewer;
      if (!isAdmin) await requireCommander(services, (await requestedRun(services, request)).request.repo, login);
      const answer = await act(await requestedRun(services, request), { id: randomUUID(), by: login }, request);
      return reply.code(202).send(answer ?? {});
    });
  }

  /** A reply counts only for the wait that its sender was shown. */
  function replyTo(kinds: Wait["kind"][], denied = false): Action {
    return async (run, actor, { body }) => {
      const { waitId, text } = replySchema.parse(body ?? {});
      const isShown = run.wait && kinds.includes(run.wait.kind) && waitIdOf(run.wait) === waitId;
      if (isShown && run.wait?.kind === "answer" && !text) throw refusal(400, "text: an answer cannot be empty.");
      if (isShown && (await replyToRun(services, run, actor, { text, denied }))) return undefined;
      throw refusal(409, "The run no longer waits for that. Look at where it stands now.");
    };
  }

  action("approve", replyTo(["approval"]));
  action("deny", replyTo(["approval"], true));
  action("answer", replyTo(["answer", "takeover"]));

  action("cancel", async (run, actor) => {
    if (!isLive(run)) throw refusal(409, "The run has already ended.");
    await cancelRuns(services, [run], actor, `\`${actor.by}\` cancelled it.`);
  });

  action("retry", async (run, actor, { viewer, body }) => {
    const { from, fromTurn, fresh, text } = retrySchema.parse(body ?? {});
    if (fresh && from) throw refusal(400, "Give `fresh` or `from`, not both.");
    if (fromTurn !== undefined && (fresh || from))
      throw refusal(400, "`fromTurn` goes with neither `fresh` nor `from`.");
    if (!(await (fromTurn === undefined ? canRetry : canRewind)(services, run))) {
      const rule = "Only a task's latest run can be retried, within 14 days of failing or being cancelled.";
      throw refusal(409, `${rule} \`@kody retry --fresh\` in the thread starts anew.`);
    }
    await passesOf(services.store, taskOf(run.request)).forget();
    if (fromTurn !== undefined) {
      await resumeFromTurn(services, run, actor, { turn: fromTurn }, text ? { text } : undefined);
      return { id: run.id };
    }
    if (!fresh && canResume(run, from)) {
      await resumeRun(services, run, actor, { from }, text ? { text } : undefined);
      return { id: run.id };
    }
    // A run trusts the GitHub account that asked for it, and the one named `admin` is not the operator's.
    return { id: await runAgain(services, run, viewer.isAdmin ? run.request.by : actor.by, text) };
  });

  action("messages", async (run, actor, { body }) => {
    const message = z.object({ text: textSchema.min(1, "cannot be empty.") }).parse(body ?? {});
    if (!(await sayToRun(services, run, actor, message)))
      throw refusal(409, "The run has ended. Comment in its thread to go on.");
  });

  action("signals/:name", async (run, actor, { params }) => {
    const { name } = signalSchema.parse(params);
    await signalTask(services, run.request, actor, name);
    return { signal: name };
  });
}

/** The same request as a new run, as one that failed at its very end needs: it has nothing left to resume. */
async function runAgain(
  { store, github, scheduler }: Services,
  run: RunRecord,
  by: string,
  note: string,
): Promise<string> {
  const { repo, place } = run.request;
  const api = github.forRepo(repo);
  const [commit, subject, discussion] = await Promise.all([
    defaultBranchTip(api),
    place && api.get(`issues/${place.number}`, z.object({ state: z.string() })),
    store.runs.discussion(run.id, z.unknown()),
  ]);
  if (subject?.state === "closed") throw refusal(409, `#${place?.number} is closed. Reopen it, then retry.`);
  const id = runIdFor(repo.id, `retry of ${run.id} ${run.epoch}`);
  const { delivery, flow, ...asked } = run.request;
  const text = [asked.text, note].filter(Boolean).join("\n\n");
  await store.runs.create(id, { ...asked, text, by, trigger: "command", commit, askedAt: Date.now() }, discussion);
  await scheduler.advance(taskOf(run.request));
  return id;
}
