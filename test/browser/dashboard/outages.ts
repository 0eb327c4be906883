import { expect, onTestFinished, test } from "vitest";
import { startKody } from "../../../sim/kody-process.ts";
import { outageKind } from "../../../src/services/hold-ups.ts";
import { kody } from "../../cli/support.ts";
import { gate } from "../../server/support.ts";
import { done, fixBug, held } from "../../support/project.ts";
import { asOperator, backstage, follow, hasStatus, sees, world } from "./setup.ts";

const alerts = (page, text) => page.getByRole("alert").filter({ hasText: text }).waitFor();
const claimsAllIsWell = (page) => page.getByText("All quiet").count();

test("a GitHub that answers 502 is said, with the command that waits for it", async () => {
  const thread = await world.issue({ files: gate, title: "During the outage" });
  const page = await asOperator("/");
  const delivery = held(undefined);
  world.github.faults.delivery({ effect: "delay", event: "issue_comment.created", until: delivery() });
  await thread.comment("@kody gate");
  const outage = world.github.faults.request({ effect: "error-before", status: 502, times: Number.POSITIVE_INFINITY });
  delivery.release();

  await alerts(page, /GitHub is failing.*502.*Waiting: 1 command\./);
  await page.getByRole("link", { name: /During the outage.*Held up.*502/ }).waitFor();
  await page.getByRole("link", { name: /^Queued 1 / }).waitFor();
  expect(await claimsAllIsWell(page)).toBe(0);
  outage.remove();
  await page.getByRole("alert").waitFor({ state: "detached" });
  await thread.shows("Waiting for");
  await thread.run("@kody cancel");
});

test("a Redis that hangs is said, by the pages and by doctor, and nothing is shown that may no longer be true", async () => {
  const page = await asOperator("/");
  await page.getByRole("img", { name: "Alive" }).waitFor();
  const pid = Number((await backstage.history.store.redis.info("server")).match(/process_id:(\d+)/)[1]);
  process.kill(pid, "SIGSTOP");
  onTestFinished(() => void process.kill(pid, "SIGCONT"));
  const asked = kody(["doctor"], { cwd: world.folder, env: world.env }).ended;
  await alerts(page, "Redis does not answer. All commands and runs wait");
  await page.getByRole("img", { name: "Alive" }).waitFor({ state: "detached" });
  expect(await claimsAllIsWell(page)).toBe(0);
  const doctor = await asked;
  expect([doctor.exitCode, doctor.all]).toEqual([1, expect.stringMatching(/✗ Redis +REDIS_URL does not answer/)]);
  process.kill(pid, "SIGCONT");
  await page.getByRole("img", { name: "Alive" }).waitFor();
});

test("a dead worker's run is not called running, and with no worker each command that waits is listed", async () => {
  const working = held(fixBug);
  const thread = await world.issue({ title: "Cut off", turns: [working, done] });
  await thread.comment("@kody implement");
  await working.reached;
  await world.kody.stop("SIGKILL");
  world.kody = await startKody({ env: world.env, cwd: world.folder, role: "web" });
  world.github.webhookUrl = world.kody.webhookUrl;
  await (await world.issue({ files: gate, title: "Nobody is there" })).comment("@kody gate");

  await backstage.history.store.records(outageKind).set("github", "What the dead worker last saw");

  const page = await asOperator("/");
  await alerts(page, "No worker is running. Waiting: 1 command and 1 run.");
  expect(await page.getByText("GitHub is failing").count()).toBe(0);
  for (const name of [/^Running 0 /, /^Queued 2 /, /Nobody is there.*not yet taken in/])
    await page.getByRole("link", { name }).waitFor();
  await follow(page, "Health");
  await sees(page, "No worker answers");
  await follow(page, "Overview");
  await follow(page, "Cut off");
  await hasStatus(page, "Interrupted");

  const worker = await startKody({ env: world.env, cwd: world.folder, role: "worker" });
  onTestFinished(() => worker.stop());
  working.release();
  await hasStatus(page, "Succeeded");
  await follow(page, "Overview");
  await sees(page, "stopped answering");
  await expect.poll(() => page.getByRole("img", { name: "Alive" }).count()).toBe(1);
});
