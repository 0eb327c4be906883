import { z } from "zod";
import type { Gate, Project } from "../../environment/types.ts";
import type { Mirror } from "../../git/types.ts";
import { DAY_MS } from "../../store/keys.ts";
import { installKey } from "../../workspace/install-cache/key.ts";
import { obstacleIn } from "../unchecked.ts";
import type { Observation } from "./observe.ts";
import { type BaselineScope, digest, FORMAT } from "./store.ts";

const NAMES_KEPT = 3;

const overviewSchema = z.object({
  key: z.string(),
  commit: z.string(),
  gates: z.array(
    z.object({
      name: z.string(),
      result: z.enum(["passes", "fails", "times out"]),
      failures: z.number(),
      names: z.array(z.string()),
      ms: z.number().optional(),
    }),
  ),
  /** The command that shows the environment to be broken, and what it said. */
  broken: z.object({ command: z.string(), said: z.string() }).optional(),
  isUninstallable: z.literal(true).optional(),
});

/** A repository's latest baseline, in short. */
export type Overview = z.infer<typeof overviewSchema>;

export const overviewKind = { name: `baseline:${FORMAT}`, schema: overviewSchema, keptMs: 30 * DAY_MS };

/** Changes with the manifests, the lockfiles, the toolchains and the gates, and not with the sources. */
export async function environmentKey(mirror: Mirror, commit: string, project: Project): Promise<string> {
  const { tools, packages, services, env, setup, build, gates } = project;
  return digest([installKey(await mirror.entries(commit), setup), tools, packages, services, env, build, gates]);
}

export function summarise(gates: Gate[], results: Observation[]): Pick<Overview, "gates" | "broken"> {
  // A linter that cannot run is only named as not checked. Without the install, the build or the tests, little is left.
  const [broken] = results.flatMap((result) => {
    const kind = gates.find(({ name }) => name === result.name)?.kind;
    const isPreparation = result.name === "setup" || kind === "prepare";
    const said = isPreparation
      ? result.output.trim().slice(-300)
      : kind === "test" && !result.report?.passedCount && obstacleIn(result);
    return !result.passed && typeof said === "string" ? [{ command: result.command.slice(0, 300), said }] : [];
  });
  return {
    gates: results.map(({ name, passed, timedOut, report, ms }) => ({
      name,
      ms,
      result: passed ? "passes" : timedOut ? "times out" : "fails",
      failures: report?.failed.length ?? 0,
      names: report?.failed.slice(0, NAMES_KEPT).map((each) => each.slice(0, 100)) ?? [],
    })),
    ...(broken && { broken }),
  };
}

/** The latest baseline, if it is of the run's own environment. It may be of an earlier commit. */
export async function knownBaseline(work: BaselineScope): Promise<Overview | undefined> {
  const { services, request, catalog } = work.attempt;
  const overview = await services.store.records(overviewKind).get(request.repo.id);
  if (!overview) return undefined;
  return overview.key === (await environmentKey(work.mirror, catalog.commit, await work.project()))
    ? overview
    : undefined;
}
