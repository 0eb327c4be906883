import { pino } from "pino";
import type { Repository } from "../../../sim/github/person.ts";
import type { Environment } from "../../config/environment.ts";
import { parseRepoConfig } from "../../config/repo-config.ts";
import { serverConfigSchema } from "../../config/server-config.ts";
import { createMirrors } from "../../git/index.ts";
import { createSandboxHost } from "../../sandbox/index.ts";
import { createWorkspaces, detectProject } from "../../workspace/index.ts";
import type { GateResult } from "../../workspace/types.ts";

interface Options {
  repo: Repository;
  commit: string;
  dataDir: string;
  environment: Environment;
  signal: AbortSignal;
}

/** A run checks its base only when its own gates fail, so the demo does that itself, in the same way. */
export async function runBaseGates({ repo, commit, dataDir, environment, signal }: Options): Promise<GateResult[]> {
  const log = pino({ level: "silent" });
  const limits = serverConfigSchema.parse({}).sandbox;
  const sandboxHost = await createSandboxHost({ environment, dataDir, limits, log });
  const workspaces = createWorkspaces({ dataDir, sandboxHost, log });
  try {
    const { url, login } = repo.person;
    const remote = { url: `${url}/${repo.fullName}.git`, token: async () => login };
    const mirror = createMirrors({ dataDir, environment }).open(1, remote);
    await mirror.ensure(commit);
    const { config } = parseRepoConfig(undefined);
    const clones = workspaces.open({
      ...{ runId: "base", repoId: 1, defaultBranch: "main", trustedCommit: commit, mirror, config, signal },
      ...{ hosts: [], mounts: [], secrets: {}, onRefusedHost() {}, onActivity() {} },
      store: await mirror.openStore("base"),
      project: await detectProject(mirror, commit, config),
    });
    return await clones
      .runGates({ tree: await mirror.treeOf(commit), parents: [commit] })
      .finally(() => clones.close());
  } finally {
    await workspaces.close();
    await sandboxHost.close();
  }
}
