import { green } from "./project.ts";
import { Thread } from "./thread.ts";

let count = 0;

/** A person's pull request from the branch `work`, which has `changes`. CI gets no time to settle unless `config` says so. */
export async function personsPull(
  world,
  { changes = { "notes.md": "notes\n" }, files = {}, config = {}, turns = undefined, draft = false } = {},
) {
  const repo = await world.repo({ files: { ...green, ...files }, config: { ci: { settleSeconds: 0 }, ...config } });
  const head = await repo.push("work", changes);
  const tag = `change-${++count}.`;
  if (turns) world.model.script(tag, turns);
  const { number } = await repo.openPull({ head: "work", body: tag, draft });
  return { thread: new Thread(world, repo, number, tag), repo, head };
}

export async function parentsOf(repo, sha) {
  return (await repo.request("GET", `/git/commits/${sha}`)).parents.map((parent) => parent.sha);
}
