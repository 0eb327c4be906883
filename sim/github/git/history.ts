import type { Commit, ObjectStore } from "./objects.ts";

/** The tips and all that they descend from. */
function ancestry(objects: ObjectStore, tips: string[]): Set<string> {
  const seen = new Set(tips);
  for (const sha of seen) for (const parent of objects.commit(sha).parents) seen.add(parent);
  return seen;
}

export function contains(objects: ObjectStore, tip: string, sha: string): boolean {
  return ancestry(objects, [tip]).has(sha);
}

/** The commits that `head` has and `bases` lack, parents before their children. */
export function commitsBetween(objects: ObjectStore, bases: string[], head: string): Commit[] {
  const done = ancestry(objects, bases);
  const commits: Commit[] = [];
  const stack = [head];
  for (let sha = stack.at(-1); sha; sha = stack.at(-1)) {
    const commit = objects.commit(sha);
    const parent = commit.parents.find((candidate) => !done.has(candidate));
    if (parent) stack.push(parent);
    else {
      if (!done.has(sha)) commits.push(commit);
      done.add(sha);
      stack.pop();
    }
  }
  return commits;
}

export function mergeBase(objects: ObjectStore, base: string, head: string): string | undefined {
  const shared = ancestry(objects, [base]);
  return commitsBetween(objects, [], head).findLast(({ sha }) => shared.has(sha))?.sha;
}
