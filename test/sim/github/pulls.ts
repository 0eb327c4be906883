import { expect, test } from "vitest";
import { useGitHub } from "./setup.ts";

const sim = useGitHub();
const numbered = (count, changes = {}) =>
  Array.from({ length: count }, (_, i) => `${changes[i + 1] ?? i + 1}\n`).join("");
const graphql = (repo, query, variables = {}) => repo.person.request("POST", "/graphql", { query, variables });

/** The App's pull request, with hunks at lines 7-13 and 47-53. */
async function withPull(options = {}) {
  const scene = await sim.scene({ files: { "a.txt": numbered(60) } });
  const sha = await scene.kody.push("topic", { "a.txt": numbered(60, { 10: "ten", 50: "fifty" }) });
  const pull = await scene.kody.openPull({ head: "topic", ...options });
  await sim.events();
  const ask = async (fields) => {
    const query = `{ repository(owner: "${scene.repo.owner}", name: "shop") { pullRequest(number: 1) { ${fields} } } }`;
    const { data, errors } = await graphql(scene.kody, query);
    return errors ?? data.repository.pullRequest;
  };
  return { ...scene, sha, pull, ask };
}

test("a pull request needs new commits, exists once, and is found by its head", async () => {
  const { repo, kody, sha } = await withPull();
  await expect(kody.openPull({ head: "topic" })).rejects.toThrow("A pull request already exists");
  await expect(kody.openPull({ head: "main", base: "topic" })).rejects.toThrow("No commits between");
  await expect(kody.openPull({ head: "nowhere" })).rejects.toThrow("422");
  expect(await kody.list(`/pulls?head=${repo.owner}:topic`)).toHaveLength(1);
  expect(await kody.list(`/pulls?head=${repo.owner}:other`)).toEqual([]);
  expect(await kody.list(`/commits/${sha}/pulls`)).toMatchObject([{ number: 1 }]);
  expect(await kody.list("/pulls/1/commits")).toMatchObject([{ sha }]);
  await kody.label(1, "kody");
  await kody.request("DELETE", "/issues/1/labels/kody");
  await repo.comment(1, "Nice");
  for (const state of ["closed", "open"]) await kody.request("PATCH", "/pulls/1", { title: "Better", state });
  await repo.deleteBranch("topic");
  expect(await kody.pull(1)).toMatchObject({ title: "Better", state: "closed", merged: false, comments: 1 });
});

test("files come with patches, and a diff of over 300 files is refused", async () => {
  const { repo } = await sim.scene({ files: { "old.txt": numbered(20), "gone.txt": "x\n", link: "plain\n" } });
  const link = { content: "new.txt", mode: "120000" };
  await repo.push("topic", { "old.txt": null, "new.txt": numbered(20), "gone.txt": null, link, "z é.txt": "+1\n" });
  await repo.openPull({ head: "topic" });
  expect(await repo.list("/pulls/1/files")).toMatchObject([
    { filename: "gone.txt", status: "removed", deletions: 1 },
    { filename: "link", status: "modified" },
    { filename: "new.txt", status: "renamed", previous_filename: "old.txt", changes: 0 },
    { filename: "z é.txt", status: "added", additions: 1, patch: "@@ -0,0 +1 @@\n++1" },
  ]);
  expect(await repo.diff(1)).toMatch(/^diff --git a\/gone.txt/);
  await repo.push("topic", Object.fromEntries(Array.from({ length: 300 }, (_, i) => [`many/${i}`, "x"])));
  await expect(repo.diff(1)).rejects.toThrow("too_large");
});

test("drafts are switched through GraphQL, and reviews are requested of collaborators only", async () => {
  const { repo, kody, pull, mint } = await withPull({ draft: true });
  const run = (who, name) =>
    graphql(who, `mutation { ${name}(input: {pullRequestId: "${pull.node_id}"}) { pullRequest { isDraft } } }`);
  const narrow = repo.as(await mint({ permissions: { pull_requests: "write" } }));
  expect((await run(narrow, "markPullRequestReadyForReview")).errors).toMatchObject([{ type: "FORBIDDEN" }]);
  await expect(kody.merge(1)).rejects.toThrow("still a draft");
  await run(kody, "markPullRequestReadyForReview");
  expect((await repo.pull(1)).draft).toBe(false);
  await run(kody, "convertPullRequestToDraft");
  expect((await repo.pull(1)).draft).toBe(true);
  const request = (login) => kody.request("POST", "/pulls/1/requested_reviewers", { reviewers: [login] });
  await expect(request("stranger")).rejects.toThrow("only be requested from collaborators");
  await request(repo.owner);
  expect(await kody.request("GET", "/pulls/1/requested_reviewers")).toMatchObject({ users: [{ login: repo.owner }] });
});

test("one bad comment fails a whole review, and so do a verdict on one's own work and a pending review", async () => {
  const { repo, kody } = await withPull();
  const good = { path: "a.txt", line: 12, body: "Here" };
  for (const bad of [{ line: 30 }, { path: "b.txt" }, { start_line: 10, line: 50 }, { start_line: 13 }]) {
    await expect(kody.review(1, { body: "Hm", comments: [good, { ...good, ...bad }] })).rejects.toThrow(
      "could not be resolved",
    );
  }
  await expect(kody.review(1, { event: "APPROVE" })).rejects.toThrow("Can not approve your own pull request");
  await expect(kody.review(1, { event: "REQUEST_CHANGES", body: "No" })).rejects.toThrow("Can not request changes");
  await expect(kody.review(1, { comments: [good] })).rejects.toThrow("Body is required");
  await expect(kody.commentInline(1, { ...good, line: 30 })).rejects.toThrow("line must be part of the diff");
  expect(await kody.reviews(1)).toEqual([]);

  const leftover = await kody.review(1, { event: undefined, comments: [good] });
  await expect(kody.review(1, { body: "Again" })).rejects.toThrow("only have one pending review");
  expect(await repo.reviews(1)).toEqual([]);
  await kody.request("DELETE", `/pulls/1/reviews/${leftover.id}`);
  const path = `/pulls/1/reviews/${(await kody.review(1, { event: undefined, comments: [good] })).id}`;
  await kody.request("POST", `${path}/events`, { event: "COMMENT", body: "Done" });
  await kody.request("PUT", path, { body: "All done" });
  expect(await repo.request("GET", path)).toMatchObject({ state: "COMMENTED", body: "All done" });
  expect(await repo.list(`${path}/comments`)).toMatchObject([{ body: "Here" }]);
});

test("threads take replies and reactions, follow their line, go out of date and are resolved", async () => {
  const { repo, kody, ask } = await withPull();
  const review = await repo.review(1, { comments: [{ path: "a.txt", line: 10, body: "Why?" }] });
  const second = await repo.commentInline(1, { path: "a.txt", start_line: 49, line: 50, body: "And this?" });
  const [first] = await kody.inlineComments(1);
  const reply = await kody.request("POST", `/pulls/1/comments/${first.id}/replies`, { body: "Because" });
  await expect(kody.request("POST", `/pulls/1/comments/${reply.id}/replies`, { body: "x" })).rejects.toThrow("422");
  const { id } = await kody.request("POST", `/pulls/comments/${first.id}/reactions`, { content: "eyes" });
  expect(await repo.reactions(first)).toEqual(["eyes"]);
  await kody.request("DELETE", `/pulls/comments/${first.id}/reactions/${id}`);
  const reacted = await graphql(
    kody,
    `mutation { addReaction(input: {subjectId: "${review.node_id}", content: EYES}) { reaction { content } } }`,
  );
  expect(reacted).toEqual({ data: { addReaction: { reaction: { content: "EYES" } } } });
  await kody.push("topic", { "a.txt": numbered(60, { 10: "TEN\nmore", 50: "fifty" }) });
  expect(await kody.inlineComments(1)).toMatchObject([
    { line: null, original_line: 10 },
    { line: 51 },
    { in_reply_to_id: first.id },
  ]);

  const fields =
    "pageInfo { hasNextPage endCursor } nodes { id isOutdated isResolved comments(first: 9) { nodes { databaseId author { __typename login } } } }";
  const { reviewThreads: page } = await ask(`reviewThreads(first: 1) { ${fields} }`);
  expect(page.nodes).toMatchObject([
    {
      isOutdated: true,
      comments: { nodes: [{ databaseId: first.id }, { author: { __typename: "Bot", login: "kody" } }] },
    },
  ]);
  await graphql(kody, "mutation($id: ID!) { resolveReviewThread(input: {threadId: $id}) { clientMutationId } }", {
    id: page.nodes[0].id,
  });
  expect((await ask("reviewThreads(first: 9) { nodes { isResolved } }")).reviewThreads.nodes).toEqual([
    { isResolved: true },
    { isResolved: false },
  ]);
  const next = await ask(`reviewThreads(first: 1, after: "${page.pageInfo.endCursor}") { ${fields} }`);
  expect(next.reviewThreads).toMatchObject({ pageInfo: { hasNextPage: false }, nodes: [{ isOutdated: false }] });
  expect((await ask("reviewThreads { nodes { id } }"))[0].message).toContain("`first` or `last`");

  await repo.request("PATCH", `/pulls/comments/${second.id}`, { body: "Never mind" });
  await repo.request("DELETE", `/pulls/comments/${first.id}`);
  expect(await kody.request("GET", `/pulls/comments/${reply.id}`)).not.toHaveProperty("in_reply_to_id");
});

test("a merge waits for required checks and reviews, is pinned to its head, and closes the linked issue", async () => {
  const { repo, kody, sha, ask } = await withPull({ body: "Closes #2" });
  await repo.openIssue({ title: "Broken" });
  await repo.protect("main", { checks: ["ci"], approvals: 1 });
  await expect(kody.push("main", { x: "x" })).rejects.toThrow("Changes must be made through a pull request");
  await expect(kody.request("GET", "/branches/main/protection")).rejects.toThrow("not accessible by integration");
  expect((await kody.request("GET", "/branches/main")).protection.required_status_checks.contexts).toEqual(["ci"]);
  expect(await kody.list("/rules/branches/main")).toEqual([]);
  expect((await kody.pull(1)).mergeable).toBeNull();
  expect(await kody.pull(1)).toMatchObject({ mergeable: true, mergeable_state: "blocked" });
  await expect(kody.merge(1)).rejects.toThrow(/405.*is expected/);
  await repo.setStatus(sha, "success");
  await repo.as("stranger").review(1, { event: "APPROVE" });
  await expect(kody.merge(1)).rejects.toThrow("At least 1 approving review");
  const refusal = await repo.review(1, { event: "REQUEST_CHANGES", body: "No" });
  expect(await ask("reviewDecision")).toEqual({ reviewDecision: "CHANGES_REQUESTED" });
  await repo.request("PUT", `/pulls/1/reviews/${refusal.id}/dismissals`, { message: "Fine" });
  await repo.review(1, { event: "APPROVE" });
  await repo.setCheck(sha, { conclusion: "failure" });
  expect(await ask("reviewDecision mergeStateStatus")).toEqual({
    reviewDecision: "APPROVED",
    mergeStateStatus: "UNSTABLE",
  });
  await expect(kody.request("PUT", "/pulls/1/merge", { sha: await repo.tip() })).rejects.toThrow("409");

  const merged = await kody.merge(1, "squash");
  expect(await kody.pull(1)).toMatchObject({ merged: true, merge_commit_sha: merged });
  expect([await repo.tip(), (await repo.issue(2)).state]).toEqual([merged, "closed"]);
  expect(await kody.request("GET", "/pulls/1/merge")).toBeNull();
  await expect(kody.merge(1)).rejects.toThrow("405");
  expect((await repo.request("GET", "/branches/main/protection")).required_status_checks.contexts).toEqual(["ci"]);
  await repo.request("DELETE", "/branches/main/protection");
  await expect(repo.request("GET", "/branches/main/protection")).rejects.toThrow("not protected");
});

test.each([
  ["merge", 2, 5],
  ["squash", 1, 3],
  ["rebase", 1, 4],
])("the %s method keeps both sides' changes", async (method, parents, commits) => {
  const { repo, kody } = await withPull();
  await kody.push("topic", { "b.txt": "b" });
  await repo.push("main", { "a.txt": numbered(60, { 30: "thirty" }) });
  await repo.request("PATCH", "", { delete_branch_on_merge: true });
  const sha = await kody.merge(1, method);
  expect(await repo.read("a.txt")).toBe(numbered(60, { 10: "ten", 30: "thirty", 50: "fifty" }));
  expect((await kody.request("GET", `/commits/${sha}`)).parents).toHaveLength(parents);
  expect(await kody.list("/commits")).toHaveLength(commits);
  expect(await repo.branches()).toEqual(["main"]);
});

test("a conflict, a disallowed method and a ruleset each stop a merge", async () => {
  const { repo, kody, ask } = await withPull();
  await repo.request("PATCH", "", { allow_squash_merge: false });
  await expect(kody.merge(1, "squash")).rejects.toThrow("Squash merges are not allowed");
  await repo.push("main", { "a.txt": numbered(60, { 10: "X" }) });
  expect([await ask("mergeable"), await ask("mergeable")]).toEqual([
    { mergeable: "UNKNOWN" },
    { mergeable: "CONFLICTING" },
  ]);
  await expect(kody.merge(1)).rejects.toThrow("not mergeable");

  await repo.push("main", { "a.txt": numbered(60) });
  const parameters = { required_status_checks: [{ context: "ci" }], strict_required_status_checks_policy: true };
  const rules = [
    { type: "required_status_checks", parameters },
    { type: "pull_request" },
    { type: "non_fast_forward" },
  ];
  await repo.request("POST", "/rulesets", {
    name: "main",
    enforcement: "active",
    conditions: { ref_name: { include: ["~DEFAULT_BRANCH"] } },
    rules,
  });
  expect(await kody.list("/rules/branches/main")).toContainEqual(expect.objectContaining(rules[0]));
  await kody.pull(1);
  expect((await kody.pull(1)).mergeable_state).toBe("behind");
  const { sha } = await repo.request("POST", "/merges", { base: "topic", head: "main" });
  await repo.setStatus(sha, "success");
  expect(await kody.merge(1)).toBe(await repo.tip());
});

test("a fork's pull request can be read, but the App cannot write to the fork through the API", async () => {
  const { repo, kody, token } = await sim.scene();
  const fork = await repo.as("bo").fork();
  const base = await repo.tip();
  await fork.push("main", { "b.txt": "1" });
  await repo.as("bo").openPull({ head: "bo:main" });
  const sha = await fork.push("main", { "b.txt": "2" });
  expect(await kody.pull(1)).toMatchObject({ head: { sha, ref: "main", repo: { full_name: "bo/shop" } } });
  expect([await kody.read("b.txt", "refs/pull/1/head"), await repo.tip()]).toEqual(["2", base]);
  await expect(fork.as(token).push("main", { c: "c" })).rejects.toThrow("403");
  await repo.setCheck(sha);
  expect((await kody.request("GET", `/commits/${sha}/check-suites`)).check_suites).toMatchObject([
    { head_branch: null, pull_requests: [] },
  ]);
  expect((await sim.eventNames()).filter((name) => name.startsWith("pu"))).toEqual([
    "pull_request.opened",
    "pull_request.synchronize",
  ]);
});
