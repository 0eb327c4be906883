import { mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { z } from "zod";
import { createMirrors } from "../../../git/index.ts";
import { forkOf } from "../../../github/forks.ts";
import { pullSchema } from "../../../github/schemas.ts";
import { remove } from "../../../sandbox/folders.ts";
import type { Scratch } from "./scratch.ts";

/** An App cannot fork, so a person opens the pull request. This title is their consent to the push. */
export const FORK_TITLE = "Kody doctor";

/** Pushes an empty commit in the way that a run would. Gives the pull request, or undefined if there is none to try. */
export async function pushToFork({ api, options, title }: Scratch): Promise<number | undefined> {
  const pull = (await api.list("pulls", z.array(pullSchema), { state: "open" })).find(
    (one) => one.head.repo?.id !== api.repo.id && one.title.trim().toLowerCase() === FORK_TITLE.toLowerCase(),
  );
  const fork = pull && (await forkOf(api, pull.number));
  if (!pull || !fork?.allowsEdits) return undefined;

  const { ref: branch, sha } = pull.head;
  const dataDir = await mkdtemp(join(tmpdir(), "kody-doctor-"));
  try {
    const mirror = createMirrors({ dataDir, environment: options.environment }).open(api.repo.id, api.remote);
    await mirror.ensure(sha);
    const [store, author, tree] = await Promise.all([
      mirror.openStore("doctor"),
      api.commitAuthor(),
      mirror.treeOf(sha),
    ]);
    const commit = await store.commit({ tree, parents: [sha], message: title, author, date: new Date().toISOString() });
    await store.push({ branch, commit, expected: sha, fork: { url: fork.url, branch, pull: pull.number } });
    return pull.number;
  } finally {
    await remove(dataDir);
  }
}
