import { randomUUID } from "node:crypto";
import { green } from "./project.ts";
import { Thread } from "./thread.ts";

/** Lines that say their own number, with some of them replaced. */
export const numbered = (length, changed = {}) =>
  `${Array.from({ length }, (_, index) => changed[index + 1] ?? `// line ${index + 1}`).join("\n")}\n`;

/** A person's pull request whose one hunk is lines 10 to 20 of src/cart.js. With `forkedBy`, it comes from a fork. */
export async function openPull(world, options = {}) {
  const { turns, branch = "cart", forkedBy, allowsEdits = false, draft, files, changes, ...rest } = options;
  const repo = await world.repo({ files: { ...green, "src/cart.js": numbered(150), ...files }, ...rest });
  const source = forkedBy ? await repo.as(forkedBy).fork() : repo;
  await source.push(branch, changes ?? { "src/cart.js": cart() });
  const tag = `pull-${randomUUID()}`;
  if (turns) world.model.script(tag, turns);
  const head = forkedBy ? `${forkedBy}:${branch}` : branch;
  const pull = await (forkedBy ? repo.as(forkedBy) : repo).openPull({
    head,
    draft,
    maintainer_can_modify: allowsEdits,
    body: `My own words. ${tag}`,
  });
  return new Thread(world, repo, pull.number, tag);
}

export const cart = (changed = {}) =>
  numbered(150, { 13: "// new 13", 14: "// new 14", 15: "// new 15", 16: "// new 16", 17: "// new 17", ...changed });

const graphql = (thread, query, by = thread.repo.owner) =>
  thread.repo.as(by).person.request("POST", "/graphql", { query });

/** The inline threads, oldest first, each with the bodies of Kody's comments in it. */
export async function inlineThreads(thread) {
  const { owner, name } = thread.repo;
  const fields = "nodes { id isResolved comments(first: 100) { nodes { body author { login } } } }";
  const pull = `pullRequest(number: ${thread.number}) { reviewThreads(first: 100) { ${fields} } }`;
  const { data } = await graphql(thread, `{ repository(owner: "${owner}", name: "${name}") { ${pull} } }`);
  return data.repository.pullRequest.reviewThreads.nodes.map(({ id, isResolved, comments }) => ({
    isResolved,
    byKody: comments.nodes.filter(({ author }) => author.login === "kody").map(({ body }) => body),
    resolve: (by = undefined) =>
      graphql(thread, `mutation { resolveReviewThread(input: {threadId: "${id}"}) { clientMutationId } }`, by),
  }));
}

export function replyInline(thread, first, body, by = thread.repo.owner) {
  return thread.repo.as(by).request("POST", `/pulls/${thread.number}/comments/${first.id}/replies`, { body });
}

/** Kody's reviews, without the empty ones that GitHub wraps a reply in. */
export async function kodyReviews(thread) {
  return (await thread.repo.reviews(thread.number)).filter(({ user, body }) => user.login === "kody[bot]" && body);
}

export const lastPrompt = (thread) => thread.modelRequests.at(-1).prompt;
