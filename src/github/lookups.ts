import { z } from "zod";
import type { RepoApi } from "./repo-api.ts";

/** Asks the permission API: an author's association names a relationship, not a right. */
export async function canWrite(api: RepoApi, login: string): Promise<boolean> {
  const path = `collaborators/${encodeURIComponent(login)}/permission`;
  const answer = await api.find(path, z.object({ permission: z.string() }));
  return answer?.permission === "admin" || answer?.permission === "write";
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
  const ref = await api.find(`git/ref/heads/${refPath(branch)}`, z.object({ object: z.object({ sha: z.string() }) }));
  return ref?.object.sha;
}
