import { z } from "zod";
import type { Services } from "../services/services.ts";
import { retention } from "../store/keys.ts";
import type { Attempt } from "./attempt.ts";

/** The runs that wait, or waited, for CI on a commit. A busy repository's other CI events cost one read of it. */

const watchersSchema = z.record(z.string(), z.enum(["waiting", "saw-failure", "done"]));
const watchersKind = { name: "ci-watchers", schema: watchersSchema, keptMs: retention.journal };

type Watchers = z.infer<typeof watchersSchema>;

export async function watchCommit({ services, request, id }: Attempt, sha: string, state: Watchers[string]) {
  await services.store
    .records(watchersKind)
    .update(`${request.repo.id}:${sha}`, (known) => ({ ...known, [id]: state }));
}

/** By run id. */
export async function watchersOf({ store }: Services, repoId: number, sha: string): Promise<Watchers> {
  return (await store.records(watchersKind).get(`${repoId}:${sha}`)) ?? {};
}
