import { expect, test } from "vitest";
import { clone, useGitHub } from "./setup.ts";

const sim = useGitHub();

test("permission is the highest grant, and a stranger reads only what is public", async () => {
  const { ana, repo, kody } = await sim.scene();
  const secret = await ana.createRepo({ name: "secret", private: true });
  const permission = (where, login) => where.request("GET", `/collaborators/${login}/permission`);
  await repo.addCollaborator("mo", "maintain");
  await repo.addCollaborator("tri", "triage");
  expect(await permission(kody, "MO")).toMatchObject({ permission: "write", role_name: "maintain" });
  expect(await permission(kody, "tri")).toMatchObject({ permission: "read", role_name: "triage" });
  expect([(await permission(kody, "x")).permission, (await permission(secret, "x")).permission]).toEqual([
    "read",
    "none",
  ]);
  await repo.request("DELETE", "/collaborators/tri");
  expect(await kody.list("/collaborators")).toMatchObject([{ role_name: "admin" }, { login: "mo" }]);
  await expect(secret.as("x").request("GET", "")).rejects.toThrow("404");
  await expect(repo.as("x").push("main", { b: "b" })).rejects.toThrow("403");
  expect(await kody.person.request("GET", "/users/kody[bot]")).toMatchObject({ type: "Bot" });
});

test("a repository starts empty, or with a README, for a person or an organisation", async () => {
  const { ana } = await sim.scene();
  const empty = await ana.createRepo({ name: "empty", files: {}, org: "acme" });
  await expect(empty.request("GET", "/git/ref/heads/main")).rejects.toThrow("409");
  await empty.push("trunk", { a: "a" });
  expect(await empty.request("GET", "")).toMatchObject({ default_branch: "trunk", owner: { type: "Organization" } });
  await ana.request("POST", "/user/repos", { name: "ready", auto_init: true });
  expect(await ana.request("GET", `/repos/${ana.login}/ready/contents`)).toMatchObject([{ name: "README.md" }]);
  await expect(ana.createRepo({ name: "Ready" })).rejects.toThrow("already exists");
});

test("a file is replaced or deleted only by someone who names its blob", async () => {
  const { repo, kody } = await sim.scene();
  const put = (more) =>
    kody.request("PUT", "/contents/docs/b.md", { message: "Write", content: btoa("text"), ...more });
  const { content } = await put({});
  await expect(put({})).rejects.toThrow("422");
  await expect(put({ sha: "0".repeat(40) })).rejects.toThrow("409");
  await put({ sha: content.sha, content: btoa("new") });
  const file = await kody.request("GET", "/contents/docs/b.md");
  expect([atob(file.content), atob((await kody.request("GET", `/git/blobs/${file.sha}`)).content)]).toEqual([
    "new",
    "new",
  ]);
  const { tree } = await kody.request("GET", "/git/trees/main?recursive=1");
  expect(tree.map(({ path }) => path)).toEqual(["a.txt", "docs", "docs/b.md"]);
  await kody.request("DELETE", "/contents/docs/b.md", { message: "Remove", sha: file.sha });
  expect(await repo.read("docs/b.md")).toBeUndefined();
  await expect(repo.request("GET", "/contents/%zz")).rejects.toThrow("400");
});

test("refs follow git's rules, and move backwards only by force", async () => {
  const { repo, kody } = await sim.scene();
  for (const branch of ["fix/#77", "a@b", "x+y,z", "feat(ui)", "修正/表示"]) {
    expect(await kody.push(branch, { b: branch })).toBe(await repo.tip(branch));
  }
  for (const branch of ["a..b", "../x", "x.lock", "fix"])
    await expect(kody.push(branch, { b: "b" })).rejects.toThrow("422");
  await expect(kody.push("a@b", { c: "c" }, { from: "main" })).rejects.toThrow("not a fast forward");
  await kody.push("a@b", { c: "c" }, { from: "main", force: true });
  await repo.push("main", { d: "d" });
  const comparison = await kody.request("GET", "/compare/main...a@b");
  expect(comparison).toMatchObject({ status: "diverged", ahead_by: 1, behind_by: 1, files: [{ filename: "c" }] });
  expect((await sim.events()).filter(({ payload }) => payload.forced)).toHaveLength(1);
});

test("a release makes a missing tag, ignores its target for an existing one, and exists once", async () => {
  const { repo, kody } = await sim.scene();
  const [old, sha] = [await repo.tip(), await repo.push("main", { b: "b" })];
  await expect(kody.request("GET", "/releases/latest")).rejects.toThrow("404");
  const tag = await kody.request("POST", "/git/tags", { tag: "v1", message: "First\n", object: old, type: "commit" });
  await kody.request("POST", "/git/refs", { ref: "refs/tags/v1", sha: tag.sha });
  await expect(kody.request("POST", "/git/refs", { ref: "refs/tags/v1", sha })).rejects.toThrow("already exists");
  await kody.request("POST", "/releases", { tag_name: "v1", target_commitish: sha });
  await expect(kody.request("POST", "/releases", { tag_name: "v1" })).rejects.toThrow("already_exists");
  const draft = await kody.request("POST", "/releases", { tag_name: "v2", draft: true });
  await expect(kody.request("GET", "/releases/tags/v2")).rejects.toThrow("404");
  await kody.request("PATCH", `/releases/${draft.id}`, { draft: false });

  expect(await kody.list("/tags")).toMatchObject([
    { name: "v2", commit: { sha } },
    { name: "v1", commit: { sha: old } },
  ]);
  expect(await kody.request("GET", "/git/matching-refs/tags/")).toHaveLength(2);
  expect((await kody.request("GET", "/git/ref/tags/v1")).object.type).toBe("tag");
  expect((await kody.request("GET", `/git/tags/${tag.sha}`)).object.sha).toBe(old);
  expect(await (await clone(repo))("describe", old)).toBe("v1");
  for (const path of ["latest", "tags/v2", draft.id])
    expect((await kody.request("GET", `/releases/${path}`)).tag_name).toBe("v2");
  await kody.request("DELETE", `/releases/${draft.id}`);
  expect(await kody.list("/releases")).toMatchObject([{ tag_name: "v1" }]);
});

test("a former name redirects reads and writes, and a transfer ends the old installation's access", async () => {
  const { repo, kody } = await sim.scene({ private: true });
  await repo.request("PATCH", "", { name: "store" });
  expect((await kody.request("GET", "")).name).toBe("store");
  expect((await kody.openIssue({ title: "Hi" })).html_url).toContain("/store/");
  await repo.request("POST", "/transfer", { new_owner: "buyer" });
  expect((await repo.request("GET", "")).full_name).toBe("buyer/store");
  await expect(kody.request("GET", "")).rejects.toThrow("404");
  expect(await sim.eventNames()).toContain("installation_repositories.removed");
});
