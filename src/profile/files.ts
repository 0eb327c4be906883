import { posix } from "node:path";
import type { Findings, ProfileFiles } from "./types.ts";

/** The key in `files` that a path written in profile.json means, if that file is in the folder and is text. */
export function findFile(files: ProfileFiles, path: string, key: string, findings: Findings): string | undefined {
  const normal = posix.normalize(path.replaceAll("\\", "/"));
  if (leavesFolder(normal)) findings.problem(key, `"${path}" is outside the profile's folder; move the file into it`);
  else if (!Object.hasOwn(files, normal)) findings.problem(key, `the profile's folder has no ${normal}; add that file`);
  else if (files[normal]?.includes("\0"))
    findings.problem(key, `${normal} holds NUL bytes, as UTF-16 does; save it as UTF-8`);
  else return normal;
  return undefined;
}

export function leavesFolder(path: string): boolean {
  return path.startsWith("/") || path.split("/").includes("..");
}
