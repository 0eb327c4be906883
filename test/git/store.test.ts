import { chmod, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { author, createOrigin, date } from "./origin.ts";

async function withStore(files) {
  const origin = await createOrigin(files);
  await origin.mirror.ensure(origin.head);
  const store = await origin.mirror.openStore("run/1");
  const commitOn = async (parent, changes) =>
    store.commit({
      tree: await store.writeFiles(parent, changes),
      parents: [parent],
      message: "fix: it",
      author,
      date,
    });
  return { ...origin, store, commitOn };
}

describe("commits", () => {
  test("the same input gives the same commit, and the mirror never gets it", async () => {
    const { head, commitOn, store, mirror } = await withStore();
    const commit = await commitOn(head, { "a/b.txt": "b\n" });
    expect(await commitOn(head, { "a/b.txt": "b\n" })).toBe(commit);
    expect(await store.run(["log", "-1", "--format=%an %aI %s", commit])).toMatch(
      /^Kody 2026-01-02T03:04:05.* fix: it/,
    );
    expect(await mirror.has(commit)).toBe(false);
  });

  test("a path inside .git is refused", async () => {
    const { head, store } = await withStore();
    await expect(store.writeFiles(head, { ".git/config": "x" })).rejects.toThrow(/does not allow/);
  });

  test("restoring files brings back changed and deleted ones and drops added ones", async () => {
    const { head, store, commit, mirror } = await withStore({ a: "1", b: "2", c: "3" });
    const next = await commit({ a: "changed", b: null, c: "kept", d: "new" });
    await mirror.ensure(next);
    const tree = await store.restoreFiles(next, head, ["a", "b", "d"]);
    expect((await store.changes(head, tree)).map(({ path }) => path)).toEqual(["c"]);
  });

  test("a patch applies, with binary files and text that is not UTF-8", async () => {
    const { head, store, commit, mirror, git, root, path } = await withStore({ "old.txt": "caf\n" });
    const latin1 = Buffer.from("café\n", "latin1");
    const next = await commit({ "old.txt": latin1, "logo.png": Buffer.from([0, 255, 1]) });
    await mirror.ensure(next);
    await writeFile(join(root, "patch"), await store.diff(head, next));
    await git("reset", "-q", "--hard", head);
    await git("apply", "--index", join(root, "patch"));
    expect(await readFile(join(path, "old.txt"))).toEqual(latin1);
    expect(await git("write-tree")).toBe(await store.treeOf(next));
  });
});

describe("packs", () => {
  test("carry one store's commits to another", async () => {
    const { head, commitOn, store, mirror } = await withStore();
    const commit = await commitOn(head, { "new.txt": "new\n" });
    const other = await mirror.openStore("run/1");
    await other.importPack(await store.exportPack([commit], [head]));
    await store.close();
    expect(await other.run(["show", `${commit}:new.txt`])).toBe("new\n");
  });

  test.each([".git", ".GIT", "git~1", ".."])("one with a path named %s is refused", async (name) => {
    const { store, mirror } = await withStore();
    const blob = (await store.run(["hash-object", "-w", "--stdin"], { input: "x" })).trim();
    const tree = (await store.run(["mktree"], { input: `100644 blob ${blob}\t${name}\n` })).trim();
    const other = await mirror.openStore("other");
    await expect(other.importPack(await store.exportPack([tree], []))).rejects.toMatchObject({ code: "git" });
    expect(await other.has(tree)).toBe(false);
  });

  test("one that is damaged, incomplete or too large is refused", async () => {
    const { head, commitOn, store, mirror } = await withStore();
    const first = await commitOn(head, { a: "a" });
    const pack = await store.exportPack([await commitOn(first, { b: "b" })], [first]);
    const other = await mirror.openStore("other");
    await expect(other.importPack(pack)).rejects.toMatchObject({ code: "git" });
    await expect(other.importPack(pack.subarray(0, 50))).rejects.toMatchObject({ code: "git" });
    await expect(other.importPack(Buffer.alloc(51 * 2 ** 20))).rejects.toMatchObject({ code: "limit" });
  });
});

describe("pushes", () => {
  test.each(["fix/#77", "a@b", "x+y,z", "feat(ui)", "修正/表示"])("reach %s, and may be repeated", async (branch) => {
    const { head, commitOn, store, mirror } = await withStore();
    const commit = await commitOn(head, { a: "a" });
    await store.push({ branch, commit, expected: null });
    await store.push({ branch, commit, expected: null });
    expect(await mirror.fetch([`refs/heads/${branch}`])).toEqual({ [`refs/heads/${branch}`]: commit });
  });

  test("never restore a commit or a branch that a person removed", async () => {
    const { head, commitOn, store, git } = await withStore();
    const first = await commitOn(head, { a: "a" });
    await store.push({ branch: "work", commit: first, expected: null });
    const push = { branch: "work", commit: await commitOn(first, { b: "b" }), expected: first };

    await git("branch", "-f", "work", head);
    await expect(store.push(push)).rejects.toMatchObject({ code: "branch-moved" });
    expect(await git("rev-parse", "work")).toBe(head);

    await git("branch", "-D", "work");
    await expect(store.push(push)).rejects.toThrow(/was deleted/);
    expect(await git("branch", "--list", "work")).toBe("");
  });

  test("delete a branch only at the tip that was seen, and may be repeated", async () => {
    const { head, commitOn, store, git } = await withStore();
    const commit = await commitOn(head, { a: "a" });
    await store.push({ branch: "work", commit, expected: null });
    await expect(store.deleteBranch({ branch: "work", expected: head })).rejects.toMatchObject({
      code: "branch-moved",
    });
    expect(await git("rev-parse", "work")).toBe(commit);
    await store.deleteBranch({ branch: "work", expected: commit });
    await store.deleteBranch({ branch: "work", expected: commit });
    expect(await git("branch", "--list", "work")).toBe("");
  });

  test("never rewrite history", async () => {
    const { head, commitOn, store, git } = await withStore();
    const first = await commitOn(head, { a: "a" });
    await store.push({ branch: "work", commit: first, expected: null });
    const sibling = await commitOn(head, { b: "b" });
    await expect(store.push({ branch: "work", commit: sibling, expected: first })).rejects.toThrow(/does not build/);
    expect(await git("rev-parse", "work")).toBe(first);
  });

  test("succeed when repeated after a person has built on the commit", async () => {
    const { head, commitOn, store, git, commit } = await withStore();
    const push = { branch: "work", commit: await commitOn(head, { a: "a" }), expected: null };
    await store.push(push);
    await git("switch", "-q", "work");
    const theirs = await commit({ b: "b" });
    await store.push(push);
    expect(await git("rev-parse", "work")).toBe(theirs);
  });

  test.each([
    ["GH006: Protected branch update failed", "push-rejected"],
    ["refusing to allow a GitHub App to create or update workflow `ci.yml`", "permission"],
  ])("give the remote's reason: %s", async (reason, code) => {
    const { head, commitOn, store, path, git } = await withStore();
    await git("config", "core.hooksPath", join(path, ".git/hooks"));
    await writeFile(join(path, ".git/hooks/pre-receive"), `#!/bin/sh\necho '${reason}' >&2\nexit 1\n`);
    await chmod(join(path, ".git/hooks/pre-receive"), 0o755);
    const push = store.push({ branch: "work", commit: await commitOn(head, { a: "a" }), expected: null });
    await expect(push).rejects.toMatchObject({ code, retryable: false, message: expect.stringContaining(reason) });
  });
});
