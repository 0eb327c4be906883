import { posix } from "node:path";
import picomatch from "picomatch";
import { manifestsByFolder } from "./conventions/index.ts";
import { parseManifest } from "./conventions/node.ts";
import { type Files, isWithin } from "./files.ts";
import type { Gate } from "./types.ts";

/** Whether any of the changed files is among `paths`, where the last glob that matches a file decides. */
export function touches({ paths }: Pick<Gate, "paths">, changed: readonly string[]): boolean {
  if (!paths) return true;
  const globs = paths.filter((glob) => glob.replace(/^!/, "") !== "");
  const rules = globs.map((glob) => ({
    excludes: glob.startsWith("!"),
    matches: picomatch(glob.replace(/^!?(\.?\/)?/, "").replace(/\/$/, "/**") || "**", { dot: true }),
  }));
  const byDefault = rules.every(({ excludes }) => excludes);
  return changed.some((path) => {
    const rule = rules.findLast(({ matches }) => matches(path));
    return rule ? !rule.excludes : byDefault;
  });
}

/** The gates that a change can affect, with the steps that prepare for them. */
export function affectedGates(gates: Gate[], changed: readonly string[]): Gate[] {
  return withPreparation(gates, (gate) => gate.kind !== "prepare" && touches(gate, changed));
}

/** Whether the rest of its job depends on it. */
export const prepares = ({ kind }: Gate) => kind === "prepare" || kind === "build";

/** In a workflow, a later step often reads what the tests left, such as their coverage. */
function serves(gate: Gate, later: Gate): boolean {
  if (prepares(gate)) return true;
  return gate.shell !== undefined && [gate, later].every(({ kind }) => kind === "test" || kind === "check");
}

/** What must run before this gate, in its job. */
export const preparationOf = (gate: Gate, gates: Gate[]) =>
  withPreparation(gates, (each) => each === gate).filter(prepares);

/** The wanted gates, and whatever their jobs build or prepare before them. */
export function withPreparation(gates: Gate[], isWanted: (gate: Gate) => boolean): Gate[] {
  const wanted = gates.map(isWanted);
  const servesLater = (gate: Gate, index: number) =>
    gates.some((later, at) => at > index && wanted[at] && later.job === gate.job && serves(gate, later));
  return gates.filter((gate, index) => wanted[index] || servesLater(gate, index));
}

/**
 * Keeps a gate in a project's folder from running for changes that lie wholly in other projects. A project counts as
 * used by it if any manifest on the way names that project's folder or package.
 */
export async function limitToProjects(gates: Gate[], files: Files, folders: string[]): Promise<Gate[]> {
  if (gates.every(({ dir, paths }) => !dir || paths)) return gates;
  const manifests = manifestsByFolder(files);
  const projects = await Promise.all(
    [...new Set(folders)]
      .filter((dir) => dir !== "")
      .map(async (dir) => {
        const inside = [...manifests].flatMap(([folder, paths]) => (isWithin(folder, dir) ? paths : []));
        const text = (await Promise.all([...inside.slice(0, 50), `${dir}/tsconfig.json`].map(files.read))).join("\n");
        const declared = /^(?:name\s*=\s*"|module )([^"\s]+)/m.exec(text)?.[1];
        const { name } = parseManifest(await files.read(`${dir}/package.json`));
        return {
          dir,
          text,
          names: [`/${posix.basename(dir)}`, name && `"${name}":`, declared].filter(Boolean) as string[],
        };
      }),
  );
  const hasGoWorkspace = files.paths.some((path) => posix.basename(path) === "go.work");
  const literal = (folder: string) => folder.replace(/[^\w/.-]/g, "\\$&");
  return gates.map((gate) => {
    const { dir, paths, command } = gate;
    if (!dir || paths || /(?<!\.)\.\.(?!\.)/.test(command)) return gate;
    const used = new Set(projects.filter((project) => isWithin(dir, project.dir) || isWithin(project.dir, dir)));
    if (used.size === 0) return gate;
    for (const { text } of used) {
      for (const other of projects) if (other.names.some((name) => text.includes(name))) used.add(other);
    }
    const apart = projects.filter((project) => ![...used].some((own) => isWithin(own.dir, project.dir)));
    const others = apart.map((project) => `!${literal(project.dir)}/**`);
    // A Go module takes its neighbours from the registry, unless it is told to take their folders.
    const own = projects.find((project) => project.dir === dir)?.text ?? "";
    if (
      /^go (vet|test) /.test(command) &&
      /^module /m.test(own) &&
      !/=>\s*\./.test(own) &&
      !hasGoWorkspace &&
      !gate.shell
    ) {
      return { ...gate, paths: ["**", ...others, "!**/{*.go,go.mod,go.sum}", `${literal(dir)}/**`] };
    }
    return others.length > 0 ? { ...gate, paths: others } : gate;
  });
}

/** Text for people, which no gate can judge. */
export function isProse(path: string): boolean {
  const name = posix.basename(path);
  if (/requirements|constraints|^CMakeLists/i.test(path)) return false;
  return (
    /\.(md|markdown|rst|adoc|txt)$/i.test(name) ||
    /^(LICEN[CS]E|NOTICE|AUTHORS|CHANGE(S|LOG)|README|COPYING)$/i.test(name)
  );
}
