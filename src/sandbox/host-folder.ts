import { once } from "node:events";
import { chmod, mkdir, mkdtemp, open, readdir } from "node:fs/promises";
import { connect, createServer, type Server } from "node:net";
import { basename, join } from "node:path";
import { giveToSandboxes, remove } from "./folders.ts";
import { processesOf, readFact } from "./limits/processes.ts";

const ALIVE = "alive.sock";

/** One process's own folder, for its sandboxes' temporary files and its proxies' sockets. */
export interface HostFolder {
  path: string;
  /** Listens on a Unix socket in the folder, which sandboxes may use, and gives its path. */
  listen(server: Server, name: string): Promise<string>;
  /** Removes the folders and sandboxes of processes that died. A live one, in any container, answers on its socket. */
  sweepOthers(): Promise<void>;
  remove(): Promise<void>;
}

export async function createHostFolder(dataDir: string): Promise<HostFolder> {
  const parent = join(dataDir, "sandboxes");
  await mkdir(parent, { recursive: true });
  const path = await mkdtemp(`${parent}/`);
  await Promise.all([chmod(parent, 0o711), chmod(path, 0o711)]);
  // A socket's path may have 107 bytes at most. Through a descriptor, it is short wherever the data folder lies.
  const handle = await open(parent);
  const shortPath = (folder: string, name: string) => `/proc/self/fd/${handle.fd}/${folder}/${name}`;

  const listen = async (server: Server, name: string) => {
    await once(server.listen(shortPath(basename(path), name)), "listening");
    await Promise.all([chmod(join(path, name), 0o600), giveToSandboxes(join(path, name))]);
    return join(path, name);
  };
  const alive = createServer((socket) => socket.destroy()).unref();
  await listen(alive, ALIVE);

  const isAbandoned = (folder: string) => {
    const socket = connect(shortPath(folder, ALIVE));
    return once(socket, "connect")
      .then(
        () => false,
        (error: NodeJS.ErrnoException) => error.code === "ECONNREFUSED",
      )
      .finally(() => socket.destroy());
  };
  return {
    path,
    listen,
    async sweepOthers() {
      for (const folder of await readdir(parent)) {
        if (!(await isAbandoned(folder))) continue;
        endSandboxesOn(join(parent, folder));
        await remove(join(parent, folder));
      }
    },
    async remove() {
      await remove(path);
      alive.close();
      await handle.close();
    },
  };
}

/** A sandbox dies with its worker, except in its first instant: bubblewrap then waits for ever for the word to go on. */
function endSandboxesOn(folder: string): void {
  for (const entry of processesOf("")) {
    const [program = "", ...args] = readFact(entry, "cmdline").split("\0");
    if (basename(program) !== "bwrap" || !args.some((path) => path.startsWith(`${folder}/`))) continue;
    try {
      process.kill(Number(basename(entry)), "SIGKILL");
    } catch {
      // It has ended with its parent.
    }
  }
}
