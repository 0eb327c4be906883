import type { FastifyInstance } from "fastify";
import { z } from "zod";
import { fullName } from "../../github/schemas.ts";
import { journalEntrySchema } from "../../runner/journal.ts";
import type { Services } from "../../services/services.ts";
import { runStatusSchema } from "../../store/run-record.ts";
import type { RunList } from "../api-types.ts";
import { maySee } from "../auth/viewers.ts";
import { refusal } from "../http.ts";
import { positionSchema, requestedRun, viewRun } from "./run-view.ts";

const MOST_LISTED = 100;
const MOST_ENTRIES = 2000;

/** A filter that is left empty, as a form leaves it, is no filter. */
const filter = z
  .string()
  .trim()
  .toLowerCase()
  .transform((text) => text || undefined)
  .optional();

const listSchema = z.object({
  repo: filter,
  status: filter.pipe(runStatusSchema.optional()),
  command: filter,
  by: filter,
  page: z.coerce.number().int().min(1).default(1),
  limit: z.coerce.number().int().min(1).max(MOST_LISTED).default(MOST_LISTED),
});

export function runRoutes(server: FastifyInstance, services: Services): void {
  const { runs, runIndex } = services.store;

  server.get("/api/runs", async ({ query, viewer }): Promise<RunList> => {
    const { repo, page, limit, ...filters } = listSchema.parse(query);
    const [table, known] = await Promise.all([runIndex.read(), runIndex.repos()]);
    const visible = known.filter(({ id }) => maySee(viewer, id));
    const named = visible.filter((candidate) => fullName(candidate).toLowerCase() === repo);
    const repoIds = repo ? new Set(named.map(({ id }) => id)) : viewer.repoIds;
    const { ids, total } = await table.find({ ...filters, repoIds }, { skip: (page - 1) * limit, limit });
    return {
      runs: await runs.getMany(ids),
      total,
      page,
      pages: Math.ceil(total / limit),
      choices: { repos: [...new Set(visible.map(fullName))].sort(), ...table.choices({ repoIds: viewer.repoIds }) },
    };
  });

  server.get("/api/runs/:id", async (request) => {
    const run = await requestedRun(services, request);
    const { from } = z.object({ from: positionSchema }).parse(request.query);
    const view = await viewRun(services, run);
    const { entries, next } = await runs.journalPart(run.id, journalEntrySchema, { from, most: MOST_ENTRIES });
    return { ...view, log: entries, next };
  });

  // Control characters stay in a download, or `git apply` would not take it.
  server.get("/api/runs/:id/patch", async (request, reply) => {
    const { id } = await requestedRun(services, request);
    const patch = await runs.patch(id);
    if (patch === undefined) throw refusal(404, "This run has no patch.");
    reply.type("text/plain; charset=utf-8").header("content-disposition", `attachment; filename="${id}.patch"`);
    return services.redact(patch);
  });
}
