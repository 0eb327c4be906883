import { randomUUID } from "node:crypto";
import { join, resolve } from "node:path";
import type { Logger } from "pino";
import { KodyError } from "../errors.ts";
import { type Launcher, rootOf } from "./bubblewrap.ts";
import { makeDirectory, remove } from "./folders.ts";
import { watchHidden } from "./hidden.ts";
import { createHostFolder, type HostFolder } from "./host-folder.ts";
import { divideCgroup, findDelegatedCgroup } from "./limits/cgroup.ts";
import { Watchdog } from "./limits/watchdog.ts";
import { readUpstream } from "./network/dial.ts";
import { loopbackAuthorities, namesAnAddress } from "./network/hosts.ts";
import { namedHosts } from "./network/policy.ts";
import { createProxy, PROXY_ENV } from "./network/proxy.ts";
import { probe, startGuest, tryMounts } from "./probe.ts";
import { PROXY_SOCKET } from "./protocol.ts";
import { Registries } from "./registries/discovery.ts";
import { GuestSandbox } from "./sandbox.ts";
import { buildSystemView } from "./system-view.ts";
import { findToolchains, resolvePath } from "./toolchains.ts";
import {
  HOME_PATH,
  type Mount,
  type Network,
  type Sandbox,
  type SandboxHost,
  type SandboxHostOptions,
  type SandboxOptions,
  WORKSPACE_PATH,
} from "./types.ts";

/** Checks that sandboxes work on this machine, and fails with the fix if they do not. */
export async function createSandboxHost(options: SandboxHostOptions): Promise<SandboxHost> {
  const { environment, log } = options;
  if (process.platform !== "linux") {
    throw new KodyError("sandbox", "Kody's sandbox needs Linux.", {
      hint: "Run Kody's Docker image, or a Linux virtual machine.",
    });
  }
  const upstreamFor = readUpstream(environment);
  const folder = await createHostFolder(resolve(options.dataDir));
  const { toolchains, launcher } = await inspectMachine(options, folder).catch(async (error) => {
    await folder.remove();
    throw error;
  });
  const registries = new Registries({
    environment,
    path: toolchains.env.PATH,
    etc: launcher.view.etc,
    upstreamFor,
    log,
  });
  const swept = folder
    .sweepOthers()
    .catch((err) => log.warn({ err }, "Could not remove the folders of earlier sandboxes"));

  const live = new Set<Promise<Sandbox | Network>>();
  let closed: Promise<void> | undefined;
  /** Keeps hold of something from when it starts to open until it is closed. */
  function track<Opened extends Sandbox | Network>(open: (forget: () => void) => Promise<Opened>): Promise<Opened> {
    if (closed) return Promise.reject(new KodyError("sandbox", "Kody is shutting down.", { retryable: true }));
    const opening = open(() => live.delete(opening));
    live.add(opening);
    opening.catch(() => live.delete(opening));
    return opening;
  }

  return {
    toolchains: { has: toolchains.has, fingerprint: toolchains.fingerprint },
    hasOverlay: launcher.overlay,
    makeDirectory,
    remove,
    isIntact: async () => (await resolvePath(launcher.view.emptyFile)) !== undefined,
    open: (sandbox) => track((forget) => openSandbox(sandbox, { launcher, folder, registries, log, forget })),
    openNetwork: (network) =>
      track(async (forget) => {
        const proxy = createProxy(network, { upstreamFor, registries });
        const socketPath = await folder.listen(proxy.server, `${randomUUID()}.sock`);
        const close = async () => {
          forget();
          proxy.close();
        };
        return { socketPath, options: network, close };
      }),
    close() {
      const closing = [...live].map(async (opening) => (await opening).close());
      closed ??= Promise.allSettled([...closing, registries.close(), swept]).then(folder.remove);
      return closed;
    },
  };
}

async function inspectMachine(options: SandboxHostOptions, folder: HostFolder) {
  const { environment, dataDir, hide = [], mounts = [], limits, log } = options;
  // What is missing now stays on the list: set-up writes .env and the key while Kody runs, and `npm login` its file.
  const realPaths = (paths: string[]) =>
    Promise.all(paths.map(async (path) => (await resolvePath(path)) ?? resolve(path)));
  const { PRIVATE_KEY_PATH, KODY_SERVER_CONFIG } = environment;
  const own = [dataDir, ".env", PRIVATE_KEY_PATH ?? "", KODY_SERVER_CONFIG ?? ""].filter(Boolean);
  const secret = await realPaths([...own, ...hide]);
  const toolchains = await findToolchains(environment, secret, mounts);
  const view = await buildSystemView(join(folder.path, "etc"), toolchains);
  const hidden = [...new Set([...secret, ...(await realPaths(toolchains.credentialFiles))])];
  const cgroups = await findDelegatedCgroup()
    .then((delegated) => (delegated ? divideCgroup(delegated, limits) : undefined))
    .catch((err) => void log.warn({ err }, "Could not use the cgroup that is delegated to Kody"));
  const launcher = await probe({ view, limits, hidden, cgroups }, join(folder.path, "probe"));
  await tryMounts(launcher, mounts);
  return { toolchains, launcher };
}

interface Services {
  launcher: Launcher;
  folder: HostFolder;
  registries: Registries;
  log: Logger;
  forget(): void;
}

async function openSandbox(
  { mounts: given, network, env, path = [] }: SandboxOptions,
  { launcher, folder, registries, log, forget }: Services,
): Promise<Sandbox> {
  const own: Mount[] = ["/tmp", HOME_PATH, WORKSPACE_PATH]
    .filter((path) => !given.some(({ target }) => target === path))
    .map((target) => ({ mode: "write", source: join(folder.path, randomUUID()), target }));
  const socket: Mount[] = network ? [{ mode: "read", source: network.socketPath, target: PROXY_SOCKET }] : [];
  const publishing = network?.options.publishes ? (await registries.settings).publishing : { env: {}, mounts: [] };
  const mounts = [...own, ...given, ...socket, ...publishing.mounts];
  const writable = mounts.flatMap((mount) =>
    mount.mode === "read" || mount.mode === "layer" ? [] : "scratch" in mount ? mount.scratch : mount.source,
  );
  const watchdog = new Watchdog(launcher.limits, writable, log);
  const hosts = network ? [...network.options.hosts, ...namedHosts(network.options)] : [];
  // The name server cannot tell beforehand on which ports of the public network a program will knock.
  const needsProxy = network && (!launcher.servesNames || network.options.allowPublic || namesAnAddress(hosts));
  const settings = {
    env: {
      ...launcher.view.env,
      PATH: [...path, launcher.view.env.PATH].join(":"),
      ...(needsProxy && PROXY_ENV),
      ...env,
    },
    cwd: WORKSPACE_PATH,
    proxy: Boolean(network),
  };

  async function start() {
    const hidden = watchHidden(launcher.hidden, [...launcher.view.mounts, ...given]);
    const { connection } = await startGuest(launcher, mounts, settings).catch((error) => {
      hidden.close();
      throw error;
    });
    void hidden.changed.then(() => connection.stop("a file that it must not see has appeared on the host"));
    void connection.ended.then(hidden.close);
    await watchdog.watch(connection, rootOf(launcher, await connection.pid));
    return connection;
  }
  async function reach() {
    if (!network) return { env: {}, forward: [] };
    const found = await registries.settings;
    return {
      env: { ...(namesAnAddress(found.hosts) && PROXY_ENV), ...found.env, ...publishing.env, ...env },
      forward: loopbackAuthorities([...found.hosts, ...hosts]),
    };
  }
  async function cleanUp() {
    await Promise.all(own.map(({ source }) => remove(source))).finally(forget);
  }

  try {
    await Promise.all(own.map(({ source }) => makeDirectory(source)));
    return new GuestSandbox(await start(), { start, reach, cleanUp });
  } catch (error) {
    await cleanUp();
    throw error;
  }
}
