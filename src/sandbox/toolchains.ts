import { createHash } from "node:crypto";
import { constants } from "node:fs";
import { access, readdir, realpath, stat } from "node:fs/promises";
import { homedir } from "node:os";
import { basename, dirname, isAbsolute, join } from "node:path";
import type { Environment } from "../config/environment.ts";
import { contains } from "./folders.ts";
import { standIns } from "./stand-ins.ts";
import { type Toolchains, WORKSPACE_PATH } from "./types.ts";

export const SYSTEM_FOLDERS = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];
const SYSTEM_PATH = ["/usr/local/bin", "/usr/bin", "/bin"];

/** The programs whose versions decide what an install produces. Each needs the installation around its `bin`. */
const PROGRAMS = [
  ..."node npm pnpm yarn bun deno python python3 uv poetry go cargo rustc".split(" "),
  ..."java mvn gradle ruby php dotnet cc".split(" "),
];

/** Version managers and package stores: their programs work only with the whole folder, and the variable for it. */
const MANAGERS: { folder: string; variable?: string }[] = [
  { folder: ".pyenv", variable: "PYENV_ROOT" },
  { folder: ".rbenv", variable: "RBENV_ROOT" },
  { folder: ".nodenv", variable: "NODENV_ROOT" },
  { folder: ".goenv", variable: "GOENV_ROOT" },
  { folder: ".rustup", variable: "RUSTUP_HOME" },
  { folder: ".volta", variable: "VOLTA_HOME" },
  { folder: ".asdf", variable: "ASDF_DATA_DIR" },
  { folder: ".sdkman/candidates" },
  { folder: ".local/share/mise/installs" },
  { folder: ".local/share/uv/python" },
  { folder: "/home/linuxbrew/.linuxbrew" },
  { folder: "/nix/store" },
];

/** Settings that choose among installed versions. */
const CHOICES = ["PYENV_VERSION", "RBENV_VERSION", "RUSTUP_TOOLCHAIN", "JAVA_HOME", "GOROOT"];
/** Where a version manager records which versions it has and which one is the default. */
const MANAGER_STATE = ["version", "versions", "settings.toml", "toolchains", "update-hashes", "installs"];

/** Settings that may hold a login, and the packages that Bun and Yarn have cached for the machine's own projects. */
const PRIVATE_IN_TOOLCHAIN = [
  ..."etc/npmrc pip.conf .condarc conf/settings.xml init.d gradle.properties".split(" "),
  ..."install/cache berry".split(" "),
];

export interface HostToolchains extends Toolchains {
  /** What a sandbox must see beyond the system folders. */
  folders: string[];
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
export async function findToolchains(environment: Environment, hidden: readonly string[]): Promise<HostToolchains> {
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
  const programs = (await Promise.all(PROGRAMS.map((name) => findProgram(PATH, name)))).filter(
    (file) => file !== undefined,
  );

  // pipx, uv and npm put links in a shared `bin`, which lead to where the program really is.
  const links = await Promise.all(bins.filter((bin) => !isSystem(bin) || bin === "/usr/local/bin").map(linksIn));
  const targets = await Promise.all([process.execPath, ...programs, ...links.flat()].map(resolvePath));
  const installations = await Promise.all(
    targets.filter((file) => file !== undefined).map((file) => installationOf(file, mayShow)),
  );

  for (const name of CHOICES) {
    const value = environment[name];
    const choice = value && isAbsolute(value) ? await resolvePath(value) : value;
    if (!choice || !mayShow(choice)) continue;
    env[name] = choice;
    if (isAbsolute(choice)) installations.push(choice);
  }

  const wanted = [...new Set([...managers, ...installations, ...bins])].filter(
    (folder) => mayShow(folder) && !isSystem(folder),
  );
  const prefixes = ["/usr", "/usr/local", ...new Set(installations)];
  const versioned = [...programs, ...managers.flatMap((root) => MANAGER_STATE.map((name) => join(root, name)))];
  return {
    folders: wanted.filter((folder) => !wanted.some((other) => other !== folder && contains(other, folder))),
    env: { ...env, PATH },
    credentialFiles: [
      ...prefixes.flatMap((prefix) => PRIVATE_IN_TOOLCHAIN.map((name) => join(prefix, name))),
      ...["credentials", "credentials.toml", "config", "config.toml"].map((name) => join(cargoHome, name)),
    ],
    async has(program) {
      const { needs = program } = standIns.find(({ name }) => name === program) ?? {};
      return ((await findProgram(PATH, program)) ?? (await findProgram(PATH, needs))) !== undefined;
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

/** What a program needs around it. Of one that is not known to be a toolchain, only the file itself is shown. */
async function installationOf(file: string, mayShow: (folder: string) => boolean): Promise<string> {
  const packageRoot = /^.*?\/node_modules(?=\/)/.exec(file)?.[0];
  if (packageRoot) return packageRoot;
  const prefix = dirname(dirname(file));
  if (basename(dirname(file)) !== "bin" || !mayShow(prefix)) return file;
  // A project with a `bin/yarn` of its own, or a virtual environment at its root, is somebody's source.
  if (await resolvePath(join(prefix, ".git"))) return file;
  const isToolchain = PROGRAMS.includes(basename(file).replace(/\.\d+$/, ""));
  return isToolchain || (await resolvePath(join(prefix, "pyvenv.cfg"))) ? prefix : file;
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
