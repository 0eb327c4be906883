import { execFile } from "node:child_process";
import type { Repo } from "../model.ts";

/** Runs git on a repository, unaffected by the settings of whoever runs the simulator. */
export function git(repo: Repo, args: string[], options: { input?: Buffer; protocol?: string } = {}) {
  const env = {
    PATH: process.env.PATH,
    GIT_CONFIG_GLOBAL: "/dev/null",
    GIT_CONFIG_NOSYSTEM: "1",
    GIT_PROTOCOL: options.protocol ?? "",
  };
  return new Promise<{ exitCode: number | null; stdout: Buffer; stderr: Buffer }>((resolve) => {
    const settings = { env, encoding: "buffer", maxBuffer: 2 ** 31 } as const;
    const child = execFile("git", ["--git-dir", repo.directory, ...args], settings, (_error, stdout, stderr) =>
      resolve({ exitCode: child.exitCode, stdout, stderr }),
    );
    // Git may exit before it has read everything; its exit code tells why.
    child.stdin?.on("error", () => {}).end(options.input);
  });
}

export async function gitOutput(...args: Parameters<typeof git>): Promise<Buffer> {
  const { exitCode, stdout, stderr } = await git(...args);
  if (exitCode !== 0) throw new Error(`git ${args[1][0]} failed: ${stderr}`);
  return stdout;
}
