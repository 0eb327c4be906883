import { z } from "zod";
import { statusOf } from "./failure.ts";
import type { RepoApi } from "./repo-api.ts";
import { userSchema } from "./schemas.ts";

/** Asks the permission API: an author's association names a relationship, not a right. */
export async function canWrite(api: RepoApi, login: string): Promise<boolean> {
  const path = `collaborators/${encodeURIComponent(login)}/permission`;
  const answer = await api.find(path, z.object({ permission: z.string() }));
  return answer?.permission === "admin" || answer?.permission === "write";
}

/**
 * The association of someone who can write. A comment's own cannot be relied on: a member who keeps their membership
 * private shows to an App as `CONTRIBUTOR` or `NONE`.
 */
export async function associationOfWriter(api: RepoApi, login: string): Promise<"OWNER" | "MEMBER" | "COLLABORATOR"> {
  const isThem = (other: string) => other.toLowerCase() === login.toLowerCase();
  if (isThem(api.repo.owner)) return "OWNER";
  const { owner } = await api.get("", z.object({ owner: userSchema }));
  if (owner.type !== "Organization") return "COLLABORATOR";
  const outsiders = await api.list("collaborators", z.array(userSchema), { affiliation: "outside" });
  return outsiders.some((user) => isThem(user.login)) ? "COLLABORATOR" : "MEMBER";
}

/** An association proves nothing, but says whom it is worth asking about first. */
export function likelyWrites(association: string): boolean {
  return ["OWNER", "MEMBER", "COLLABORATOR"].includes(association);
}

/** A ref's name as part of a path. Its slashes stay. */
export function refPath(name: string): string {
  return name.split("/").map(encodeURIComponent).join("/");
}

export async function branchTip(api: RepoApi, branch: string): Promise<string | undefined> {
  const schema = z.object({ object: z.object({ sha: z.string() }) });
  const ref = await api.find(`git/ref/heads/${refPath(branch)}`, schema).catch((error) => {
    // An empty repository answers 409.
    if (statusOf(error) !== 409) throw error;
  });
  return ref?.object.sha;
}
