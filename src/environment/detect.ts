import { posix } from "node:path";
import type { RepoConfig } from "../config/repo-config.ts";
import type { GitReader } from "../git/types.ts";
import { pathsNamedIn } from "../workspace/shell.ts";
import type { Project } from "../workspace/types.ts";
import { detectCargo, detectGo, detectJava } from "./compiled.ts";
import { copiedFolders } from "./local-packages.ts";
import { detectNode, parseManifest } from "./node.ts";
import { detectPython } from "./python.ts";
import { type Files, gateNames, type Stack } from "./stack.ts";
import { detectSubmodules } from "./submodules.ts";

const toolConfigs = [
  /^(package\.json|\.npmrc|\.yarnrc(\.yml)?|pnpm-workspace\.yaml|bunfig\.toml|turbo\.json|nx\.json|[jt]sconfig.*\.json)$/,
  /^(vitest?|jest|ava|karma|playwright|eslint|prettier|babel)\.(config|conf|workspace|setup)\.|^biome\.jsonc?$/,
  /^\.(eslint|prettier|mocha|babel|nyc|c8|oxlint)(rc|ignore)/,
  /^(pyproject\.toml|setup\.(py|cfg)|conftest\.py|\.?(pytest|tox|mypy)\.ini|\.?ruff\.toml|\.flake8|noxfile\.py)$/,
  /^(go\.(mod|work)|\.golangci\.\w+|Cargo\.toml|build\.rs|\.?(clippy|rustfmt)\.toml)$/,
  /^(pom\.xml|maven\.config|(build|settings)\.gradle(\.kts)?|gradlew|gradle\.properties|(GNU)?[Mm]akefile|justfile)$/,
];

/** `treeish` is a commit of the default branch wherever the gates' commands are used. */
export async function detectProject(git: GitReader, treeish: string, config: RepoConfig): Promise<Project> {
  const entries = await git.entries(treeish);
  const files: Files = {
    paths: [...entries.keys()],
    has: (path) => entries.has(path),
    read: async (path) => (await git.readFile(treeish, path)) ?? "",
  };
  const others = [await detectNode(files), detectGo(files), detectCargo(files), detectJava(files)];
  const stacks: (Stack | undefined)[] = [
    await detectSubmodules(files),
    ...others,
    await detectPython(files, others.some(Boolean)),
  ];

  const configured = { ...config.quality, test: config.quality.testUnit, setup: config.setup, build: config.build };
  const commandFor = (name: keyof Stack) =>
    (configured[name] ?? stacks.flatMap((stack) => stack?.[name] ?? []).join(" && ")) || undefined;
  const gates = gateNames.flatMap((name) => {
    const command = commandFor(name);
    return command ? [{ name, command }] : [];
  });
  const [setup, build] = [commandFor("setup"), commandFor("build")];

  const { scripts } = parseManifest(await files.read("package.json"));
  const words = new Set(
    [setup, build, ...gates.map(({ command }) => command)].flatMap((text) => pathsNamedIn(text ?? "")),
  );
  for (const word of words) {
    const called = [word, `pre${word}`, `post${word}`].filter((name) => Object.hasOwn(scripts, name));
    for (const name of called) for (const path of pathsNamedIn(scripts[name] ?? "")) words.add(path);
  }

  // What the command names is part of the snapshot's key.
  const copied = setup ? (await copiedFolders(files)).map((folder) => `${folder}**`) : [];
  return {
    setup: copied.length > 0 ? `${setup} # copies ${copied.join(" ")}` : setup,
    build,
    gates,
    setupIsConfigured: config.setup !== undefined,
    steersGates: (path) => words.has(path) || toolConfigs.some((pattern) => pattern.test(posix.basename(path))),
  };
}
