import type { FastifyInstance } from "fastify";
import { z } from "zod";
import { fullName } from "../../github/schemas.ts";
import type { Queues } from "../../queue/queues.ts";
import { journalEntrySchema } from "../../runner/journal.ts";
import type { Services } from "../../services/services.ts";
import { parseSearch } from "../../store/history/search.ts";
import { DAY_MS, retention } from "../../store/keys.ts";
import { liveStatuses, runStatusSchema } from "../../store/run-record.ts";
import type { RunList } from "../api-types.ts";
import { maySee, type Viewer } from "../auth/viewers.ts";
import { refusal } from "../http.ts";
import { filter, wholeNumber } from "./query.ts";
import { positionSchema, requestedRun, viewRun } from "./run-view.ts";
import { readPending, readSituation } from "./situation.ts";

const MOST_LISTED = 100;
const MOST_ENTRIES = 2000;

const listable = [...runStatusSchema.options, "waiting"] as const;
const liveGroupSchema = z.enum([...liveStatuses, "waiting"]);

const listSchema = z.object({
  q: filter,
  repo: filter,
  status: filter.pipe(z.enum(listable, `must be one of ${listable.join(", ")}.`).optional()),
  command: filter,
  by: filter,
  days: wholeNumber(retention.run / DAY_MS).optional(),
  page: wholeNumber().default(1),
  limit: wholeNumber(MOST_LISTED).default(MOST_LISTED),
});

export function runRoutes(server: FastifyInstance, services: Services, queues: Queues): void {
  const { runs, runIndex } = services.store;

  server.get("/api/runs", ({ query, viewer }) => listRuns(services, queues, viewer, listSchema.parse(query)));
  // The first search would otherwise wait for every title.
  runIndex.read({ withTitles: true }).catch(() => {});

  server.get("/api/runs/:id", async (request) => {
    const run = await requestedRun(services, request);
    const { from } = z.object({ from: positionSchema }).parse(request.query);
    const view = await viewRun(services, run, await readSituation(services, queues));
    const { entries, next } = await runs.journalPart(run.id, journalEntrySchema, { from, most: MOST_ENTRIES });
    return { ...view, log: entries, next };
  });

  server.get("/api/runs/:id/images/:image", async (request, reply) => {
    const { id } = await requestedRun(services, request);
    const bytes = await runs.image(id, z.object({ image: z.string() }).parse(request.params).image);
    if (!bytes) throw refusal(404, "This run has no such image.");
    // Kody stores only PNG and JPEG, and a JPEG starts with this byte.
    return reply.type(bytes[0] === 0xff ? "image/jpeg" : "image/png").send(bytes);
  });

  // Control characters stay in a download, and so does an example key, or `git apply` would not take it.
  server.get("/api/runs/:id/patch", async (request, reply) => {
    const { id } = await requestedRun(services, request);
    const patch = await runs.patch(id);
    if (patch === undefined) throw refusal(404, "This run has no patch.");
    reply.type("text/plain; charset=utf-8").header("content-disposition", `attachment; filename="${id}.patch"`);
    return services.redact(patch, { knownOnly: true });
  });
}

async function listRuns(
  services: Services,
  queues: Queues,
  viewer: Viewer,
  { q, repo, status, page, limit, ...rest }: z.infer<typeof listSchema>,
): Promise<RunList> {
  const { runs, runIndex } = services.store;
  const [table, known, situation] = await Promise.all([
    runIndex.read({ withTitles: q !== undefined }),
    runIndex.repos(),
    readSituation(services, queues),
  ]);
  const visible = known.filter(({ id }) => maySee(viewer, id));
  const named = visible.filter((candidate) => fullName(candidate).toLowerCase() === repo);
  const repoIds = repo ? new Set(named.map(({ id }) => id)) : viewer.repoIds;
  const filters = { ...rest, repoIds, terms: q ? parseSearch(q, visible) : undefined };
  const isNarrowed = [q, repo, ...Object.values(rest)].some(Boolean);
  const skip = (page - 1) * limit;

  /** In the overview's order, and with its counts. */
  async function findLive(group: z.infer<typeof liveGroupSchema>) {
    const limit = Number.POSITIVE_INFINITY;
    const found =
      isNarrowed && (await Promise.all(liveStatuses.map((status) => table.find({ ...filters, status }, { limit }))));
    const fitting = found && new Set(found.flatMap(({ ids }) => ids));
    return situation.groupsFor(viewer)[group].flatMap(({ id }) => (!fitting || fitting.has(id) ? id : []));
  }

  const group = liveGroupSchema.safeParse(status).data;
  const { ids, total } = group
    ? await findLive(group).then((all) => ({ ids: all.slice(skip, skip + limit), total: all.length }))
    : await table.find({ ...filters, status: runStatusSchema.safeParse(status).data }, { skip, limit });
  return {
    runs: (await runs.getMany(ids)).map(situation.show),
    total,
    page,
    pages: Math.ceil(total / limit),
    pending: status === "queued" && !isNarrowed ? (await readPending(services, viewer)).slice(0, limit) : [],
    choices: { repos: [...new Set(visible.map(fullName))].sort(), ...table.choices({ repoIds: viewer.repoIds }) },
  };
}
