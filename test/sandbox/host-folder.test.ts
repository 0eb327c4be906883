import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir, mkdtemp, readdir, rename, rm } from "node:fs/promises";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { createHostFolder } from "../../src/sandbox/host-folder.ts";

/** A bubblewrap that waits for its arguments' end, as one does whose worker was killed as it started. */
async function stuckOn(folder) {
  const child = spawn("bwrap", ["--ro-bind", join(folder, "etc"), "/etc", "--args", "0", "true"]);
  onTestFinished(() => child.kill("SIGKILL"));
  await once(child, "spawn");
  return child;
}

test("a dead worker's folder and stuck sandboxes are swept, and a live one's stay", async () => {
  const dataDir = await mkdtemp(join(tmpdir(), "kody-"));
  onTestFinished(() => rm(dataDir, { recursive: true }));
  const own = await createHostFolder(dataDir);
  const dead = join(dataDir, "sandboxes/dead");
  await mkdir(dead);
  const server = createServer().listen(join(dead, "socket"));
  await once(server, "listening");
  await rename(join(dead, "socket"), join(dead, "alive.sock"));
  await once(server.close(), "close");
  const [orphan, live] = await Promise.all([stuckOn(dead), stuckOn(own.path)]);

  const [ended] = await Promise.all([once(orphan, "exit"), own.sweepOthers()]);
  expect(ended).toEqual([null, "SIGKILL"]);
  expect(await readdir(join(dataDir, "sandboxes"))).toEqual([basename(own.path)]);
  live.kill("SIGTERM");
  expect(await once(live, "exit")).toEqual([null, "SIGTERM"]);
  await own.remove();
});
