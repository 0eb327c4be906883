import { readdir, utimes } from "node:fs/promises";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { repositoryFolders } from "../../src/git/folders.ts";
import { describeGates } from "../../src/thread/wording/pull-request.ts";
import { createWorkspaces } from "../../src/workspace/index.ts";
import { createShop, log, sandboxHost, useSandboxHost } from "./shop.ts";

useSandboxHost();

/** Stands in for an install: each time that it runs, it leaves another stamp. */
const install = `mkdir -p node_modules/dep src/a/node_modules ~/.cache; cp yarn.lock node_modules/dep/version
  cat /proc/sys/kernel/random/uuid | tee ~/.cache/stamp ~/private src/a/node_modules/stamp > node_modules/stamp`;
const files = { "yarn.lock": "1\n", "src/a/index.js": "good\n" };

describe("gates", () => {
  test("all run, on exactly the tree, without what was ignored or held back", async () => {
    const quality = { typecheck: "test -f local.log", testUnit: 'test "$CI$(cat a)" = 1new', lint: "test -f .env" };
    const { bash, gates, clones } = await (await createShop({ a: "old", ".gitignore": "*.log" }, { quality })).work();
    clones.prepareGates();
    await bash("echo new > a; touch local.log .env");
    expect(await gates()).toEqual(["typecheck failed", "test passed", "lint failed"]);
  });

  test("see nothing that an earlier round left", async () => {
    const { gates, clones } = await (
      await createShop(files, { quality: { testUnit: "mkdir made ~/made /tmp/made" } })
    ).work();
    clones.prepareGates();
    expect([await gates(), await gates()]).toEqual([["test passed"], ["test passed"]]);
  });

  test("run the tree's npm script, with its hooks", async () => {
    const manifest = (scripts) => JSON.stringify({ scripts: { test: "node --test", ...scripts } });
    const shop = await createShop({
      "package.json": manifest(),
      "a.test.js": "process.exit(process.env.npm_lifecycle_event === 'test' ? 0 : 1)",
    });
    const { bash, gates } = await shop.work();
    expect(await gates()).toEqual(["test passed"]);
    await bash(`echo '${manifest({ pretest: "exit 1" })}' > package.json`);
    expect(await gates()).toEqual(["test failed"]);
  });

  test("stop with the run, whose work can still be saved", async () => {
    const { bash, gates, stop, workspace, activities } = await (
      await createShop(files, { quality: { testUnit: "sleep 600" } })
    ).work();
    await bash("echo x > x");
    const running = expect(gates()).rejects.toThrow("cancelled");
    await expect.poll(() => activities).toContain("Running the test gate");
    stop.abort(new Error("cancelled"));
    await running;
    expect(await workspace.checkpoint()).toBeDefined();
  });

  const compile = "mkdir -p dist; cp src/a/* dist";
  test.each([
    ["set-up alone", { setup: compile }],
    ["a build", { setup: compile, build: compile }],
    ["set-up, beside a build of something else", { setup: compile, build: "true" }],
  ])("cannot pass on stale output of %s", async (_, settings) => {
    const shop = await createShop(
      { ...files, "src/a/other.js": "", ".gitignore": "dist" },
      { ...settings, quality: { testUnit: "grep good dist/index.js" } },
    );
    const { bash, gates } = await shop.work();
    for (const [change, result] of [
      ["echo still good > src/a/index.js", "test passed"],
      ["echo broken > src/a/index.js", "test failed"],
      ["rm src/a/index.js", "test failed"],
    ]) {
      await bash(`test -f dist/index.js; ${change}`);
      expect((await gates()).at(-1)).toBe(result);
    }
  });

  test("repeat set-up only for a change to what it read, also where it keeps that in the home folder", async () => {
    const setup = "mkdir -p ~/.local/lib; cp -r src/a ~/.local/lib";
    const shop = await createShop(files, { setup, quality: { testUnit: "! grep -r broken ~/.local/lib" } });
    const { bash, gates } = await shop.work();
    await bash("echo broken > elsewhere.js");
    expect(await gates()).toEqual(["test passed"]);
    await bash("echo broken > src/a/new.txt");
    expect(await gates()).toEqual(["setup passed", "test failed"]);
  });

  test("see sources that set-up installed anew, and say which tracked files the build rewrote", async () => {
    const shop = await createShop(files, {
      setup: "mkdir -p .venv; cp src/a/* .venv",
      build: "echo 2 > yarn.lock",
      quality: { testUnit: "grep good .venv/index.js" },
    });
    const { bash, workspace, clones } = await shop.work();
    await bash("echo broken > src/a/index.js");
    const gates = await clones.runGates({ tree: (await workspace.candidate()).tree, parents: [shop.head] });
    expect(describeGates({ gates, redOnBase: [] })).toMatch(
      /❌ \*\*test.*\n.*build.*rewrote tracked files.*`yarn.lock`$/,
    );
  });
});

describe("install caches", () => {
  test("cannot lend the gates an old copy of a package that lies in the repository", async () => {
    const shop = await createShop(
      { "yarn.lock": '"a@file:./src/a":', "src/a/package.json": "{}", "src/a/index.js": "good" },
      {
        setup: "mkdir -p node_modules; cp -r src/a node_modules",
        build: "true",
        quality: { testUnit: "grep good node_modules/a/index.js" },
      },
    );
    const { bash, gates } = await shop.work();
    await bash("echo broken > src/a/index.js");
    expect(await gates()).toEqual(["setup passed", "build passed", "test failed"]);
  });

  test("are built once for runs that ask together, in two workers, and again for a new key", async () => {
    const shop = await createShop(files, { setup: install });
    const second = createWorkspaces({ dataDir: shop.dataDir, sandboxHost, log });
    onTestFinished(() => second.close());
    const stamp = async (options) => (await shop.startRun(options)).open().bash("cat node_modules/stamp");
    const stamps = await Promise.all([{}, {}, { from: second }, { from: second }].map(stamp));
    expect(new Set(stamps).size).toBe(1);
    expect(await stamp({ trustedCommit: await shop.commit({ "src/b.js": "" }) })).toBe(stamps[0]);
    expect(await stamp({ trustedCommit: await shop.commit({ "yarn.lock": "2\n" }) })).not.toBe(stamps[0]);
  });

  test("keep caches and no other home files, and nothing that a run writes", async () => {
    const shop = await createShop(files, { setup: install, quality: { testUnit: "test -f src/a/node_modules/stamp" } });
    const stamps = "node_modules/stamp src/a/node_modules/stamp ~/.cache/stamp";
    const first = await shop.work();
    const before = await first.bash(`test ! -e ~/private; cat ${stamps}`);
    await first.bash(`echo spoiled | tee ${stamps} README.md`);
    expect(await first.changed()).toEqual(["README.md"]);
    expect(await first.gates()).toEqual(["test passed"]);
    expect(await (await shop.work()).bash(`git status -s; cat ${stamps}`)).toBe(before);
  });

  test("start with the last one's downloads, and with nothing that it or a run made", async () => {
    const setup = `mkdir -p ~/.npm/_cacache ~/.local/bin ~/.m2/repository/{own,theirs}/$(cat yarn.lock); cd ~
      touch {.npm/_cacache,.local/bin}/$(cat /workspace/yarn.lock); [ -d .m2/repository/own/2 ] || touch .m2/repository/own/maven-metadata-local.xml`;
    const shop = await createShop(files, { setup });
    await (await shop.work()).bash("touch ~/.npm/_cacache/run");
    const later = await shop.startRun({ trustedCommit: await shop.commit({ "yarn.lock": "2\n" }) });
    const found = await later.open().bash("cd; echo .npm/_cacache/* .local/bin/* .m2/repository/*/*");
    expect(found.replaceAll(".m2/repository/", "")).toBe(
      ".npm/_cacache/1 .npm/_cacache/2 .local/bin/2 own/2 theirs/1 theirs/2",
    );
  });

  test("let a folder be renamed and a dependency be upgraded", async () => {
    const shop = await createShop(files, { setup: install, quality: { testUnit: "grep 2 node_modules/dep/version" } });
    const { bash, gates, changed } = await shop.work();
    await bash("git mv src/a src/b; echo 2 > yarn.lock");
    expect(await changed()).toEqual(["src/b/index.js", "yarn.lock"]);
    expect(await gates()).toEqual(["setup passed", "test passed"]);
  });

  test("keep set-up's output out of the commit, also on a branch with another key", async () => {
    const shop = await createShop(files, {
      setup: "mkdir env; cp yarn.lock env/x; touch env/$(cat yarn.lock)-only made-$(cat yarn.lock)",
    });
    const branch = await shop.commit({ "yarn.lock": "2\n" });
    await shop.mirror.ensure(branch);
    const { bash, changed } = (await shop.startRun()).open({ parents: [branch] });
    expect(await bash("ls env; git add -f .")).toBe("2-only\nx");
    expect(await changed()).toEqual([]);
  });

  test.each([
    ["that set-up fetched", { setup: "cd lib/sub; git init -q; touch file; git add file; git commit -qm x" }, "file"],
    ["that cannot be fetched", {}, ""],
  ])("keep a submodule %s out of the changes", async (_, settings, listing) => {
    const shop = await createShop(
      { ".gitmodules": '[submodule "sub"]\n\tpath = lib/sub\n\turl = /absent\n' },
      settings,
    );
    await shop.git("update-index", "--add", "--cacheinfo", `160000,${"1".repeat(40)},lib/sub`);
    const trustedCommit = await shop.commit({ "lib/a.js": "" });
    const { bash, changed } = (await shop.startRun({ trustedCommit })).open();
    expect(await bash("ls lib/sub; git status -s; echo x > lib/a.js")).toBe(listing);
    expect(await changed()).toEqual(["lib/a.js"]);
  });

  test("give secrets to set-up and trusted clones alone", async () => {
    const settings = { setup: 'test -n "$TOKEN"', quality: { testUnit: 'test -z "$TOKEN"' } };
    const shop = await createShop(files, settings, { TOKEN: "s3cret-value" });
    const { bash, gates, clones } = await shop.work();
    expect(await bash("echo [$TOKEN]")).toBe("[]");
    expect(await gates()).toEqual(["test passed"]);
    const seen = (trusted) =>
      clones.withClone(
        { commit: shop.head, trusted },
        async (sandbox) => (await sandbox.exec("printf %s $TOKEN ''", { timeoutMs: 60_000 })).output,
      );
    expect([await seen(true), await seen(false)]).toEqual(["s3cret-value", ""]);
  });

  test.each([
    ["echo $TOKEN > .npmrc", /left the secret TOKEN in \.npmrc/],
    ["mkdir ~/.cache; ln -s $TOKEN ~/.cache/link", /left the secret TOKEN/],
    ["echo no access with $TOKEN; false", /failed on the default branch:\nno access with \*\*\*/],
  ])("are refused after `%s`", async (setup, message) => {
    const shop = await createShop(files, { setup }, { TOKEN: "s3cret-value" });
    const error = await (await shop.work()).workspace.sandbox().catch((thrown) => thrown);
    expect(error).toMatchObject({
      code: "setup",
      message: expect.stringMatching(message),
      hint: expect.stringContaining("`setup`"),
    });
    expect(error.message).not.toContain("s3cret");
    expect(await readdir(repositoryFolders(shop.dataDir, 1).installs)).toEqual([]);
  });
});

test("clean-up takes what dead runs left and what exceeds the quota, and spares live runs", async () => {
  const shop = await createShop(files, { setup: install });
  const { root, runs, stores, installs, mirror } = repositoryFolders(shop.dataDir, 1);
  const [live, dead] = [await shop.work(), await shop.work()];
  await Promise.all([live.bash("true"), dead.bash("true")]);
  await shop.workspaces.sweep(async (runId) => runId === live.runId);
  expect([await readdir(runs), await readdir(stores)]).toEqual(Array(2).fill([expect.stringContaining(live.runId)]));

  for (const path of [mirror, join(installs, (await readdir(installs))[0])]) await utimes(path, 1, 1);
  await shop.workspaces.enforceQuota(0);
  await live.bash("git log; cat node_modules/stamp");

  await live.clones.close();
  await live.store.close();
  await shop.workspaces.enforceQuota(100);
  expect(await readdir(installs)).toHaveLength(1);
  await shop.workspaces.enforceQuota(0);
  expect([await readdir(installs), await readdir(runs), await readdir(join(shop.dataDir, "trash"))]).toEqual([
    [],
    [],
    [],
  ]);
  expect(await readdir(root)).not.toContain("mirror");
  await (await shop.work()).bash("git log; cat node_modules/stamp");
});
