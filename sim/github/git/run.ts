import { execa } from "execa";
import type { Repo } from "../model.ts";

/** Runs git on a repository, unaffected by the settings of whoever runs the simulator. */
export function git(repo: Repo, args: string[], options: { input?: Buffer; protocol?: string } = {}) {
  return execa("git", ["--git-dir", repo.directory, ...args], {
    env: { GIT_CONFIG_GLOBAL: "/dev/null", GIT_CONFIG_NOSYSTEM: "1", GIT_PROTOCOL: options.protocol ?? "" },
    input: options.input ?? "",
    encoding: "buffer",
    stripFinalNewline: false,
    maxBuffer: 2 ** 31,
    reject: false,
  });
}

export async function gitOutput(...args: Parameters<typeof git>): Promise<Buffer> {
  const result = await git(...args);
  if (result.failed) throw new Error(`git ${args[1][0]} failed: ${Buffer.from(result.stderr ?? "")}`);
  return Buffer.from(result.stdout);
}
