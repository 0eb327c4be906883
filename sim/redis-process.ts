import { randomInt } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:net";
import { execa } from "execa";

/** Below the ports that the kernel hands out, so that no other socket gets it before it is used or during a restart. */
export async function freePort(): Promise<number> {
  const port = randomInt(20_000, 32_768);
  const server = createServer().listen(port, "127.0.0.1");
  try {
    await once(server, "listening");
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "EADDRINUSE") return freePort();
    throw error;
  }
  await once(server.close(), "close");
  return port;
}

/** A Redis on loopback, set up as Kody needs it, that can be killed and started again on the same files. */
export async function startRedis(folder: string) {
  const port = await freePort();
  const options = [
    "--bind",
    "127.0.0.1",
    "--port",
    String(port),
    "--appendonly",
    "yes",
    "--appendfsync",
    "always",
    "--save",
    "",
  ];
  const script = 'exec "$(command -v redis-server || command -v valkey-server)" "$@"';
  const launch = () => execa("sh", ["-c", script, "redis", ...options], { cwd: folder, reject: false, buffer: false });
  let server: ReturnType<typeof launch>;

  function start(): Promise<void> {
    server = launch();
    let output = "";
    return new Promise((resolve, reject) => {
      server.stdout.on("data", (chunk) => {
        output = `${output}${chunk}`.slice(-2000);
        if (output.includes("Ready to accept connections")) resolve();
      });
      server.then(() => reject(new Error(`Redis ended:\n${output}`)));
    });
  }

  await start();
  return {
    port,
    url: `redis://127.0.0.1:${port}`,
    start,
    async kill() {
      server.kill("SIGKILL");
      await server;
    },
  };
}
