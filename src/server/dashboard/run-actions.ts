import { randomUUID } from "node:crypto";
import type { FastifyInstance, FastifyRequest } from "fastify";
import { z } from "zod";
import { parseRepoConfig, repoConfigFile } from "../../config/repo-config.ts";
import { canWrite } from "../../github/lookups.ts";
import type { RepoRef } from "../../github/schemas.ts";
import { defaultBranchTip } from "../../runner/catalog.ts";
import {
  type Actor,
  cancelRuns,
  canResume,
  replyToRun,
  resumeRun,
  sayToRun,
  signalTask,
} from "../../runner/controls.ts";
import type { Services } from "../../runner/services.ts";
import { runIdFor } from "../../runner/start.ts";
import { isLive, type RunRecord, taskOf, type Wait } from "../../store/run-record.ts";
import { refusal } from "../http.ts";
import { canRetry, requestedRun, waitIdOf } from "./run-view.ts";

/** As much as a comment holds. */
const textSchema = z.string().trim().max(65_536);
const replySchema = z.object({
  waitId: z.string({ error: "is missing. `GET /api/runs/:id` gives it, with the wait that it names." }),
  text: textSchema.default(""),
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

  action("retry", async (run, actor) => {
    if (!(await canRetry(services, run))) {
      const rule = "Only a task's latest run can be retried, within 14 days of failing or being cancelled.";
      throw refusal(409, `${rule} \`@kody retry --fresh\` in the thread starts anew.`);
    }
    if (!canResume(run, undefined)) return { id: await runAgain(services, run, actor) };
    await resumeRun(services, run, actor, {});
    return { id: run.id };
  });

  action("messages", async (run, actor, { body }) => {
    const message = z.object({ text: textSchema.min(1, "cannot be empty.") }).parse(body ?? {});
    if (!(await sayToRun(services, run, actor, message)))
      throw refusal(409, "The run has ended. Comment in its thread to go on.");
  });

  action("signals/:name", async (run, actor, { params }) => {
    const { name } = z.object({ name: z.string() }).parse(params);
    await signalTask(services, run.request, actor, name);
    return { signal: name };
  });
}

/** Seeing a run rests on an answer up to a minute old. Acting on it asks GitHub anew, and obeys the repository's config. */
async function requireCommander({ github }: Services, repo: RepoRef, login: string): Promise<void> {
  const api = github.forRepo(repo);
  const [writes, file] = await Promise.all([
    canWrite(api, login),
    api.find(`contents/${repoConfigFile}`, z.object({ content: z.string() })),
  ]);
  if (!writes) throw refusal(403, "You can no longer write to this repository.");
  const { access } = parseRepoConfig(file && Buffer.from(file.content, "base64").toString()).config;
  // GitHub tells a person's association only with a comment, so each that this writer could have must be allowed.
  const possible = login.toLowerCase() === repo.owner.toLowerCase() ? ["OWNER"] : ["MEMBER", "COLLABORATOR"];
  const allowed: string[] = access.allowedAssociations ?? possible;
  if (!possible.every((association) => allowed.includes(association))) {
    const why = "This repository's `access.allowedAssociations` narrows who may command Kody.";
    throw refusal(403, `${why} Comment in the thread, where GitHub says what your association is.`);
  }
}

/** A run that failed at its very end has nothing left to resume, so the same request becomes a new run. */
async function runAgain({ store, github, scheduler }: Services, run: RunRecord, actor: Actor): Promise<string> {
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
  await store.runs.create(id, { ...asked, by: actor.by, trigger: "command", commit }, discussion);
  await scheduler.advance(taskOf(run.request));
  return id;
}
