// A worker in miniature, for tests that kill one or run it as another user: it runs each command in a sandbox.
import { createSandboxHost } from "../../src/sandbox/index.ts";

const [root, ...commands] = process.argv.slice(2);
const host = await createSandboxHost({
  environment: { PATH: "/usr/bin:/bin", HOME: root },
  dataDir: `${root}/data`,
  limits: { memoryMb: 1024, processes: 1024, diskMb: 1024 },
  log: console,
});
await host.makeDirectory(`${root}/data/base`);
const scratch = `${root}/data/${process.pid}`;
const network = await host.openNetwork({ hosts: [], allowPublic: false });
const runs = commands.map(async (command, index) => {
  const view = { mode: "copy-on-write", source: `${root}/data/base`, scratch: `${scratch}/${index}` };
  const sandbox = await host.open({ mounts: [{ ...view, target: "/workspace" }], network });
  return (await sandbox.exec(command, { timeoutMs: 50_000 })).output;
});
console.log((await Promise.all(runs)).join(""));
await host.close();
await host.remove(scratch);
