import { join } from "node:path";
import { z } from "zod";
import type { Provision } from "../../environment/provision/types.ts";
import { scriptOf } from "../../environment/script.ts";
import type { Command } from "../../environment/types.ts";
import { KodyError } from "../../errors.ts";
import type { Sandbox, SandboxHost } from "../../sandbox/types.ts";
import { Clone, checked } from "../clone.ts";
import { preparationFailure, runCommand } from "../commands.ts";
import { kindOfOutput } from "../outputs.ts";
import { joinPaths, quote } from "../shell.ts";
import type { Repository } from "../types.ts";
import { installInputs } from "./key.ts";
import { findSources, sourcesSchema, watchReads } from "./sources.ts";

export const installSchema = z.object({
  /** The tree that set-up ran on. */
  tree: z.string(),
  outputs: z.array(z.string()),
  /** The outputs that may have been made from source files, and so hold for `tree` alone. */
  built: z.array(z.string()),
  /** Whether set-up read files that the key does not cover. */
  readSources: z.boolean(),
  read: sourcesSchema.optional(),
  sources: sourcesSchema,
  /** The tracked files that set-up changed, which no clone gets. */
  rewrote: z.array(z.string()),
  /** The submodules that set-up could not fetch. */
  emptySubmodules: z.array(z.string()),
  /** Whether the `nested` layer holds anything. */
  hasNested: z.boolean(),
  /** The hosts that set-up reached. */
  hosts: z.array(z.string()),
});

type Install = z.infer<typeof installSchema>;

interface BuildOptions {
  command: string;
  provision: Provision;
  signal: AbortSignal;
  onTail(tail: string): void;
  /** The folder of the repository's last cache. */
  earlier: string | undefined;
}

/** All that is kept of set-up's home folder. */
const packageCaches = [
  ...[".cache", ".npm/_cacache", ".local/share/pnpm/store", ".yarn/berry", ".bun/install/cache"],
  ...[".local/share/uv/python", "go/pkg", ".cargo/registry", ".cargo/git"],
  ...[".m2/repository", ".m2/wrapper", ".gradle/caches", ".gradle/wrapper", ".gradle/jdks"],
  // Programs that it installed for the user, as `npm install -g` and `pipx install` do.
  ...[".local/bin", ".local/lib", ".local/share/uv/tools", ".local/share/pipx", "go/bin", ".cargo/bin"],
];

/** Of those, what holds only downloads, by version or by checksum. A new install starts with the last one's. */
const downloads = [
  ...[".npm/_cacache", ".local/share/pnpm/store", ".yarn/berry/cache", ".cache/yarn", ".bun/install/cache"],
  ...[".cache/pip", ".cache/uv", ".cache/pypoetry/cache", ".cache/pypoetry/artifacts", ".cache/composer"],
  ...["go/pkg/mod/cache/download", ".cargo/registry/cache", ".gradle/caches/modules-2", ".m2/repository"],
];

const EARLIER = "/kody/earlier";
const DRAFT = "/kody/draft";
const WARM_UP_MINUTES = 5;
const SEAL_OPTIONS = { timeoutMs: 30 * 60_000, maxBytes: 2 ** 20 };
/** A nested output with more files than this costs too much to copy into each clone. */
const MAX_COPIED_FILES = 1000;

/**
 * Runs set-up on the default branch and sorts what it left into layers under `folder`:
 * - `files` lies under each clone's checkout, copy-on-write;
 * - `nested` is copied in, since a tracked folder that also lay in `files` could not be renamed;
 * - `built` is copied in only where it is not stale;
 * - `caches` lies under each clone's home folder.
 */
export async function buildInstallCache(
  host: SandboxHost,
  folder: string,
  source: Repository,
  { command, provision, signal, onTail, earlier }: BuildOptions,
): Promise<Install> {
  const { mirror, trustedCommit, secrets } = source;
  // Many builds take their version from the nearest tag.
  const [tree, entries] = await Promise.all([
    mirror.treeOf(trustedCommit),
    mirror.entries(trustedCommit),
    mirror.fetchTags(),
  ]);
  const position = { branch: source.defaultBranch, parents: [trustedCommit], tree };
  const hosts: string[] = [];
  await host.makeDirectory(folder);
  if (earlier) await copyDownloads(host, earlier, join(folder, "home"), signal);
  // The repository alone: the cache is shared, so nothing of the run that asked for it may get in.
  const clone = new Clone({ host, provision, folder, source: { ...source, store: undefined, branches: undefined } });
  const network = await host.openNetwork({
    hosts: source.hosts,
    allowPublic: true,
    registries: { urls: Object.keys(source.registries ?? {}), logins: () => source.registries ?? {} },
    onReached: (name) => hosts.push(name),
  });
  const ofKind = (kind: string) => clone.outputs.filter((path) => kindOfOutput(path, entries) === kind);
  let found: Pick<Install, "readSources" | "read" | "sources" | "rewrote" | "emptySubmodules">;
  try {
    const sandbox = await clone.enter({ network, secrets });
    await clone.checkOut(position);
    const readsSoFar = await watchReads(clone, entries);
    const result = await runCommand(sandbox, { name: "setup", command }, signal, onTail);
    if (!result.passed) throw preparationFailure(result, "the default branch", secrets);
    await warmUp(sandbox, source.project.warmUp, signal, onTail);
    const reads = await readsSoFar();
    const rewrote = await clone.restoreTrackedFiles();
    const { emptySubmodules } = await clone.ignoreNewFiles();
    // A submodule is in the key, by its commit.
    const dependencies = ofKind("dependency").filter((path) => !entries.has(path));
    const inputs = installInputs(entries, command);
    found = { rewrote, emptySubmodules, ...(await findSources(clone, { entries, reads, inputs, dependencies })) };
  } finally {
    await clone.close();
    await network.close();
  }

  const built = found.readSources ? ofKind("built") : [];
  const dependencies = [...ofKind("dependency"), ...(found.readSources ? [] : ofKind("built"))];

  // A new sandbox, in which none of set-up's processes are left.
  const sandbox = await host.open({ mounts: [{ mode: "write", source: folder, target: DRAFT }] });
  try {
    const hasNested = await sortIntoLayers(sandbox, dependencies, built);
    await refuseSecrets(sandbox, secrets);
    return { tree, outputs: clone.outputs, built, hasNested, hosts, ...found };
  } finally {
    await sandbox.close();
  }
}

/** What this leaves undone, by failing or by running out of time, the gates do. */
async function warmUp(sandbox: Sandbox, steps: Command[], signal: AbortSignal, onTail: (tail: string) => void) {
  if (steps.length === 0) return;
  const runAll = (commands: Command[]) => {
    const command = commands.map((each) => `bash -c ${quote(scriptOf(each))}`).join("\n");
    return runCommand(sandbox, { name: "warm-up", command, timeoutMinutes: WARM_UP_MINUTES }, signal, onTail);
  };
  const { timedOut } = await runAll(steps);
  // The step that was killed has not cleaned up.
  if (timedOut) await runAll(steps.map((step) => ({ ...step, command: ":" })));
}

/** Half of a copy could mislead a package manager, so one that fails leaves nothing. */
async function copyDownloads(host: SandboxHost, cacheFolder: string, home: string, signal: AbortSignal): Promise<void> {
  await host.makeDirectory(home);
  const sandbox = await host.open({
    mounts: [
      { mode: "read", source: layerPath(cacheFolder, "caches"), target: EARLIER },
      { mode: "write", source: home, target: DRAFT },
    ],
  });
  // Maven keeps what `mvn install` made of the old sources among its downloads, and marks it.
  const script = `set -e; cd ${EARLIER}
    for path in ${downloads.join(" ")}; do [ ! -d $path ] || cp -a --reflink=auto --parents $path ${DRAFT}; done
    cd ${DRAFT}; chmod -R u+rwX .
    if [ -d .m2 ]; then find .m2 -name maven-metadata-local.xml -printf '%h\\0' | xargs -0 rm -rf; fi`;
  const { exitCode } = await sandbox.capture(script, { ...SEAL_OPTIONS, signal }).finally(() => sandbox.close());
  if (exitCode !== 0) await host.remove(home);
}

async function sortIntoLayers(sandbox: Sandbox, dependencies: string[], built: string[]): Promise<boolean> {
  const script = `set -e; cd ${DRAFT}; mkdir files nested built caches
    while IFS= read -rd '' layer && IFS= read -rd '' path; do
      from=work/$path
      if [ $layer = caches ]; then from=home/$path; fi
      if [ ! -e "$from" ] && [ ! -L "$from" ]; then continue; fi
      if [[ $layer = files && $path = */* ]] &&
        [ "$(find "$from" | head -n ${MAX_COPIED_FILES} | wc -l)" -lt ${MAX_COPIED_FILES} ]; then layer=nested; fi
      to=$layer/$path
      mkdir -p "\${to%/*}"
      mv -T "$from" "$to"
    done
    chmod -R u+rwX work home git; rm -rf work home git
    sync -f .
    ls -A nested`;
  const moves = Object.entries({ files: dependencies, built, caches: packageCaches }).flatMap(([layer, paths]) =>
    paths.flatMap((path) => [layer, path.replace(/\/$/, "")]),
  );
  return checked(await sandbox.capture(script, { ...SEAL_OPTIONS, stdin: joinPaths(moves) })).stdout.length > 0;
}

async function refuseSecrets(sandbox: Sandbox, secrets: Record<string, string>): Promise<void> {
  const script = `cd ${DRAFT}; chmod -R u+rX .; cat >/tmp/secret
    { grep -rlaF -D skip -f /tmp/secret .; find . -printf '%p %l\\n' | grep -aF -f /tmp/secret; } | head -n 1`;
  for (const [name, value] of Object.entries(secrets)) {
    // grep reads lines, so a secret of several is found by its longest.
    const [line = value] = value.split(/\r?\n/).sort((a, b) => b.length - a.length);
    const forms = new Set([line, encodeURIComponent(line), Buffer.from(value).toString("base64")]);
    const { stdout } = checked(await sandbox.capture(script, { ...SEAL_OPTIONS, stdin: [...forms].join("\n") }));
    if (stdout.length === 0) continue;
    const path = [...forms].reduce((text, form) => text.replaceAll(form, "***"), stdout.toString().trim());
    throw new KodyError(
      "setup",
      `Set-up left the secret ${name} in ${path.replace(/^\.\/\w+\//, "")}, where the agent could read it.`,
      {
        hint: "Change `setup` in kody.config.json so that it removes the file, or reads the secret from its environment.",
      },
    );
  }
}

export function layerPath(cacheFolder: string, layer: "files" | "nested" | "built" | "caches" | ""): string {
  return join(cacheFolder, "layers", layer);
}
