// A worker in miniature, for tests that kill one or run it as another user: it runs one command in a sandbox.
import { createSandboxHost } from "../../src/sandbox/index.ts";

const [root, command] = process.argv.slice(2);
const host = await createSandboxHost({
  environment: { PATH: "/usr/bin:/bin", HOME: root },
  dataDir: `${root}/data`,
  limits: { memoryMb: 1024, processes: 1024, diskMb: 1024 },
  log: console,
});
await host.makeDirectory(`${root}/data/base`);
const view = { mode: "copy-on-write", source: `${root}/data/base`, scratch: `${root}/data/${process.pid}` };
const sandbox = await host.open({ mounts: [{ ...view, target: "/workspace" }] });
console.log((await sandbox.exec(command, { timeoutMs: 50_000 })).output);
await host.close();
await host.remove(view.scratch);
