import { posix } from "node:path";
import { LRUCache } from "lru-cache";
import type { RepoConfig } from "../config/repo-config.ts";
import type { GitReader } from "../git/types.ts";
import { pathsNamedIn } from "../shell.ts";
import { copiedFolders } from "./conventions/local-packages.ts";
import { parseManifest } from "./conventions/node.ts";
import { type Files, filesAt, filesOf, joinPath } from "./files.ts";
import type { EnvironmentConfig } from "./from-config.ts";
import { readEnvironment } from "./read.ts";
import { installScript } from "./script.ts";
import type { Command, Project } from "./types.ts";

const toolConfigs = [
  /^(package\.json|\.npmrc|\.yarnrc(\.yml)?|pnpm-workspace\.yaml|bunfig\.toml|turbo\.json|nx\.json|[jt]sconfig.*\.json)$/,
  /^(vitest?|jest|ava|karma|playwright|eslint|prettier|babel)\.(config|conf|workspace|setup)\.|^biome\.jsonc?$/,
  /^\.(eslint|prettier|mocha|babel|nyc|c8|oxlint)(rc|ignore)/,
  /^(pyproject\.toml|setup\.(py|cfg)|conftest\.py|\.?(pytest|tox|mypy)\.ini|\.?ruff\.toml|\.flake8|noxfile\.py)$/,
  /^(go\.(mod|work)|\.golangci\.\w+|Cargo\.toml|build\.rs|\.?(clippy|rustfmt)\.toml)$/,
  /^(pom\.xml|maven\.config|(build|settings)\.gradle(\.kts)?|gradlew|gradle\.properties|(GNU)?[Mm]akefile|justfile)$/,
  /^(Rakefile|\.rspec|\.rubocop\.yml|composer\.json|php(unit|stan)\..*|CMakeLists\.txt|meson\.build|\.pre-commit-config\.yaml)$/,
];

const packageManager =
  /^(npm|pnpm|yarn|bun|uv (sync|venv|tool)|poetry|pdm|pipenv|bundler?|gem|composer|go|cargo fetch|dotnet|git submodule|echo|(uv |python3? -m )?pip3?)\b/;

/** pip copies a folder that it is not told to link. */
function onlyFetches(command: string): boolean {
  const copies = /\bpip3? .*(?<! -[erc]| --editable) ["']?(\.|\w+\/)|--no-editable/;
  return command.split(/\n|&&/).every((line) => packageManager.test(line.trim()) && !copies.test(line));
}

/** An object's id stands for all its content, so a reading never goes stale. */
const readings = new LRUCache<string, Promise<Project>>({ max: 200 });

/**
 * `trustedCommit` is on the default branch. With `tree`, the manifests are that tree's, as its own install needs them,
 * and the workflows are still the default branch's.
 */
export function detectProject(
  git: GitReader,
  { trustedCommit, config, secrets }: { trustedCommit: string; config: RepoConfig; secrets: object },
  tree?: string,
): Promise<Project> {
  const { tools, packages, services, env, setup, build, gates, quality, sharedFrom } = config;
  const hasSecrets = Object.keys(secrets).length > 0;
  const relevant = { tools, packages, services, env, setup, build, gates, quality, sharedFrom, hasSecrets };
  const key = JSON.stringify([git.objectsPath, trustedCommit, tree, relevant]);
  const read = async () => {
    const trusted = await filesAt(git, trustedCommit);
    const lastCommit = async () => new Date((await git.run(["log", "-1", "--format=%cI", trustedCommit])).trim());
    return projectOf(tree ? withWorkflowsOf(trusted, await filesAt(git, tree)) : trusted, relevant, lastCommit);
  };
  const reading = readings.get(key) ?? read();
  readings.set(key, reading);
  reading.catch(() => readings.delete(key));
  return reading;
}

function withWorkflowsOf(trusted: Files, files: Files): Files {
  const isCi = (path: string) => path.startsWith(".github/") || /(^|\/)action\.ya?ml$/.test(path);
  const paths = [...trusted.paths.filter(isCi), ...files.paths.filter((path) => !isCi(path))];
  return filesOf(paths, (path) => (isCi(path) ? trusted : files).read(path));
}

export async function projectOf(
  files: Files,
  config: EnvironmentConfig,
  lastCommit: () => Promise<Date>,
): Promise<Project> {
  const environment = await readEnvironment(files, config, lastCommit);
  const { install, build, gates } = environment;
  const named = await Promise.all(
    [...install, { command: build ?? "" }, ...gates].map((step) => filesNamedBy(step, files)),
  );
  const steering = new Set(named.flat());

  // What the command names is part of the snapshot's key.
  const script = installScript(install);
  const copied = script ? (await copiedFolders(files)).map((folder) => `${folder}**`) : [];
  const inFolders = install.flatMap(({ dir }, index) => (dir ? (named[index] ?? []).filter(files.has) : []));
  const inputs = [...copied, ...inFolders].filter((path) => !/\s/.test(path));
  return {
    ...environment,
    setup: inputs.length > 0 ? `${script}\n# reads ${inputs.join(" ")}` : script,
    setupMayCopySources:
      config.setup !== undefined || install.some(({ command, shell }) => shell && !onlyFetches(command)),
    steersGates: (path) => steering.has(path) || toolConfigs.some((pattern) => pattern.test(posix.basename(path))),
  };
}

/** The paths in a command, and in the package's scripts that it calls. */
async function filesNamedBy({ command, dir = "" }: Command, files: Files): Promise<string[]> {
  const { scripts } = parseManifest(await files.read(joinPath(dir, "package.json")));
  const words = new Set(pathsNamedIn(command));
  for (const word of words) {
    const called = [word, `pre${word}`, `post${word}`].filter((name) => Object.hasOwn(scripts, name));
    for (const name of called) for (const path of pathsNamedIn(scripts[name] ?? "")) words.add(path);
  }
  return [...words].map((word) => joinPath(dir, word));
}
