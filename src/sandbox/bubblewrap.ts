import { type ChildProcess, type SpawnOptions, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { rename, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { execa } from "execa";
import type { ServerConfig } from "../config/server-config.ts";
import { KodyError } from "../errors.ts";
import { contains, makeDirectory, remove, SANDBOX_USER } from "./folders.ts";
import { FIRST_PIPES } from "./protocol.ts";
import { GUEST_PATH, INNER_USER, type SystemView } from "./system-view.ts";
import { resolvePath, SYSTEM_FOLDERS } from "./toolchains.ts";
import type { Mount } from "./types.ts";

/** How sandboxes start on this machine. */
export interface Launcher {
  bwrap: string;
  view: SystemView;
  limits: ServerConfig["sandbox"];
  /** Real paths that stay out of sight even inside a mounted folder. */
  hidden: readonly string[];
  /** Whether root first moves the sources to where the sandbox's user can reach them. */
  staged: boolean;
  overlay: boolean;
  /** Whether bubblewrap can stop programs from making user namespaces of their own. */
  disableUserns: boolean;
}

/** The descriptor on which bubblewrap reports the sandbox's first process. */
export const INFO_FD = 3;
const STAGE = "/tmp";
/** Any flag of V8's own would void Node's built-in code cache, which costs 10 ms at each start. */
const GUEST_FLAGS = ["--v8-pool-size=1"];

/** Starts the guest in a new sandbox. Nothing secret is in its arguments or environment, which others can read. */
export async function launch(launcher: Launcher, own: readonly Mount[]): Promise<ChildProcess> {
  const { bwrap, view, limits, staged } = launcher;
  const staging: string[] = [];
  const reach = (source: string) => {
    if (!staged || SYSTEM_FOLDERS.includes(source) || dirname(source) === "/etc") return source;
    const path = join(STAGE, String(staging.length));
    staging.push("--dev-bind", source, path);
    return path;
  };

  const layers = own.filter(({ mode }) => mode === "layer");
  const parentsFirst = [...view.mounts, ...own.filter(({ mode }) => mode !== "layer")].sort(
    (a, b) => a.target.length - b.target.length,
  );
  const mounts = await Promise.all(parentsFirst.map((mount) => prepare(mount, launcher)));
  const mountArguments = mounts.flatMap(({ mount, masks }) => [
    ...bindArguments(mount, layers, reach),
    ...masks.flatMap(({ target, isFolder }) =>
      isFolder ? ["--tmpfs", target, "--remount-ro", target] : ["--ro-bind", reach(view.emptyFile), target],
    ),
  ]);
  // The kernel counts processes for each user namespace. If memory runs out, it should end these before Kody.
  // Disk is left to the watchdog: a limit on file size kills programs such as Flow, which map huge sparse files.
  const start = [
    `ulimit -u ${limits.processes}; ulimit -c 0`,
    "echo 1000 > /proc/self/oom_score_adj",
    `mkfifo ${FIRST_PIPES.join(" ")}`,
    'exec "$@"',
  ].join("; ");
  const sandbox = [
    ...["--unshare-all", "--unshare-user", ...(launcher.disableUserns ? ["--disable-userns"] : [])],
    ...["--uid", `${INNER_USER}`, "--gid", `${INNER_USER}`, "--cap-drop", "ALL", "--hostname", "sandbox"],
    ...["--die-with-parent", "--new-session"],
    ...["--proc", "/proc", "--dev", "/dev", ...view.links, ...mountArguments, "--remount-ro", "/", "--chdir", "/"],
    ...["bash", "--norc", "-c", start, "kody", process.execPath, ...GUEST_FLAGS, GUEST_PATH],
  ];

  // The guest gets its children's environment in its first call: NODE_EXTRA_CA_CERTS alone would double its start.
  const options = { env: { PATH: view.env.PATH }, cwd: "/", stdio: Array<"pipe">(INFO_FD + 1).fill("pipe") };
  const report = ["--info-fd", `${INFO_FD}`];
  if (!staged) return started(bwrap, [...report, ...sandbox], { ...options, uid: SANDBOX_USER, gid: SANDBOX_USER });
  const inner = contains("/usr", bwrap) ? bwrap : reach(bwrap);
  const dropRoot = ["setpriv", `--reuid=${SANDBOX_USER}`, `--regid=${SANDBOX_USER}`, "--clear-groups"];
  // A dying parent may not signal another user's child, but the end of a PID namespace takes everything with it.
  const stage = [...report, "--die-with-parent", "--unshare-pid", "--dev-bind", "/", "/"];
  const stageMounts = ["--tmpfs", STAGE, "--proc", `${STAGE}/proc`, ...staging];
  return started(bwrap, [...stage, ...stageMounts, ...dropRoot, inner, ...sandbox], options);
}

/** At idle priority: however busy the builds are, webhooks and `cancel` must get the processor first. */
async function started(program: string, args: string[], options: SpawnOptions): Promise<ChildProcess> {
  const child = spawn("chrt", ["--idle", "0", program, ...args], options);
  await once(child, "spawn");
  return child;
}

/** The sandbox's root folder as the host sees it, given the process that bubblewrap reported. */
export function rootOf({ staged }: Launcher, pid: number | undefined): string {
  // On the stage, process 1 reaps, 2 is the inner bubblewrap and 3 is the sandbox's first.
  return `/proc/${pid}/root${staged ? `${STAGE}/proc/3/root` : ""}`;
}

function bindArguments(mount: Mount, layers: Mount[], reach: (source: string) => string): string[] {
  const source = reach(mount.source);
  const above = layers.filter(({ target }) => target === mount.target).map((layer) => reach(layer.source));
  if (above.length > 0)
    return [...[source, ...above].flatMap((path) => ["--overlay-src", path]), "--ro-overlay", mount.target];
  if (mount.mode !== "copy-on-write") return [mount.mode === "read" ? "--ro-bind" : "--bind", source, mount.target];
  const scratch = reach(mount.scratch);
  return ["--overlay-src", source, "--overlay", join(scratch, "upper"), join(scratch, "work"), mount.target];
}

async function prepare(given: Mount, { overlay, hidden }: Launcher) {
  const source = await resolvePath(given.source);
  if (!source) throw new KodyError("sandbox", `${given.source} cannot be shown to a sandbox, as it does not exist.`);
  const mount = { ...given, source };
  if (mount.mode !== "copy-on-write") return { mount, masks: await masksFor(mount, hidden) };
  if (!overlay) return { mount: await copyInstead(mount), masks: [] };
  await makeDirectory(mount.scratch);
  await Promise.all(["upper", "work"].map((name) => makeDirectory(join(mount.scratch, name))));
  return { mount, masks: [] };
}

async function copyInstead({ source, target, scratch }: Mount & { mode: "copy-on-write" }): Promise<Mount> {
  const copy = join(scratch, "copy");
  if (!(await resolvePath(copy))) {
    const partial = join(scratch, "partial");
    await remove(partial);
    await makeDirectory(scratch);
    await execa("cp", ["-a", "--reflink=auto", "--", source, partial]);
    await rename(partial, copy);
  }
  return { mode: "write", source: copy, target };
}

async function masksFor({ source, target }: Mount, hidden: readonly string[]) {
  const inside = hidden.filter((path) => contains(source, path) && existsSync(path));
  const masks: { target: string; isFolder: boolean }[] = [];
  for (const path of inside.filter((path) => !inside.some((other) => other !== path && contains(other, path)))) {
    const stats = await stat(path).catch(() => undefined);
    if (stats && (await canReach(source, path))) {
      masks.push({ target: join(target, path.slice(source.length)), isFolder: stats.isDirectory() });
    }
  }
  return masks;
}

/** bubblewrap cannot cover what the sandbox's user cannot get to, and then it need not. */
async function canReach(source: string, path: string): Promise<boolean> {
  if (!SANDBOX_USER || path === source) return true;
  const { mode, uid } = await stat(dirname(path));
  return (uid === SANDBOX_USER || (mode & 0o001) !== 0) && canReach(source, dirname(path));
}
