import { type ChildProcess, type SpawnOptions, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { rename, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Duplex } from "node:stream";
import { execa } from "execa";
import type { ServerConfig } from "../config/server-config.ts";
import { KodyError } from "../errors.ts";
import { contains, makeDirectory, remove, SANDBOX_USER } from "./folders.ts";
import type { Cgroups } from "./limits/cgroup.ts";
import { FIRST_PIPES, NICER_BY } from "./protocol.ts";
import { seccompFilter } from "./seccomp.ts";
import { GUEST_PATH, INNER_USER, makeMountPoint, type SystemView } from "./system-view.ts";
import { resolvePath, SYSTEM_FOLDERS } from "./toolchains.ts";
import type { Mount } from "./types.ts";

/** How sandboxes start on this machine. */
export interface Launcher {
  bwrap: string;
  view: SystemView;
  limits: ServerConfig["sandbox"];
  /** Real paths that stay out of sight even inside a mounted folder. */
  hidden: readonly string[];
  /**
   * Who runs the stage, an outer bubblewrap that prepares what the sandbox's own cannot: a network in which any port
   * may be listened on, and the sources in a place that the sandbox's user can reach.
   */
  stage: "root" | "user" | undefined;
  /** Whether programs reach hosts through the guest's name server, and so need no proxy settings. */
  servesNames: boolean;
  cgroups: Cgroups | undefined;
  overlay: boolean;
  /** Whether bubblewrap can stop programs from making user namespaces of their own. */
  disableUserns: boolean;
}

/** The descriptor on which bubblewrap reports the sandbox's first process. */
export const INFO_FD = 3;
const FILTER_FD = 4;
const FILTER = seccompFilter();
const STAGE = "/tmp";
/** Any flag of V8's own would void Node's built-in code cache, which costs 10 ms at each start. */
const GUEST_FLAGS = ["--v8-pool-size=1"];

/** Starts the guest in a new sandbox. Nothing secret is in its arguments or environment, which others can read. */
export async function launch(launcher: Launcher, own: readonly Mount[]): Promise<ChildProcess> {
  const { bwrap, view, limits, stage } = launcher;
  const staging: string[] = [];
  const reach = (source: string) => {
    if (!stage || SYSTEM_FOLDERS.includes(source) || dirname(source) === "/etc") return source;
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
  const programLinks = view.programLinks
    .filter(({ path }) => !own.some(({ mode, target }) => mode === "read" && contains(target, path)))
    .flatMap(({ path, target }) => ["--symlink", target, path]);
  // The kernel counts processes for each user namespace. If memory runs out, it should end these before Kody.
  // Disk is left to the watchdog: a limit on file size kills programs such as Flow, which map huge sparse files.
  const start = [
    `ulimit -u ${limits.processes}; ulimit -c 0`,
    "echo 1000 > /proc/self/oom_score_adj",
    `mkfifo ${FIRST_PIPES.join(" ")}`,
    'exec "$@"',
  ].join("; ");
  const sandbox = [
    ...["--unshare-all", ...(stage ? ["--share-net"] : []), ...(FILTER ? ["--seccomp", `${FILTER_FD}`] : [])],
    ...["--unshare-user", ...(launcher.disableUserns ? ["--disable-userns"] : [])],
    ...["--uid", `${INNER_USER}`, "--gid", `${INNER_USER}`, "--cap-drop", "ALL", "--hostname", "sandbox"],
    ...["--die-with-parent", "--new-session"],
    ...["--proc", "/proc", "--dev", "/dev", ...view.links, ...mountArguments, ...programLinks],
    ...["--remount-ro", "/", "--chdir", "/"],
    ...["bash", "--norc", "-c", start, "kody", process.execPath, ...GUEST_FLAGS, GUEST_PATH],
  ];

  // The guest gets its children's environment in its first call: NODE_EXTRA_CA_CERTS alone would double its start.
  const options = { env: { PATH: view.env.PATH }, cwd: "/", stdio: Array<"pipe">(FILTER_FD + 1).fill("pipe") };
  const report = ["--info-fd", `${INFO_FD}`];
  const asUser = { ...options, uid: SANDBOX_USER, gid: SANDBOX_USER };
  if (!stage) return started(launcher, [...report, ...sandbox], asUser);

  const inner = contains("/usr", bwrap) ? bwrap : reach(bwrap);
  const [privileges, dropped] =
    stage === "root"
      ? [[], [`--reuid=${SANDBOX_USER}`, `--regid=${SANDBOX_USER}`, "--clear-groups"]]
      : [
          ["--unshare-user", "--cap-add", "CAP_NET_ADMIN"],
          ["--inh-caps=-all", "--ambient-caps=-all"],
        ];
  const outer = [
    // A dying parent may not signal another user's child, but the end of a PID namespace takes everything with it.
    ...[...report, ...privileges, "--die-with-parent", "--unshare-pid", "--unshare-net", "--dev-bind", "/", "/"],
    ...["--tmpfs", STAGE, "--proc", `${STAGE}/proc`, ...staging],
    // The setting is that of the new network alone.
    ...["sh", "-c", '{ echo 0 > /proc/sys/net/ipv4/ip_unprivileged_port_start; } 2>&-; exec "$@"', "kody"],
  ];
  return started(launcher, [...outer, "setpriv", ...dropped, inner, ...sandbox], stage === "root" ? options : asUser);
}

async function started({ bwrap, cgroups }: Launcher, args: string[], options: SpawnOptions): Promise<ChildProcess> {
  // It waits for a line, so that it has no child before it is in its group.
  const held = cgroups ? ["sh", "-c", 'read -r _ && exec "$@"', "kody"] : [];
  // Where the kernel refuses a priority, `nice` says so and goes on.
  const child = spawn("nice", ["-n", `${NICER_BY}`, ...held, bwrap, ...args], options);
  await once(child, "spawn");
  (child.stdio[FILTER_FD] as Duplex)
    .on("error", () => {})
    .end(FILTER)
    .resume();
  if (cgroups && child.pid) {
    const release = await cgroups.confine(child.pid).catch((error) => {
      child.kill("SIGKILL");
      throw error;
    });
    child.on("close", release).stdin?.write("\n");
  }
  return child;
}

/** The sandbox's root folder as the host sees it, given the process that bubblewrap reported. */
export function rootOf({ stage }: Launcher, pid: number | undefined): string {
  // On the stage, process 1 reaps, 2 is the inner bubblewrap and 3 is the sandbox's first.
  return `/proc/${pid}/root${stage ? `${STAGE}/proc/3/root` : ""}`;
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

async function prepare(given: Mount, { overlay, hidden, view }: Launcher) {
  const source = await resolvePath(given.source);
  // A cache that was deleted under a run is made anew at its next attempt.
  if (!source)
    throw new KodyError("sandbox", `${given.source} cannot be shown to a sandbox, as it does not exist.`, {
      retryable: true,
    });
  const mount = { ...given, source };
  await makeMountPoint(view, mount);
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
