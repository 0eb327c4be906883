import { z } from "zod";
import { statusOf } from "../failure.ts";
import type { RepoApi } from "../repo-api.ts";

const madeSchema = z.object({ sha: z.string() });

/**
 * Keeps files in the repository, in a folder whose address is `url`. An App cannot attach a file to
 * a post, so they get a commit of their own. Its ref is no branch: no workflow starts, and no clone fetches it.
 */
export async function hostFiles(api: RepoApi, kind: string, files: Map<string, Buffer>) {
  const make = async (path: string, body: object) => madeSchema.parse(await api.send("POST", `git/${path}`, body)).sha;
  const entries = [];
  for (const [path, bytes] of files)
    entries.push({ path, mode: "100644", type: "blob", sha: madeSchema.parse(await api.sendBlob(bytes)).sha });
  const tree = await make("trees", { tree: entries });
  const commit = await make("commits", { message: `Keep ${kind}`, tree, parents: [] });
  const name = `kody/${kind}/${tree}`;
  const kept = await api.send("POST", "git/refs", { ref: `refs/${name}`, sha: commit }).then(
    () => commit,
    async (error) => {
      // The same files were kept before, perhaps by an attempt that was cut off.
      if (statusOf(error) !== 422) throw error;
      return (await api.get(`git/ref/${name}`, z.object({ object: madeSchema }))).object.sha;
    },
  );
  return { ref: `refs/${name}`, commit: kept, url: `${api.webUrl}/blob/${kept}` };
}
