import { mkdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { person } from "../../sim/github/person.ts";
import { withSmallDisk } from "../../sim/kody-process.ts";
import { bash, done, fixBug, fixed, held, project, write } from "../support/project.ts";
import { shortPath } from "../support/short-path.ts";
import { Thread } from "../support/thread.ts";
import { kody, outsideWorld, tempFolder } from "./support.ts";

const DISK_MB = 32;

/** A task that has ended well, and another whose run is under way when the disk fills. */
async function fillInMidRun(env) {
  const cwd = await tempFolder();
  const disk = join(cwd, "disk");
  await mkdir(disk);
  const { github, model, modelEnv } = await outsideWorld();
  const service = kody(["serve"], {
    cwd,
    env: { ...github.env, ...modelEnv, KODY_DATA_DIR: disk, KODY_LEASE_MS: "3000", KODY_SWEEP_MS: "1000", ...env },
    prefix: withSmallDisk(disk, DISK_MB),
  });
  const url = await service.ready();
  github.webhookUrl = `${url}/api/github/webhooks`;
  const repo = await person(github, "ada").createRepo({ name: "shop", files: project });
  async function issue(title, turns) {
    model.script(title, turns);
    return new Thread({ github, model }, repo, (await repo.openIssue({ title })).number, title);
  }
  const earlier = await (await issue("Earlier totals", [fixBug, done])).run();
  const fix = write("src/total.js", fixed);
  const turn = held(fix);
  // As a real model would, it makes its change again if it is told that the call failed.
  const thread = await issue("Later totals", (request) => {
    if (request.turn < 2) return [bash("true"), turn][request.turn];
    return request.results[0]?.output.startsWith("Replaced") ? done : fix;
  });
  await thread.comment("@kody implement");
  await turn.reached;

  const filler = `/proc/${service.child.pid}/root${disk}/filler`;
  await expect(writeFile(filler, Buffer.alloc(DISK_MB * 2 ** 20))).rejects.toThrow("ENOSPC");
  turn.release();

  async function expectRecovered(state) {
    expect(state.core.status, state.text).toBe("succeeded");
    const pulls = await repo.pulls();
    expect(await Promise.all(pulls.map(({ head }) => repo.read("src/total.js", head.ref)))).toEqual([fixed, fixed]);
    const headers = { authorization: `Bearer ${github.env.KODY_ADMIN_TOKEN}` };
    expect(await (await fetch(`${url}/api/runs/${earlier.runId}/patch`, { headers })).text()).toContain("a + b");
  }
  return { service, thread, free: () => rm(filler), expectRecovered };
}

test("a full disk ends the run with its cause, Kody's own Redis goes on, and once there is room a retry finishes it", async () => {
  const { service, thread, free, expectRecovered } = await fillInMidRun({});
  expect(await thread.nextReply()).toMatch(/disk .* is full/);
  await thread.ended();
  expect(service.output()).not.toContain("own Redis ended");
  await free();
  await expectRecovered(await thread.run("@kody retry"));
});

test("when Kody's own Redis could claim no room on the full disk, Kody says so, and comes back with all it had once there is room", async () => {
  const bin = await tempFolder();
  await writeFile(join(bin, "fallocate"), "#!/bin/sh\nexit 1\n", { mode: 0o755 });
  const { service, thread, free, expectRecovered } = await fillInMidRun({ PATH: `${bin}:${shortPath}` });
  await service.prints(/own Redis ended, since the disk of KODY_DATA_DIR is full/);
  await free();
  const state = await thread.ended();
  // Redis can go on writing into its file's last page, and that may be enough for the run to end first.
  await expectRecovered(/disk .* is full/.test(state.text) ? await thread.run("@kody retry") : state);
});
