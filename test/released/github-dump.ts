import { mkdtemp, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { person } from "../../sim/github/person.ts";
import { Thread } from "../support/thread.ts";

/** What GitHub holds of a thread's repository: its branches, issues, pull requests and comments. */
export async function dumpRepository({ repo, world, number, tag }) {
  const clone = await mkdtemp(join(world.folder, "clone-"));
  await execa("git", ["clone", "--bare", repo.cloneUrl, clone]);
  await execa("git", ["-C", clone, "bundle", "create", "bundle", "--branches"]);
  const pulls = await repo.pulls();
  const issues = [];
  for (const { number, title, body, user, labels } of await repo.list("/issues?state=all&direction=asc")) {
    const pull = pulls.find((other) => other.number === number);
    const comments = (await repo.comments(number)).map(({ id, user, body }) => ({ id, by: user.login, body }));
    issues.push({
      by: user.login,
      title,
      body,
      labels: labels.map(({ name }) => name),
      head: pull?.head.ref,
      comments,
    });
  }
  return {
    thread: { number, tag },
    owner: repo.owner,
    name: repo.name,
    id: (await repo.request("GET", "")).id,
    bundle: await readFile(join(clone, "bundle"), "base64"),
    issues,
  };
}

/** Kody's records name repositories and comments by id, so those get the ids that they had. */
export async function loadRepository(world, { thread, owner, name, id, bundle, issues }) {
  const { github } = world;
  await person(github, owner).request("GET", `/users/${owner}`);
  const repo = await github.withNextId(id, () => person(github, owner).createRepo({ name, files: {} }));
  const clone = await mkdtemp(join(world.folder, "clone-"));
  await writeFile(`${clone}.bundle`, bundle, "base64");
  await execa("git", ["clone", "--bare", `${clone}.bundle`, clone]);
  await execa("git", ["-C", clone, "push", repo.cloneUrl, "main"]);
  await execa("git", ["-C", clone, "push", "--all", repo.cloneUrl]);

  for (const { by, title, body, labels, head, comments } of issues) {
    const author = repo.as(by);
    const { number } = await (head ? author.openPull({ head, title, body }) : author.openIssue({ title, body }));
    if (labels.length > 0) await repo.label(number, ...labels);
    for (const comment of comments)
      await github.withNextId(comment.id, () => repo.as(comment.by).comment(number, comment.body));
  }
  return new Thread(world, repo, thread.number, thread.tag);
}
