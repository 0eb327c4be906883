import { once } from "node:events";
import { mkdir, mkdtemp, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { pino } from "pino";
import { onTestFinished } from "vitest";
import { remove } from "../../src/sandbox/folders.ts";
import { createSandboxHost } from "../../src/sandbox/index.ts";

export const limits = { memoryMb: 4096, processes: 1024, diskMb: 1024 };
export const patient = { timeoutMs: 50_000 };

/** A host whose data and home folders lie in a private (0700) folder, as they do under /root. */
export async function startHost(configure = async (_root) => ({})) {
  const root = await mkdtemp(join(tmpdir(), "kody-sandbox-"));
  const dataDir = join(root, "data");
  await mkdir(join(root, "home"));
  const options = await configure(root);
  const environment = { PATH: "/usr/bin:/bin", HOME: join(root, "home"), ...options.environment };
  const host = await createSandboxHost({ dataDir, limits, log: pino({ level: "silent" }), ...options, environment });
  return { host, root, dataDir, stop: () => host.close().then(() => remove(root)) };
}

export async function hostForTest(configure?) {
  const started = await startHost(configure);
  onTestFinished(started.stop);
  return started;
}

export async function put(path, content, mode = 0o644) {
  await mkdir(dirname(path), { recursive: true });
  await writeFile(path, content, { mode });
}

/** An HTTP server on loopback that records what it was asked. With `tls`, its key and certificate, it speaks HTTPS. */
export async function serve(handler = (_request, response) => response.end("hello"), tls?) {
  const requests = [];
  const server = (tls ? createSecureServer : createServer)(tls ?? {}, (request, response) => {
    requests.push({ method: request.method, url: request.url, headers: request.headers });
    handler(request, response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const { port } = server.address();
  return { server, requests, port, url: `${tls ? "https" : "http"}://127.0.0.1:${port}` };
}
