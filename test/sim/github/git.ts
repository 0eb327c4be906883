import { randomBytes } from "node:crypto";
import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { clone, useGitHub } from "./setup.ts";

const sim = useGitHub();

async function commit(git, path, content) {
  await mkdir(dirname(join(git.cwd, path)), { recursive: true });
  await writeFile(join(git.cwd, path), content);
  await git("add", ".");
  await git("commit", "-m", `Write ${path}`);
  return git("rev-parse", "HEAD");
}

test("the App clones, pushes, opens a pull request and pushes to it again", async () => {
  const { repo, kody } = await sim.scene({ private: true });
  const git = await clone(kody);
  const first = await commit(git, "src/b.txt", "new\n");
  await git("push", "origin", "HEAD:refs/heads/kody/1");
  const pull = await kody.openPull({ head: "kody/1", draft: true });
  // Over a megabyte, git sends a probe and then chunks.
  const second = await commit(git, "big.bin", randomBytes(1_500_000));
  await git("push", "origin", "HEAD:refs/heads/kody/1");

  expect(await repo.read("src/b.txt", "kody/1")).toBe("new\n");
  expect(await repo.pull(pull.number)).toMatchObject({
    head: { sha: second },
    user: { login: "kody[bot]" },
    commits: 2,
  });
  expect(await git("ls-remote", "origin", "refs/pull/1/head")).toContain(second);
  const events = await sim.events();
  expect(events.map(({ name }) => name).sort()).toEqual([
    "pull_request.opened",
    "pull_request.synchronize",
    "push",
    "push",
  ]);
  expect(events.find(({ payload }) => payload.after === first).payload.commits[0].added).toEqual(["src/b.txt"]);
});

test("what a person commits through the API is sound git, and can be fetched by SHA", async () => {
  const { repo } = await sim.scene({ files: { "a/b": "1", "a.txt": "2", "a-b": "3", "gone/x": "4" } });
  const git = await clone(repo);
  const files = { "gone/x": null, "é ü.bin": Uint8Array.of(0, 255), run: { content: "#!/bin/sh", mode: "100755" } };
  const sha = await repo.push("topic", files);
  await repo.deleteBranch("topic");
  await git("fetch", "origin", sha);
  await git("-c", "protocol.version=0", "fetch", "origin");
  await git("fsck", "--strict");
  const listing = await git("-c", "core.quotePath=false", "ls-tree", "-r", "--format=%(objectmode) %(path)", sha);
  expect(listing.split("\n")).toEqual(["100644 a-b", "100644 a.txt", "100644 a/b", "100755 run", "100644 é ü.bin"]);
});

test("git is refused without the right to read or to write", async () => {
  const { repo, mint } = await sim.scene({ private: true });
  await expect(clone(repo.as("stranger"))).rejects.toThrow("Repository not found");
  await expect(clone(repo.as("ghs_unknown"))).rejects.toThrow("Authentication failed");
  const git = await clone(repo.as(await mint({ permissions: { contents: "read" } })));
  await expect(git("push", "origin", "HEAD:refs/heads/x")).rejects.toThrow("denied to kody[bot]");
});

test("the App may not change a workflow, but may merge in a person's change to one", async () => {
  const { repo, kody } = await sim.scene();
  const git = await clone(kody);
  await commit(git, "b.txt", "b");
  await git("push", "origin", "HEAD:refs/heads/topic");
  await repo.push("main", { ".github/workflows/ci.yml": "on: push" });
  await git("pull", "--no-rebase", "--no-edit", "origin", "main");
  await git("push", "origin", "HEAD:refs/heads/topic");
  await commit(git, ".github/workflows/ci.yml", "on: fork");
  await expect(git("push", "origin", "HEAD:refs/heads/topic")).rejects.toThrow(
    "refusing to allow a GitHub App to create or update workflow `.github/workflows/ci.yml` without `workflows` permission",
  );
});

test("a push can be rejected, or fail after it took effect", async () => {
  const { github, repo, kody } = await sim.scene();
  const git = await clone(kody);
  const sha = await commit(git, "b.txt", "b");
  github.faults.rejectPush({ message: "Push cannot contain secrets" });
  await expect(git("push", "origin", "HEAD:refs/heads/x")).rejects.toThrow("remote: Push cannot contain secrets");
  expect(await repo.tip("x")).toBeUndefined();
  github.faults.request({ effect: "error-after", method: "POST", path: "git-receive-pack" });
  await expect(git("push", "origin", "HEAD:refs/heads/x")).rejects.toThrow("502");
  expect(await repo.tip("x")).toBe(sha);
});
