import { chmod, readdir, readFile, rm, truncate, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { repositoryFolders } from "../../src/git/folders.ts";
import { withoutSecrets } from "../../src/workspace/policy.ts";
import { author, date } from "../git/origin.ts";
import { createShop, useSandboxHost } from "./shop.ts";

useSandboxHost();

describe("a gate", () => {
  test("sees the candidate as HEAD, a clean status and the base's refs, whatever ran before it", async () => {
    const quality = {
      typecheck: "cp template add.js; git commit -qam regenerated; git checkout -q --detach",
      testUnit: "grep right add.js",
      lint: `git fetch -q origin main && test -z "$(git status --porcelain)" && test -f dist/made &&
        git diff --name-only $(git merge-base origin/main HEAD) HEAD && git rev-parse --abbrev-ref HEAD main origin/HEAD`,
    };
    const shop = await createShop(
      { template: "wrong", "add.js": "wrong", ".gitignore": "dist" },
      { quality, build: "mkdir dist; touch dist/made" },
    );
    const { bash, workspace, clones } = await shop.work();
    expect(await bash("echo right > template; git merge-base origin/main main")).toBe(shop.head);
    expect(await clones.runGates(await workspace.candidate())).toMatchObject([
      { name: "build", passed: true },
      { name: "typecheck", passed: true, rewrote: ["add.js"] },
      { name: "test", passed: false },
      { name: "lint", passed: true, output: "template\n7-work\nmain\norigin/main\n" },
    ]);
  });

  test("shares untracked output with its own job alone", async () => {
    const { workspace, clones } = await (await createShop()).work();
    const gates = [
      { name: "make", command: "touch made", job: "one" },
      { name: "other", command: "test ! -e made", job: "two" },
      { name: "use", command: "test -e made", job: "one" },
    ];
    const results = await clones.runGates(await workspace.candidate(), gates);
    expect(results.map(({ name, passed }) => passed && name)).toEqual(["make", "use", "other"]);
  });

  test("finds a program that the install put into the home folder", async () => {
    const setup = "mkdir -p ~/.local/bin; cp /bin/true ~/.local/bin/checker";
    const { gates } = await (await createShop({ a: "" }, { setup, quality: { testUnit: "checker" } })).work();
    expect(await gates()).toEqual(["test passed"]);
  });

  test("needs no new install for the lockfile that Cargo writes while it reads the sources", async () => {
    const scripts = { postinstall: "cat src/*.rs; touch Cargo.lock" };
    const files = { "package.json": JSON.stringify({ scripts }), ".npmrc": "package-lock=false", "src/lib.rs": "" };
    const { bash, gates } = await (await createShop(files, { quality: { testUnit: "test -e Cargo.lock" } })).work();
    await bash("echo // > src/lib.rs");
    expect(await gates()).toEqual(["test passed"]);
  });

  test("gets what the install derives from the sources anew, and only when they change", async () => {
    const scripts = {
      postinstall: "mkdir -p node_modules/client && cat schemas/*.json > node_modules/client/index.js",
      test: "! grep broken node_modules/client/index.js",
    };
    const shop = await createShop({ "package.json": JSON.stringify({ scripts }), "schemas/a.json": "1", "a.js": "" });
    const { bash, gates } = await shop.work();
    await bash("echo 1 > a.js; touch b.js");
    expect(await gates()).toEqual(["test passed"]);
    await bash("echo broken > schemas/a.json");
    expect(await gates()).toEqual(["setup passed", "test failed"]);
    await bash("git checkout schemas; echo broken > schemas/b.json");
    expect(await gates()).toEqual(["setup passed", "test failed"]);

    const later = await shop.startRun({ trustedCommit: await shop.commit({ "schemas/a.json": "2" }) });
    expect(await later.open().bash("cat node_modules/client/index.js")).toBe("2");
  });
});

describe("a commit", () => {
  test("follows the index, the ignores and the attributes", async () => {
    const attributes = "*.png filter=lfs -text\nsecrets/* filter=git-crypt\n";
    const shop = await createShop({ "local.json": "{}", "old.png": "pointer", ".gitattributes": attributes });
    const { bash, workspace, store } = await shop.work();
    await (await workspace.sandbox()).write({ path: "local.json", content: "mine" });
    await bash("git init -q web; echo 1 > web/a; git -C web add a; git -C web commit -qm a; git add web 2>/dev/null");
    expect((await workspace.checkpoint()).excluded).toEqual([{ path: "web", cause: "nested" }]);
    await bash(`rm -rf web/.git; echo local.json > .gitignore; git rm -qf --cached local.json; mv old.png moved.png
      mkdir secrets; echo new > new.png; echo hunter2 | tee secrets/key .env`);

    const checkpoint = await workspace.checkpoint();
    const { changes, heldBack, heldBackPatch } = await workspace.candidate();
    expect(changes.map(({ path, status }) => `${status} ${path}`)).toEqual([
      ...["added .gitignore", "deleted local.json", "renamed moved.png", "added new.png", "added web/a"],
    ]);
    expect(heldBack.map(({ path }) => path)).toEqual([".env", "secrets/key"]);
    const shown = await store.diff(shop.head, await withoutSecrets(store, { ...checkpoint, allowPaths: [] }));
    expect(shown).toContain("web/a");
    expect(shown + heldBackPatch).not.toContain("hunter2");
  });

  test("leaves out what is too large and keeps the rest, also on another worker", async () => {
    const shop = await createShop();
    const { bash, workspace } = await shop.work();
    await bash("truncate -s 60M dump.sql; echo 1 > one; git add -A");
    const first = await workspace.checkpoint();
    expect(first.excluded).toEqual([{ path: "dump.sql", cause: "large" }]);
    await bash("head -c 30M /dev/urandom > part1; head -c 21M /dev/urandom > part2; echo 2 > two");
    const other = await shop.restore([first, await workspace.checkpoint()]);
    const { changes, heldBack } = await other.workspace.candidate();
    expect(changes.map(({ path }) => path)).toEqual(["one", "part2", "two"]);
    expect(heldBack.map(({ path }) => path).sort()).toEqual(["dump.sql", "part1"]);
  });

  test("leaves out files that git rejects, and goes on beside one that is there", async () => {
    const bad = (name) => `[submodule "${name}"]\n\tpath = x\n\turl = --upload-pack=x\n`;
    const { bash, workspace } = await (await createShop({ "old/.gitmodules": bad("old") })).work();
    await bash(`mkdir new; printf '${bad("new")}' > new/.gitmodules; touch old/a new/a 'git~1'
      echo '[' > .gitmodules; printf %3000s x > new/.gitattributes`);
    const { changes, heldBack } = await workspace.candidate();
    expect(changes.map(({ path }) => path)).toEqual([".gitmodules", "new/a", "old/a"]);
    expect(heldBack.map(({ path }) => path)).toEqual(["new/.gitattributes", "new/.gitmodules", "git~1"]);
  });

  test("still names what it held back after a person's push is merged in", async () => {
    const shop = await createShop();
    const { bash, workspace, store } = await shop.work();
    await bash("mkdir -p .github/workflows; echo on: push > .github/workflows/ci.yml; touch ours");
    const commit = await store.commit({ ...(await workspace.candidate()), message: "Ours", author, date });
    const tip = await shop.commit({ theirs: "" });
    await shop.mirror.ensure(tip);
    await workspace.moveTo(commit);
    await workspace.merge(tip);
    expect(await workspace.candidate()).toMatchObject({
      parents: [commit, tip],
      changes: [{ path: "theirs" }],
      heldBackPatch: expect.stringContaining("+on: push"),
    });
  });
});

test("a merge on the host follows the attributes", async () => {
  const shop = await createShop({ "docs/.gitattributes": "NEWS merge=union\n", "docs/NEWS": "old\n" });
  const ours = await shop.commit({ "docs/NEWS": "ours\nold\n" });
  await shop.git("switch", "-qc", "base", shop.head);
  const theirs = await shop.commit({ "docs/NEWS": "theirs\nold\n" });
  await shop.mirror.fetch(["refs/heads/main", "refs/heads/base"]);
  const { store } = await shop.startRun();
  const { tree, isClean } = await store.mergeTree(ours, theirs);
  expect([isClean, await store.readFile(tree, "docs/NEWS")]).toEqual([true, "ours\ntheirs\nold\n"]);
});

test("caches that are damaged or gone are made again", async () => {
  const shop = await createShop({ a: "source" }, { setup: "mkdir node_modules; echo dep > node_modules/dep" });
  const { root, installs, mirror } = repositoryFolders(shop.dataDir, 1);
  const packs = join(mirror, "objects/pack");
  const inEach = async (folder, act) => Promise.all((await readdir(folder)).map((name) => act(join(folder, name))));
  const damages = [
    async () => {},
    () => inEach(installs, (cache) => rm(join(cache, "layers/files/node_modules/dep"))),
    () => inEach(installs, (cache) => writeFile(join(cache, "manifest.json"), "")),
    () => inEach(packs, (file) => file.endsWith(".pack") && truncate(file, 100)),
    () => inEach(packs, (file) => rm(file)),
    () => rm(join(mirror, "HEAD")),
    () => rm(root, { recursive: true }),
  ];
  for (const damage of damages) {
    await damage();
    const { bash, clones } = await shop.work();
    expect(await bash("cat node_modules/dep; git show HEAD:a"), `${damage}`).toBe("dep\nsource");
    await clones.close();
  }
});

test("a mirror that is spoiled within a pack is made again for the next try", async () => {
  const shop = await createShop({ a: crypto.getRandomValues(Buffer.alloc(20_000)) });
  await shop.mirror.ensure(shop.head);
  const packs = join(shop.mirror.objectsPath, "pack");
  const pack = (await readdir(packs)).find((name) => name.endsWith(".pack"));
  await chmod(join(packs, pack), 0o644);
  const bytes = await readFile(join(packs, pack));
  await writeFile(join(packs, pack), bytes.fill(0, 10_000, 10_100));
  await expect((await shop.work()).workspace.sandbox()).rejects.toMatchObject({ retryable: true });
  expect(await (await shop.work()).bash("wc -c < a")).toBe("20000");
});
