import { posix } from "node:path";
import { z } from "zod";
import { hasCode } from "../../errors.ts";
import { jsonSpans, readToml, type Span, type Toml } from "./spans.ts";

/** Where each kind of project writes its version. */

export interface Files {
  paths: string[];
  read(path: string): Promise<string | undefined>;
}

interface Versioned {
  /** Empty if the manifest states no version. */
  own: Span[];
  /** Where lockfiles and other manifests repeat it. */
  copies(): Promise<Span[]>;
}

export function readManifest(files: Files, path: string, text: string): Versioned {
  const name = posix.basename(path);
  if (name === "Cargo.toml") return cargo(files, readToml(path, text));
  if (name === "pyproject.toml") return python(files, readToml(path, text));
  if (/^\s*\{/.test(text)) return json(files, path, text);
  const [, before = "", value] = /^(\s*v?)(\d\S*)\s*$/.exec(text) ?? [];
  return { own: value ? [{ path, start: before.length, value }] : [], copies: async () => [] };
}

/** The files of this name beside `path` and above it, nearest first: a workspace keeps its lockfile at its root. */
async function upwardsFrom(files: Files, path: string, name: string) {
  const folders = path.split("/").slice(0, -1);
  const found: { path: string; text: string }[] = [];
  for (let depth = folders.length; depth >= 0; depth--) {
    const candidate = [...folders.slice(0, depth), name].join("/");
    const text = await files.read(candidate);
    if (text !== undefined) found.push({ path: candidate, text });
  }
  return found;
}

const npmLocks = ["package-lock.json", "npm-shrinkwrap.json"];

function json(files: Files, path: string, text: string): Versioned {
  const name = posix.basename(path);
  const inLock = (folder: string) => [["packages", folder, "version"], ...(folder ? [] : [["version"]])];
  return {
    own: jsonSpans(path, text, npmLocks.includes(name) ? inLock("") : [["version"]]),
    async copies() {
      if (name !== "package.json") return [];
      const locks = await Promise.all(npmLocks.map((lock) => upwardsFrom(files, path, lock)));
      return locks.flat().flatMap((lock) => {
        const folder = posix.relative(`/${posix.dirname(lock.path)}`, `/${posix.dirname(path)}`);
        return jsonSpans(lock.path, lock.text, inLock(folder));
      });
    },
  };
}

const table = <Shape extends z.ZodRawShape>(shape: Shape) => z.object(shape).optional().catch(undefined);
const named = table({ name: z.string().default(""), version: z.unknown().optional() });
const lockSchema = z.object({
  package: z
    .array(z.object({ name: z.string(), version: z.unknown().optional(), source: z.unknown().optional() }))
    .catch([]),
});
const pyprojectSchema = z.object({ project: named, tool: table({ poetry: named }) });
const localSource = z.union([z.object({ editable: z.string() }), z.object({ virtual: z.string() })]);

function python(files: Files, manifest: Toml): Versioned {
  const { project, tool } = pyprojectSchema.parse(manifest.data);
  const normalised = project?.name.toLowerCase().replace(/[-_.]+/g, "-");
  return {
    own: manifest.spans(project?.version, tool?.poetry?.version),
    async copies() {
      const [file] = await upwardsFrom(files, manifest.path, "uv.lock");
      if (!file) return [];
      const lock = readToml(file.path, file.text);
      return lockSchema
        .parse(lock.data)
        .package.filter(({ name, source }) => name === normalised && localSource.safeParse(source).success)
        .flatMap(({ version }) => lock.spans(version));
    },
  };
}

const dependencies = z
  .record(z.string(), table({ path: z.string(), version: z.string(), package: z.string().optional() }))
  .catch({});
const dependencyTables = { dependencies, "dev-dependencies": dependencies, "build-dependencies": dependencies };
const cargoSchema = z.object({
  package: named,
  workspace: table({ package: named, dependencies }),
  target: z.record(z.string(), z.object(dependencyTables)).catch({}),
  ...dependencyTables,
});

const toCrate = (toml: Toml) => ({
  toml,
  folder: toml.path.replace(/Cargo\.toml$/, ""),
  ...cargoSchema.parse(toml.data),
});
type Crate = ReturnType<typeof toCrate>;

function cargo(files: Files, manifest: Toml): Versioned {
  const crate = toCrate(manifest);
  const shared = manifest.spans(crate.workspace?.package?.version);
  const alone = manifest.spans(crate.package?.version);
  // A root crate whose version differs from the workspace's is released by itself.
  const isShared = shared.length > 0 && (alone.length === 0 || alone[0]?.value === shared[0]?.value);
  return {
    own: isShared ? [...alone, ...shared] : alone,
    async copies() {
      const members = await workspaceOf(files, crate);
      const inherits = (member: Crate) => isShared && typeof member.package?.version === "object";
      const names = members
        .filter((member) => member.folder === crate.folder || inherits(member))
        .map((member) => member.package?.name);
      return [
        ...members.flatMap((member) => requirementsOn(names, member)),
        ...(await inCargoLock(files, crate, names)),
      ];
    },
  };
}

/** The crates that share a workspace with this one. A manifest that cannot be read is no member, but a test's data. */
async function workspaceOf(files: Files, crate: Crate): Promise<Crate[]> {
  const crates: Crate[] = [];
  for (const path of files.paths.filter((path) => posix.basename(path) === "Cargo.toml")) {
    try {
      crates.push(toCrate(readToml(path, (await files.read(path)) ?? "")));
    } catch (error) {
      if (!hasCode(error, "config")) throw error;
    }
  }
  const roots = crates.filter(({ workspace }) => workspace).sort((a, b) => b.folder.length - a.folder.length);
  const rootOf = ({ folder }: Crate) => roots.find((root) => folder.startsWith(root.folder))?.folder ?? folder;
  return crates.filter((other) => rootOf(other) === rootOf(crate));
}

/** A path dependency that also names a version would stop resolving once the crate has moved past it. */
function requirementsOn(names: unknown[], crate: Crate): Span[] {
  const tables = [crate, ...Object.values(crate.target)].flatMap((owner) => [
    owner.dependencies,
    owner["dev-dependencies"],
    owner["build-dependencies"],
  ]);
  return [...tables, crate.workspace?.dependencies ?? {}]
    .flatMap((entries) => Object.entries(entries))
    .flatMap(([key, entry]) => (entry && names.includes(entry.package ?? key) ? crate.toml.spans(entry.version) : []));
}

async function inCargoLock(files: Files, crate: Crate, names: unknown[]): Promise<Span[]> {
  const [file] = await upwardsFrom(files, crate.toml.path, "Cargo.lock");
  if (!file) return [];
  const lock = readToml(file.path, file.text);
  return lockSchema
    .parse(lock.data)
    .package.filter(({ name, source }) => names.includes(name) && source === undefined)
    .flatMap(({ name, version }) =>
      lock.spans(version).flatMap((span) => {
        // Where the lockfile has two versions of a crate, those that depend on it say which they mean.
        const uses = new RegExp(`"${name.replace(/\W/g, "\\$&")} ${span.value.replace(/\W/g, "\\$&")}"`, "g");
        return [
          span,
          ...[...file.text.matchAll(uses)].map(({ index }) => ({ ...span, start: index + name.length + 2 })),
        ];
      }),
    );
}
