import { createServer } from "node:net";
import { join, resolve } from "node:path";
import { makeDirectory, remove } from "./folders.ts";
import { createHostFolder } from "./host-folder.ts";
import { probe, startGuest } from "./probe.ts";
import { GuestSandbox } from "./sandbox.ts";
import { buildSystemView } from "./system-view.ts";
import { findToolchains, resolvePath } from "./toolchains.ts";
import { HOME_PATH, type Mount, type SandboxHost, type SandboxHostOptions, WORKSPACE_PATH } from "./types.ts";

export async function createSandboxHost(options: SandboxHostOptions): Promise<SandboxHost> {
  const { environment, limits } = options;
  const folder = await createHostFolder(resolve(options.dataDir));
  const real = async (paths: string[]) =>
    (await Promise.all(paths.map(resolvePath))).filter((path) => path !== undefined);
  const secret = await real([options.dataDir, ...(options.hide ?? [])]);
  const toolchains = await findToolchains(environment, secret);
  const view = await buildSystemView(join(folder.path, "etc"), environment, toolchains);
  const hidden = [...new Set([...secret, ...(await real(toolchains.credentialFiles))])];
  const launcher = await probe({ view, limits, hidden }, join(folder.path, "probe"));
  const open = new Set<{ close(): Promise<void> }>();
  let count = 0;
  return {
    toolchains,
    hasOverlay: launcher.overlay,
    makeDirectory,
    remove,
    async open({ mounts: given, env }) {
      const own: Mount[] = ["/tmp", HOME_PATH, WORKSPACE_PATH]
        .filter((target) => !given.some((mount) => mount.target === target))
        .map((target) => ({ mode: "write", source: join(folder.path, String(++count)), target }));
      await Promise.all(own.map(({ source }) => makeDirectory(source)));
      const start = () =>
        startGuest(launcher, [...own, ...given], { env: { ...view.env, ...env }, cwd: WORKSPACE_PATH, proxy: false });
      const sandbox: GuestSandbox = new GuestSandbox(await start(), {
        start,
        registryEnv: async () => ({}),
        async cleanUp() {
          open.delete(sandbox);
          await Promise.all(own.map(({ source }) => remove(source)));
        },
      });
      open.add(sandbox);
      return sandbox;
    },
    async openNetwork() {
      const server = createServer((socket) => socket.destroy());
      return { socketPath: await folder.listen(server, `${++count}.sock`), close: async () => void server.close() };
    },
    async close() {
      await Promise.all([...open].map((each) => each.close()));
      await folder.remove();
    },
  };
}
