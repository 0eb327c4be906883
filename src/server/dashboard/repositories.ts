import type { FastifyInstance } from "fastify";
import { z } from "zod";
import { grantsFor } from "../../config/server-config.ts";
import { fullName, type RepoRef } from "../../github/schemas.ts";
import type { Queues } from "../../queue/queues.ts";
import type { Services } from "../../services/services.ts";
import { outlineKind, repositoriesInUse } from "../../store/repositories.ts";
import { overviewKind } from "../../work/baseline/overview.ts";
import type { RepositoryList, ShownRepository, ShownRun } from "../api-types.ts";
import { maySee } from "../auth/viewers.ts";
import { filter, wholeNumber } from "./query.ts";
import { readSituation } from "./situation.ts";

const PER_PAGE = 25;
const querySchema = z.object({ q: filter, page: wholeNumber().default(1) });

function inShort({ id, request: { command, task, title }, state, askedAt }: ShownRun): ShownRepository["lastRun"] {
  return { id, command, task, title, state, askedAt };
}

export function repositoryRoutes(server: FastifyInstance, services: Services, queues: Queues): void {
  const { store, settings } = services;

  /** The most recently used first. */
  server.get("/api/repositories", async ({ query, viewer }): Promise<RepositoryList> => {
    const { q = "", page } = querySchema.parse(query);
    const [withRuns, inUse, removed, table, situation] = await Promise.all([
      store.runIndex.repos(),
      repositoriesInUse(store.redis).all(),
      store.removals.since(0),
      store.runIndex.read(),
      readSituation(services, queues),
    ]);
    const known = new Map([...withRuns, ...inUse].map((repo) => [repo.id, repo]));
    for (const id of removed) known.delete(id);
    const latest = table.latestByRepo();
    const rankOf = ({ id }: RepoRef) => latest.get(id)?.rank ?? latest.size;
    const found = [...known.values()]
      .filter((repo) => maySee(viewer, repo.id) && fullName(repo).toLowerCase().includes(q))
      .sort((a, b) => rankOf(a) - rankOf(b) || (fullName(a) < fullName(b) ? -1 : 1));

    async function show(repo: RepoRef): Promise<ShownRepository> {
      const runId = await latest.get(repo.id)?.id();
      const [environment, baseline, run] = await Promise.all([
        store.records(outlineKind).get(repo.id),
        store.records(overviewKind).get(repo.id),
        runId ? store.runs.get(runId) : undefined,
      ]);
      const lastRun = run && inShort(situation.show(run));
      return {
        name: fullName(repo),
        isPrivate: repo.private,
        environment,
        baseline,
        noBaseline: whyNoBaseline(repo),
        lastRun,
      };
    }

    const repositories = await Promise.all(found.slice((page - 1) * PER_PAGE, page * PER_PAGE).map(show));
    return { repositories, total: found.length, page, pages: Math.ceil(found.length / PER_PAGE) };
  });

  function whyNoBaseline(repo: RepoRef): string | undefined {
    if (!settings.takesBaselines) return "Baselines are turned off";
    const { secrets, registries } = grantsFor(settings.serverConfig, fullName(repo));
    return Object.keys({ ...secrets, ...registries }).length > 0
      ? "None is taken ahead, since its install gets secrets"
      : undefined;
  }
}
