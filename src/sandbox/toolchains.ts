import { createHash } from "node:crypto";
import { constants, existsSync } from "node:fs";
import { access, open, readdir, realpath, stat } from "node:fs/promises";
import { homedir } from "node:os";
import { basename, dirname, isAbsolute, join } from "node:path";
import type { Environment } from "../config/environment.ts";
import { contains } from "./folders.ts";
import { INSTALLERS_FOLDER, MANAGERS, PRIVATE_IN_TOOLCHAIN, PROGRAMS, SINGLE_FILES } from "./known-toolchains.ts";
import { standIns } from "./stand-ins.ts";
import { type Toolchains, WORKSPACE_PATH } from "./types.ts";

export const SYSTEM_FOLDERS = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];
const SYSTEM_PATH = ["/usr/local/bin", "/usr/bin", "/bin"];

/** Settings that choose among installed versions. */
const CHOICES = ["PYENV_VERSION", "RBENV_VERSION", "RUSTUP_TOOLCHAIN", "JAVA_HOME", "GOROOT"];
/** Where a version manager records which versions it has and which one is the default. */
const MANAGER_STATE = ["version", "versions", "settings.toml", "toolchains", "update-hashes", "installs"];

export interface HostToolchains extends Toolchains {
  /** What a sandbox must see beyond the system folders: folders, and programs that are one file. */
  folders: string[];
  /** The links to those that lie in a folder on PATH which is not shown itself. */
  links: { path: string; target: string }[];
  /** PATH and the variables that point into those folders. */
  env: Record<string, string> & { PATH: string };
  /** Files and folders in them that may hold registry credentials or private packages. */
  credentialFiles: string[];
}

export const resolvePath = (path: string) => realpath(path).catch(() => undefined);

export async function findProgram(path: string, program: string): Promise<string | undefined> {
  for (const folder of path.split(":").filter(isAbsolute)) {
    const file = join(folder, program);
    try {
      await access(file, constants.X_OK);
      if ((await stat(file)).isFile()) return file;
    } catch {
      // Not in this folder.
    }
  }
  return undefined;
}

/** Works out from PATH which folders hold toolchains. It starts no program, so it takes a few milliseconds. */
export async function findToolchains(
  environment: Environment,
  hidden: readonly string[],
  mounts: readonly string[] = [],
): Promise<HostToolchains> {
  const namedHome = environment.HOME || homedir();
  const home = (await resolvePath(namedHome)) ?? namedHome;
  const cargoHome = environment.CARGO_HOME ?? join(home, ".cargo");
  const mayShow = (folder: string) =>
    !holdsPersonalFiles(folder, [home, homedir()]) &&
    !contains(folder, cargoHome) &&
    !hidden.some((secret) => contains(secret, folder)) &&
    !contains(WORKSPACE_PATH, folder) &&
    !["/home", "/opt", "/srv", "/var", "/tmp", "/etc", "/run", "/mnt"].includes(folder);

  const env: Record<string, string> = {};
  const managers: string[] = [];
  for (const { folder, variable } of MANAGERS) {
    const root = await resolvePath(
      (variable && environment[variable]) || (isAbsolute(folder) ? folder : join(home, folder)),
    );
    if (!root || !mayShow(root)) continue;
    managers.push(root);
    if (variable) env[variable] = root;
  }

  // `npm run` puts Kody's own dependencies on PATH, and a repository must not come to rely on them.
  const listed = (environment.PATH ?? "")
    .split(":")
    .filter((entry) => isAbsolute(entry) && !entry.includes("/node_modules/"));
  const resolved = await Promise.all([...listed, dirname(process.execPath), ...SYSTEM_PATH].map(resolvePath));
  const bins = [...new Set(resolved)].filter((bin) => bin !== undefined).filter(mayShow);
  const PATH = bins.join(":");
  const isManaged = (path: string) =>
    isSystem(path) || [...managers, join(cargoHome, "bin")].some((root) => contains(root, path));

  // pipx, uv and npm put links in a shared `bin`, which lead to where the program really is.
  const candidates = await Promise.all(
    bins.map(async (bin) => [
      ...SINGLE_FILES.map((name) => join(bin, name)),
      ...(!isSystem(bin) || bin === "/usr/local/bin" ? await linksIn(bin) : []),
    ]),
  );
  const known = (
    await Promise.all(
      [...new Set([process.execPath, ...candidates.flat().filter(existsSync)])].map(async (path) => {
        const target = await realpath(path);
        const installation = await installationOf(target, mayShow);
        const isSingle = async () =>
          [path, target].some((file) => SINGLE_FILES.includes(basename(file))) && isCompiled(target);
        const isKnown = installation || isManaged(target) || path === process.execPath || (await isSingle());
        return isKnown ? [{ path, target, shown: installation ?? target }] : [];
      }),
    )
  ).flat();
  const installations = known.map(({ shown }) => shown);

  for (const name of CHOICES) {
    const value = environment[name];
    const choice = value && isAbsolute(value) ? await resolvePath(value) : value;
    if (!choice || !mayShow(choice)) continue;
    env[name] = choice;
    if (isAbsolute(choice)) installations.push(choice);
  }

  const installersBins = bins.filter((bin) => INSTALLERS_FOLDER.test(bin) || isManaged(bin));
  const wanted = [...new Set([...managers, ...installations, ...installersBins])].filter(
    (folder) => mayShow(folder) && !isSystem(folder),
  );
  const isShown = (path: string) => isSystem(path) || wanted.some((folder) => contains(folder, path));
  const links = known.filter(({ path, target }) => !isShown(path) && isShown(target));
  const isMounted = (path: string) => mounts.some((folder) => contains(folder, path));
  /** As a sandbox finds it. */
  const find = async (program: string) => {
    for (const bin of bins) {
      const file = await findProgram(bin, program);
      if (file && (isShown(file) || isMounted(file) || links.some(({ path }) => path === file))) return file;
    }
    return undefined;
  };
  const programs = await Promise.all([...Object.keys(PROGRAMS), "python3"].map(find));
  const prefixes = ["/usr", "/usr/local", ...new Set(installations)];
  const versioned = [
    ...programs.filter((file) => file !== undefined),
    ...managers.flatMap((root) => MANAGER_STATE.map((name) => join(root, name))),
  ];
  return {
    folders: wanted.filter((folder) => !wanted.some((other) => other !== folder && contains(other, folder))),
    links,
    env: { ...env, PATH },
    credentialFiles: [
      ...prefixes.flatMap((prefix) => PRIVATE_IN_TOOLCHAIN.map((name) => join(prefix, name))),
      ...["credentials", "credentials.toml", "config", "config.toml"].map((name) => join(cargoHome, name)),
    ],
    async has(program) {
      const { needs = program } = standIns.find(({ name }) => name === program) ?? {};
      return ((await find(program)) ?? (await find(needs))) !== undefined;
    },
    fingerprint: () => fingerprint(versioned, env),
  };
}

/** Under `sudo`, PATH leads into a home folder that is not one of `homes`. */
export function holdsPersonalFiles(folder: string, homes: readonly string[]): boolean {
  const around = /^\/(?:root|home\/[^/]+)(?=\/|$)/.exec(folder) ?? [];
  return [...homes, ...around].some((home) =>
    [".local/share", ".config", ".cache", ".cargo"].some((name) => contains(folder, join(home, name))),
  );
}

function isSystem(path: string): boolean {
  return SYSTEM_FOLDERS.some((folder) => contains(folder, path));
}

async function linksIn(folder: string): Promise<string[]> {
  const entries = await readdir(folder, { withFileTypes: true }).catch(() => []);
  return entries.filter((entry) => entry.isSymbolicLink()).map((entry) => join(folder, entry.name));
}

/** The installed package or toolchain that a program is part of, if it is part of one. */
async function installationOf(file: string, mayShow: (folder: string) => boolean): Promise<string | undefined> {
  const packageRoot = /^.*?\/node_modules(?=\/)/.exec(file)?.[0];
  if (packageRoot) return packageRoot;
  const prefix = dirname(dirname(file));
  if (basename(dirname(file)) !== "bin" || !mayShow(prefix)) return undefined;
  // A project with a `bin/yarn` of its own, or a virtual environment at its root, is somebody's source.
  if (existsSync(join(prefix, ".git"))) return undefined;
  const marks = ["pyvenv.cfg", ...(PROGRAMS[basename(file).replace(/[\d.]+$/, "")] ?? [])];
  return marks.some((mark) => existsSync(join(prefix, mark))) ? prefix : undefined;
}

async function isCompiled(path: string): Promise<boolean> {
  const file = await open(path).catch(() => undefined);
  const start = await file
    ?.read(Buffer.alloc(4), 0, 4)
    .catch(() => undefined)
    .finally(() => file.close());
  return start?.buffer.toString("latin1") === "\x7fELF";
}

/** An upgrade replaces files, so their sizes and times stand for versions that would take seconds to ask for. */
async function fingerprint(files: string[], choices: Record<string, string>): Promise<string> {
  const stamps = await Promise.all(
    files.map((file) =>
      stat(file).then(
        ({ size, mtimeMs }) => [file, size, mtimeMs],
        () => [],
      ),
    ),
  );
  return createHash("sha256")
    .update(JSON.stringify([process.arch, choices, stamps]))
    .digest("hex");
}
