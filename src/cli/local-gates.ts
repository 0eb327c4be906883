import { pino } from "pino";
import type { Repository } from "../../sim/github/person.ts";
import type { Environment } from "../config/environment.ts";
import { parseRepoConfig, type RepoConfig, repoConfigFile } from "../config/repo-config.ts";
import { serverConfigSchema } from "../config/server-config.ts";
import { createMirrors } from "../git/index.ts";
import { createSandboxHost } from "../sandbox/index.ts";
import { createWorkspaces, detectProject } from "../workspace/index.ts";
import type { Gate, GateResult } from "../workspace/types.ts";

interface Options {
  repo: Repository;
  commit: string;
  /** Absent: the commit's own. */
  config?: RepoConfig;
  dataDir: string;
  environment: Environment;
  signal: AbortSignal;
  onNews?(text: string): void;
}

export interface LocalGates {
  /** The project's own. */
  all: Gate[];
  /** On a fresh clone of any commit of the repository. */
  run(commit: string, gates: Gate[]): Promise<GateResult[]>;
}

/** Installs a commit of a simulated repository and runs all its gates, as a worker would. */
export function runGatesLocally(options: Options): Promise<GateResult[]> {
  return withLocalGates(options, ({ all, run }) => run(options.commit, all));
}

/** Lends the environment that `options.commit` describes. It leaves nothing in `dataDir`. */
export async function withLocalGates<T>(options: Options, use: (gates: LocalGates) => Promise<T>): Promise<T> {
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
    const config = options.config ?? parseRepoConfig(await mirror.readFile(commit, repoConfigFile)).config;
    const project = await detectProject(mirror, { trustedCommit: commit, config, secrets: {} });
    const clones = workspaces.open({
      ...{ runId: "base", repoId: 1, defaultBranch: repo.defaultBranch, trustedCommit: commit, mirror, config, signal },
      ...{ hosts: [], mounts: [], secrets: {}, onActivity: onNews },
      onRefusedHost: (host) =>
        onNews(`The sandbox may not reach ${host}. Allow it under network.hosts in ${repoConfigFile}.`),
      store: await mirror.openStore("base"),
      project,
    });
    const run: LocalGates["run"] = async (head, gates) => {
      await mirror.ensure(head);
      return clones.runGates({ tree: await mirror.treeOf(head), parents: [head] }, gates);
    };
    return await use({ all: project.gates, run }).finally(() => clones.close());
  } finally {
    await workspaces.close();
    await sandboxHost.remove(dataDir);
    await sandboxHost.close();
  }
}
