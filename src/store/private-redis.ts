import { openSync } from "node:fs";
import { chmod, mkdir } from "node:fs/promises";
import { connect } from "node:net";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { execa } from "execa";
import type { Logger } from "pino";
import type { Environment } from "../config/environment.ts";
import { KodyError, toFailure } from "../errors.ts";
import { claimRoom, cutTornTail, DAMAGED } from "./append-file.ts";
import { durableOptions } from "./durability.ts";

const SOCKET = "redis.sock";
const RESTART_DELAY_MS = 1000;
const CLAIM_ROOM_EVERY_MS = 5000;
const REMIND_AFTER_MS = 600_000;
const cannotWrite = /AOF write error|No space left on device/;

const serverOptions = {
  port: "0",
  unixsocket: SOCKET,
  unixsocketperm: "700",
  save: "",
  ...durableOptions,
};

/** Redis ends when its standard input closes, so that it never outlives Kody, even after `kill -9`. */
const supervised = `
  server=$(command -v redis-server || command -v valkey-server) || exit 127
  exec 3<&0
  "$server" "$@" & pid=$!
  { read -r _ <&3; kill "$pid"; } >/dev/null 2>&1 &
  wait "$pid"`;

/** A socket's path may have 107 bytes at most. Through an open folder, the data folder's length does not matter. */
export async function locatePrivateRedis(dataDir: string) {
  const folder = join(dataDir, "redis");
  await mkdir(folder, { recursive: true });
  await chmod(folder, 0o700);
  const socket = `/proc/self/fd/${openSync(folder, "r")}/${SOCKET}`;
  return { folder, socket, url: `unix://${socket}` };
}

/** Runs Redis on a socket in the data folder, and starts it again if it ends. */
export async function startPrivateRedis(options: { dataDir: string; environment: Environment; log: Logger }) {
  const { folder, socket, url } = await locatePrivateRedis(options.dataDir);
  const args = Object.entries(serverOptions).flatMap(([name, value]) => [`--${name}`, value]);

  const launch = () =>
    execa("sh", ["-c", supervised, "redis", ...args], {
      cwd: folder,
      env: { PATH: options.environment.PATH },
      extendEnv: false,
      // Its own process group: Ctrl-C must reach Kody first, which still has checkpoints to store.
      detached: true,
      all: true,
      reject: false,
    });

  await waitUntilFree(socket, options.dataDir);
  const repair = async () => {
    const copy = await cutTornTail(folder, options.environment.PATH);
    options.log.warn(`The last write of Kody's own Redis was torn, and is cut off. The file as it was is in ${copy}.`);
  };
  let server = launch();
  if ((await waitUntilLoaded(socket, server)) === "damaged") {
    server.stdin.end();
    await repair();
    server = launch();
    await waitUntilLoaded(socket, server);
  }

  // Without that room Redis ends on a full disk, and is started again below.
  const claim = () => claimRoom(folder, options.environment.PATH).catch(() => {});
  await claim();
  const claiming = setInterval(claim, CLAIM_ROOM_EVERY_MS).unref();

  let stopping = false;
  let told = { line: "", at: 0 };
  const watching = (async () => {
    for (;;) {
      const { all } = await server;
      if (!stopping) {
        const cause = DAMAGED.test(all) ? await repair().catch(toFailure) : undefined;
        const why = cannotWrite.test(all) ? ", since the disk of KODY_DATA_DIR is full or failing" : "";
        const line = cause ? `${cause.message} ${cause.hint ?? ""}` : `Kody's own Redis ended${why}; starting it again`;
        if (line !== told.line || Date.now() - told.at > REMIND_AFTER_MS) {
          options.log.error({ output: all.slice(-2000) }, line);
          told = { line, at: Date.now() };
        }
        server.stdin.end();
        await delay(RESTART_DELAY_MS);
      }
      if (stopping) return;
      server = launch();
    }
  })();

  return {
    url,
    async stop() {
      stopping = true;
      clearInterval(claiming);
      server.stdin.end();
      await watching;
    },
  };
}

function isListening(socket: string): Promise<boolean> {
  return new Promise((resolve) => {
    const probe = connect(socket, () => {
      probe.destroy();
      resolve(true);
    }).on("error", () => resolve(false));
  });
}

/** The Redis of a Kody that was just killed needs a moment to end. Two on one folder would ruin its files. */
async function waitUntilFree(socket: string, dataDir: string): Promise<void> {
  for (let tries = 0; await isListening(socket); tries++) {
    if (tries === 100) {
      throw new KodyError("settings", `KODY_DATA_DIR: another Kody is using ${dataDir}.`, {
        hint: "To run several processes, give them all one REDIS_URL.",
      });
    }
    await delay(30);
  }
}

/** Redis listens while it still loads its files, and may yet give up on them. */
function hasLoaded(socket: string): Promise<boolean> {
  const probe = connect(socket, () => probe.write("PING\r\n"));
  return new Promise<boolean>((resolve) => {
    probe.on("data", (answer) => resolve(!answer.includes("LOADING")));
    probe.on("error", () => {}).on("close", () => resolve(false));
  }).finally(() => probe.destroy());
}

async function waitUntilLoaded(
  socket: string,
  server: Promise<{ exitCode?: number; all: string }>,
): Promise<"loaded" | "damaged"> {
  while (!(await hasLoaded(socket))) {
    const ended = await Promise.race([server, delay(10)]);
    if (!ended) continue;
    if (DAMAGED.test(ended.all)) return "damaged";
    const reason =
      ended.exitCode === 127 ? "neither redis-server nor valkey-server is installed." : ended.all.slice(-1000);
    throw new KodyError("settings", `REDIS_URL is not set, and Kody cannot start its own Redis: ${reason}`, {
      hint: "Install Redis (script/bootstrap does), or set REDIS_URL.",
    });
  }
  return "loaded";
}
