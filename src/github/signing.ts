import { createHash } from "node:crypto";
import { z } from "zod";
import type { TreeEdit } from "../git/types.ts";
import type { RepoApi } from "./repo-api.ts";
import { parseAnswer } from "./transport.ts";

/** GitHub signs a commit that an App makes through the API, if the App names no author and no committer. */

/** GitHub runs out of time on a call with many entries. */
export const EDITS_AT_ONCE = 100;

const shaSchema = z.object({ sha: z.string() });
const commitSchema = shaSchema.extend({
  committer: z.object({ email: z.string() }),
  verification: z.object({
    verified: z.boolean(),
    reason: z.string(),
    signature: z.string().nullable(),
    payload: z.string().nullable(),
  }),
});

export type MadeCommit = z.infer<typeof commitSchema>;

const types: Record<string, string> = { "040000": "tree", "160000": "commit" };

/** Gives the id of `base` with these edits. One with no `content` names an object that GitHub has. */
export async function createTree(
  api: RepoApi,
  base: string,
  edits: (TreeEdit & { content?: string | undefined })[],
): Promise<string> {
  const entries = edits.map(({ path, mode, id, content }) => ({
    ...{ path, mode, type: types[mode] ?? "blob" },
    ...(content === undefined ? { sha: id } : { content }),
  }));
  let tree = base;
  for (let at = 0; at < entries.length; at += EDITS_AT_ONCE) {
    const body = { base_tree: tree, tree: entries.slice(at, at + EDITS_AT_ONCE) };
    tree = parseAnswer(shaSchema, await api.send("POST", "git/trees", body), "git/trees").sha;
  }
  return tree;
}

/** No ref leads to it, so making it twice does no harm. */
export async function createCommit(
  api: RepoApi,
  commit: { tree: string; parents: string[]; message: string },
): Promise<MadeCommit> {
  return parseAnswer(commitSchema, await api.send("POST", "git/commits", commit), "git/commits");
}

/** The commit's git object, put together from what was signed and its signature. Undefined if that has another id. */
export function objectOf({ sha, verification: { payload, signature } }: MadeCommit): string | undefined {
  const text = `${payload}`.replace("\n\n", () => `\ngpgsig ${signature?.replaceAll("\n", "\n ")}\n\n`);
  const id = createHash("sha1")
    .update(`commit ${Buffer.byteLength(text)}\0${text}`)
    .digest("hex");
  return id === sha ? text : undefined;
}
