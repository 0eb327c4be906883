import { expect, onTestFinished, test } from "vitest";
import { startGitHub } from "../../sim/github/index.ts";
import { person } from "../../sim/github/person.ts";
import { job } from "../environment/read.ts";
import { createShop, useSandboxHost } from "./shop.ts";

useSandboxHost();

test("set-up, the agent and the gates see the tags of their own history", async () => {
  const shop = await createShop(
    { a: "1" },
    { setup: "mkdir node_modules; git describe > node_modules/version", quality: { testUnit: "git describe" } },
  );
  await shop.git("tag", "-a", "v1.2.0", "-m", "Release");
  await shop.git("tag", "light");
  const trustedCommit = await shop.commit({ a: "2" });
  await shop.commit({ a: "3" });
  await shop.git("tag", "-a", "later", "-m", "Not fetched yet");

  const { bash, gates } = (await shop.startRun({ trustedCommit })).open();
  expect(await bash("cat node_modules/version")).toMatch(/^v1\.2\.0-1-g/);
  expect(await bash("git fsck --no-dangling; git tag")).toBe("light\nv1.2.0");
  expect(await gates()).toEqual(["test passed"]);
});

test("a submodule with a relative address is there for the agent and the gates, and is no change; one that is not to be had is named", async () => {
  const github = await startGitHub();
  onTestFinished(() => github.close());
  const ada = person(github, "ada");
  const cases = await ada.createRepo({ name: "cases", files: { "one.txt": "one" } });
  const repo = await ada.createRepo({ name: "shop", files: {} });
  const gitmodules =
    '[submodule "cases"]\n\tpath = test/cases\n\turl = ../cases.git\n[submodule "a"]\n\tpath = absent\n\turl = ../absent.git\n';
  const shop = await createShop({ ".gitmodules": gitmodules }, { quality: { testUnit: "cat test/cases/one.txt" } });
  await shop.git("update-index", "--add", "--cacheinfo", `160000,${await cases.tip()},test/cases`);
  await shop.git("update-index", "--add", "--cacheinfo", `160000,${await cases.tip()},absent`);
  const trustedCommit = await shop.commit({ a: "1" });
  await shop.git("push", repo.cloneUrl, "main");

  const mirror = shop.mirrors.open(1, { url: `${github.url}/ada/shop.git`, token: async () => "ada" });
  const run = await shop.startRun({ trustedCommit, mirror, hosts: [new URL(github.url).host] });
  const { bash, gates, changed } = run.open();
  expect(await bash("echo 2 > a; cat test/cases/one.txt")).toBe("one");
  expect([await changed(), await gates()]).toEqual([["a"], ["test passed"]]);
  expect(run.emptySubmodules).toEqual(["absent"]);
});

test("a gate finds what the warm-up left, unless that was made from a file that has changed", async () => {
  const tox = `#!/bin/bash
    if [ -d .tox/py ]; then echo kept; else mkdir -p .tox/py/bin; cp $0 .tox/py/bin/python; touch .tox/py/.tox-info.json; cp plugin .tox; fi
    mkdir .tox/absent-python && cmp plugin .tox/plugin`;
  const install = { ".github/workflows/copilot-setup-steps.yml": job(["mkdir node_modules"]) };
  const shop = await createShop(
    { ...install, "bin/tox": tox, plugin: "1", shop: "1" },
    { quality: { testUnit: "bin/tox -e py" } },
  );
  await shop.git("add", "--chmod=+x", "bin/tox");
  await shop.git("commit", "-m", "Make it executable");
  const { clones, open } = await shop.startRun({ trustedCommit: await shop.git("rev-parse", "HEAD") });
  const { workspace, bash } = open();
  async function testAfter(command) {
    await bash(command);
    const { passed, output } = (await clones.runGates(await workspace.candidate())).at(-1);
    return [passed, output.trim()];
  }
  expect(await testAfter("echo 2 > shop")).toEqual([true, "kept"]);
  expect(await testAfter("echo 2 > plugin")).toEqual([true, ""]);
});
