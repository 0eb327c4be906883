import { execFile } from "node:child_process";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { onTestFinished } from "vitest";
import { createMirrors } from "../../src/git/index.ts";

export const exec = promisify(execFile);
export const author = { name: "Kody", email: "kody@example.com" };
export const date = "2026-01-02T03:04:05.678Z";

/** A repository that plays the remote, with a checkout in which a person commits, and Kody's mirror of it. */
export async function createOrigin(files = { "README.md": "Hello\n" }) {
  const root = await mkdtemp(join(tmpdir(), "kody-git-"));
  onTestFinished(() => rm(root, { recursive: true, force: true, maxRetries: 5 }));
  const path = join(root, "origin");
  const dataDir = join(root, "data");
  const env = { PATH: process.env.PATH, GIT_CONFIG_GLOBAL: "/dev/null", GIT_CONFIG_NOSYSTEM: "1" };
  const git = async (...args) =>
    (
      await exec("git", ["-c", "user.name=Ada", "-c", "user.email=ada@example.com", ...args], { cwd: path, env })
    ).stdout.trim();

  /** A null removes the file. */
  async function commit(changes) {
    for (const [name, content] of Object.entries(changes)) {
      await mkdir(dirname(join(path, name)), { recursive: true });
      await (content === null ? rm(join(path, name)) : writeFile(join(path, name), content));
    }
    await git("add", "--force", "--", ...Object.keys(changes));
    await git("commit", "-q", "-m", "Change");
    return git("rev-parse", "HEAD");
  }

  await mkdir(path);
  await git("init", "-q", "-b", "main");
  const head = await commit(files);
  const remote = { url: path, token: async () => "unused-token" };
  const mirrors = createMirrors({ dataDir, environment: process.env });
  return { root, path, dataDir, git, commit, head, remote, mirrors, mirror: mirrors.open(1, remote) };
}
