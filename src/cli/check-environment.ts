import { lstat, mkdtemp, readdir, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import type { Environment } from "../config/environment.ts";
import { type RepoConfig, repoConfigFile } from "../config/repo-config.ts";
import { describeEnvironment, formatRows } from "../environment/describe.ts";
import { projectOf } from "../environment/detect.ts";
import { filesOf } from "../environment/files.ts";
import { duration } from "../figures.ts";

const FAILURE_LINES = 40;

/** The files that git would commit, or all of them in a folder that is no checkout. */
async function listFiles(directory: string): Promise<string[]> {
  const args = ["-c", "core.fsmonitor=false", "ls-files", "-z", "--cached", "--others", "--exclude-standard"];
  const { failed, stdout } = await execa("git", ["-C", directory, ...args], { reject: false });
  if (!failed) return stdout.split("\0").filter(Boolean);
  return (await readdir(directory, { recursive: true })).filter((path) => !/(^|\/)node_modules\//.test(path));
}

export async function describeCheckout(directory: string, config: RepoConfig): Promise<string> {
  const files = filesOf(await listFiles(directory), async (path) => {
    const found = await lstat(join(directory, path)).catch(() => undefined);
    return found?.isFile() ? readFile(join(directory, path), "utf8") : undefined;
  });
  const lastCommit = async () =>
    new Date(
      (await execa("git", ["-C", directory, "log", "-1", "--no-show-signature", "--format=%cI"], { reject: false }))
        .stdout,
    );
  const project = await projectOf(files, { ...config, hasSecrets: false }, lastCommit);
  const none = `No gates were found, so pull requests will be drafts. Name the checks under "gates" in ${repoConfigFile}.`;
  const hasCode = files.paths.some((path) => !/^\.?kody\b/.test(path));
  const lacksGates = hasCode && project.gates.length === 0 && !project.gatesAreOff;
  return [formatRows(describeEnvironment(project)), lacksGates && none].filter(Boolean).join("\n\n");
}

/** Builds the environment from nothing for the files as they are now, and runs every gate. True if all pass. */
export async function runCheckout(directory: string, environment: Environment, config: RepoConfig): Promise<boolean> {
  const [{ startGitHub }, { person }, { copyRepository, findRepository }, { runGatesLocally }] = await Promise.all([
    import("../../sim/github/index.ts"),
    import("../../sim/github/person.ts"),
    import("./demo/own-repository.ts"),
    import("./local-gates.ts"),
  ]);
  const own = await findRepository(directory, environment, "");
  const [folder, github] = await Promise.all([mkdtemp(join(tmpdir(), "kody-check-")), startGitHub()]);
  const stopping = new AbortController();
  for (const name of ["SIGINT", "SIGTERM"]) process.once(name, () => stopping.abort());
  try {
    const { repo, base } = await copyRepository(own, person(github, "you"), join(folder, "copy.git"), environment);
    const results = await runGatesLocally({
      ...{ repo, config, commit: base, dataDir: join(folder, "data"), environment, signal: stopping.signal },
      onNews: (text) => console.log(text),
    });
    for (const { name, command, passed, timedOut, ms, output } of results) {
      const verdict = passed ? "✓ passed" : timedOut ? "✗ timed out" : "✗ failed";
      console.log(`${verdict}: ${name}, in ${duration(ms)}  ${command.split("\n")[0]}`);
      if (!passed) console.log(output.trimEnd().split("\n").slice(-FAILURE_LINES).join("\n").replace(/^/gm, "    "));
    }
    return results.every(({ passed }) => passed);
  } catch (error) {
    if (stopping.signal.aborted) return false;
    throw error;
  } finally {
    await github.close();
    await rm(folder, { recursive: true, force: true });
  }
}
