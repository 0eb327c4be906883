import { createInterface } from "node:readline";
import { setTimeout as delay } from "node:timers/promises";
import { execa } from "execa";
import { z } from "zod";
import { KodyError } from "../src/errors.ts";
import { packagePath } from "../src/paths.ts";

const LOG_LINES_KEPT = 2000;
const listeningSchema = z.object({ msg: z.literal("Kody is listening"), url: z.string() });

interface Options {
  /** All of its environment. It listens on a free loopback port unless this says otherwise. */
  env: NodeJS.ProcessEnv;
  /** Its working folder, which should hold no `.env`. */
  cwd: string;
  role?: "all" | "web" | "worker";
  /** The program, if not this package's own. */
  main?: string | undefined;
  /** A command that ends by becoming Kody, as `unshare` does. */
  prefix?: string[] | undefined;
}

export type KodyProcess = Awaited<ReturnType<typeof startKody>>;

/** Starts the real `kody serve` as a process of its own, and resolves when it is ready. */
export async function startKody({ env, cwd, role = "all", main = packagePath("dist/main.js"), prefix = [] }: Options) {
  const [program, ...args] = [...prefix, process.execPath, main, "serve", "--role", role];
  const child = execa(program, args, {
    cwd,
    env: { HOST: "127.0.0.1", PORT: "0", ...env, LOG_LEVEL: "info" },
    extendEnv: false,
    buffer: false,
    all: true,
    reject: false,
    forceKillAfterDelay: false,
  });
  const log: string[] = [];
  const listening = new Promise<string>((resolve) => {
    createInterface({ input: child.all }).on("line", (line) => {
      if (log.push(line) > 2 * LOG_LINES_KEPT) log.splice(0, LOG_LINES_KEPT);
      if (line.includes("Kody is listening")) resolve(listeningSchema.parse(JSON.parse(line)).url);
    });
  });
  const ended = child.then(() => {
    throw new KodyError("settings", `kody serve ended:\n${log.join("\n")}`);
  });
  ended.catch(() => {});

  const url = await Promise.race([listening, ended]);
  while (!(await Promise.race([fetch(`${url}/readyz`), ended])).ok) await delay(20);
  return {
    url,
    webhookUrl: `${url}/api/github/webhooks`,
    pid: child.pid,
    /** Its latest output. */
    log,
    /** Rejects, with its output, when it exits. */
    ended,
    /** Resolves when it has exited. */
    async stop(signal: NodeJS.Signals = "SIGTERM") {
      child.kill(signal);
      return child;
    },
  };
}

/** Runs a program with a small file system of its own at `folder`, as the user that this process runs as. */
export function withSmallDisk(folder: string, megabytes: number): string[] {
  const mount = `mount -t tmpfs -o size=${megabytes}m tmpfs "$0"`;
  const [uid, gid] = [process.getuid?.(), process.getgid?.()];
  return uid === 0
    ? ["unshare", "-m", "sh", "-ec", `${mount}; exec "$@"`, folder]
    : ["unshare", "-rm", "sh", "-ec", `${mount}; exec unshare --map-user=${uid} --map-group=${gid} "$@"`, folder];
}
