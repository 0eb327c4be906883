import { mkdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Repo } from "../model.ts";
import { noSha, ObjectStore } from "./objects.ts";

// No search for deltas: over loopback it costs more than it saves.
const config = `[core]
bare = true
[uploadpack]
allowAnySHA1InWant = true
allowFilter = true
[pack]
window = 0
compression = 1
`;

/** Lays out a bare repository. A fork shares its parent's objects, as on GitHub. */
export function initStorage(directory: string, defaultBranch: string, parent: Repo | undefined): ObjectStore {
  mkdirSync(join(directory, "refs"), { recursive: true });
  writeFileSync(join(directory, "config"), config);
  writeHead(directory, defaultBranch);
  if (parent) symlinkSync(parent.objects.directory, join(directory, "objects"));
  else mkdirSync(join(directory, "objects"));
  return parent?.objects ?? new ObjectStore(join(directory, "objects"));
}

export function writeHead(directory: string, branch: string): void {
  writeFileSync(join(directory, "HEAD"), `ref: refs/heads/${branch}\n`);
}

/** Sets a ref, or deletes it, with no checks and no events. */
export function writeRef(repo: Repo, ref: string, sha: string): void {
  const path = join(repo.directory, ref);
  // Deleted refs can have left empty folders in the way.
  if (sha === noSha || !repo.refs.has(ref)) rmSync(path, { recursive: true, force: true });
  if (sha === noSha) return void repo.refs.delete(ref);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(join(repo.directory, "incoming"), `${sha}\n`);
  renameSync(join(repo.directory, "incoming"), path);
  repo.refs.set(ref, sha);
}

export function branchTip(repo: Repo, branch: string): string | undefined {
  return repo.refs.get(`refs/heads/${branch}`);
}

/** Each branch's name and tip, by name. */
export function branches(repo: Repo): [string, string][] {
  return [...repo.refs]
    .flatMap(([ref, sha]): [string, string][] => (ref.startsWith("refs/heads/") ? [[ref.slice(11), sha]] : []))
    .sort(([a], [b]) => (a < b ? -1 : 1));
}

/** The commit that a branch, tag or SHA names. */
export function resolve(repo: Repo, name = "HEAD"): string | undefined {
  const wanted = name === "HEAD" ? repo.defaultBranch : name;
  const tips = ["", "refs/", "refs/heads/", "refs/tags/"].map((prefix) => repo.refs.get(prefix + wanted));
  const object = tips.find(Boolean) ?? repo.objects.expand(wanted);
  const sha = object && repo.objects.peel(object);
  return sha && repo.objects.typeOf(sha) === "commit" ? sha : undefined;
}
