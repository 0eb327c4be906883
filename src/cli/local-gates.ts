import { pino } from "pino";
import type { Repository } from "../../sim/github/person.ts";
import type { Environment } from "../config/environment.ts";
import { parseRepoConfig, repoConfigFile } from "../config/repo-config.ts";
import { serverConfigSchema } from "../config/server-config.ts";
import { createMirrors } from "../git/index.ts";
import { createSandboxHost } from "../sandbox/index.ts";
import { createWorkspaces, detectProject } from "../workspace/index.ts";
import type { GateResult } from "../workspace/types.ts";

interface Options {
  repo: Repository;
  commit: string;
  dataDir: string;
  environment: Environment;
  signal: AbortSignal;
  onNews?(text: string): void;
}

/** Installs a commit of a simulated repository and runs all its gates, as a worker would. It leaves nothing in `dataDir`. */
export async function runGatesLocally(options: Options): Promise<GateResult[]> {
  const { repo, commit, dataDir, environment, signal, onNews = () => {} } = options;
  const log = pino({ level: "silent" });
  const limits = serverConfigSchema.parse({}).sandbox;
  const sandboxHost = await createSandboxHost({ environment, dataDir, limits, log });
  const workspaces = createWorkspaces({ dataDir, sandboxHost, log });
  try {
    const { url, login } = repo.person;
    const remote = { url: `${url}/${repo.fullName}.git`, token: async () => login };
    const mirror = createMirrors({ dataDir, environment }).open(1, remote);
    await mirror.ensure(commit);
    const { config } = parseRepoConfig(await mirror.readFile(commit, repoConfigFile));
    const clones = workspaces.open({
      ...{ runId: "base", repoId: 1, defaultBranch: repo.defaultBranch, trustedCommit: commit, mirror, config, signal },
      ...{ hosts: [], mounts: [], secrets: {}, onActivity: onNews },
      onRefusedHost: (host) =>
        onNews(`The sandbox may not reach ${host}. Allow it under network.hosts in ${repoConfigFile}.`),
      store: await mirror.openStore("base"),
      project: await detectProject(mirror, { trustedCommit: commit, config, secrets: {} }),
    });
    return await clones
      .runGates({ tree: await mirror.treeOf(commit), parents: [commit] })
      .finally(() => clones.close());
  } finally {
    await workspaces.close();
    await sandboxHost.remove(dataDir);
    await sandboxHost.close();
  }
}
