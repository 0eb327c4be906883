import { mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pino } from "pino";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { parseRepoConfig } from "../../src/config/repo-config.ts";
import { createSandboxHost } from "../../src/sandbox/index.ts";
import type { SandboxHost } from "../../src/sandbox/types.ts";
import { createWorkspaces, detectProject } from "../../src/workspace/index.ts";
import { createOrigin } from "../git/origin.ts";

export const log = pino({ level: "silent" });
export let sandboxHost: SandboxHost;

/** Gives the tests of a file their `sandboxHost`. */
export function useSandboxHost() {
  let hostDir: string;

  beforeAll(async () => {
    hostDir = await mkdtemp(join(tmpdir(), "kody-host-"));
    const limits = { memoryMb: 2048, processes: 1024, diskMb: 2048 };
    sandboxHost = await createSandboxHost({ environment: process.env, dataDir: hostDir, limits, log });
  });

  afterAll(async () => {
    await sandboxHost.close();
    await sandboxHost.remove(hostDir);
  });
}

/** A repository with these files and this config, and a way to start runs on it. */
export async function createShop(files, settings = {}, secrets = {}) {
  const origin = await createOrigin(files);
  const { config } = parseRepoConfig(JSON.stringify(settings));
  const workspaces = createWorkspaces({ dataDir: origin.dataDir, sandboxHost, log });
  onTestFinished(() => workspaces.close());
  let runs = 0;

  async function startRun({ trustedCommit = origin.head, mirror = origin.mirror, from = workspaces, hosts = [] } = {}) {
    const runId = `run-${++runs}`;
    await mirror.ensure(trustedCommit);
    const [store, project] = await Promise.all([
      mirror.openStore(runId),
      detectProject(mirror, { trustedCommit: trustedCommit, config, secrets: {} }),
    ]);
    const [activities, emptySubmodules, stop] = [[], [], new AbortController()];
    const clones = from.open({
      ...{
        runId,
        repoId: 1,
        defaultBranch: "main",
        mirror,
        store,
        trustedCommit,
        project,
        config,
        hosts,
        mounts: [],
        secrets,
      },
      signal: stop.signal,
      onRefusedHost() {},
      onEmptySubmodules: (paths) => emptySubmodules.push(...paths),
      onActivity: (activity) => activities.push(activity),
    });
    onTestFinished(() => clones.close());

    function open(start = {}) {
      const workspace = clones.openWorkspace({ branch: "7-work", parents: [trustedCommit], ...start });
      async function bash(command) {
        const { exitCode, output } = await (await workspace.sandbox()).exec(`set -e; ${command}`, {
          timeoutMs: 60_000,
        });
        expect(exitCode, output).toBe(0);
        return output.trimEnd();
      }
      async function gates() {
        const { tree, parents } = await workspace.candidate();
        const results = await clones.runGates({ tree, parents });
        return results.map(({ name, passed }) => `${name} ${passed ? "passed" : "failed"}`);
      }
      const changed = async () => (await workspace.candidate()).changes.map(({ path }) => path);
      return { workspace, bash, gates, changed };
    }
    return { runId, store, clones, open, activities, emptySubmodules, stop };
  }

  /** Continues from checkpoints as another worker would, with a mirror that has only these commits. */
  async function restore(checkpoints, commits = []) {
    const mirror = origin.mirrors.open(100 + runs, origin.remote);
    for (const commit of commits) await mirror.ensure(commit);
    const run = await startRun({ mirror });
    for (const { pack } of checkpoints) await run.store.importPack(pack);
    const { pack, ...start } = checkpoints.at(-1);
    return { ...run, ...run.open(start) };
  }

  async function work() {
    const run = await startRun();
    return { ...run, ...run.open() };
  }

  return { ...origin, workspaces, startRun, restore, work };
}
