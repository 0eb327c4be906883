import { describe, expect, test } from "vitest";
import { author, date } from "../git/origin.ts";
import { createShop, useSandboxHost } from "./shop.ts";

useSandboxHost();

describe("the checkout", () => {
  test("is a clean, ordinary one on its branch, with history", async () => {
    const { bash, workspace } = await (await createShop({ "a.txt": "a\n" })).work();
    expect(await bash("git status -sb; git log --format=%an")).toBe("## 7-work\nAda");
    expect(await workspace.checkpoint()).toBeUndefined();
  });

  test.each([
    ["commits of its own", "git commit -qam mine; git switch -qc other"],
    ["a spoiled index", "echo junk > .git/index"],
    ["staged objects that are gone", "git add -A; rm -rf .git/objects/??"],
    ["a planted filter", "git config filter.x.clean 'echo swapped'; echo '* filter=x' > .git/info/attributes"],
    ["no .git", "rm -rf .git"],
    ["a wrecked git folder of Kody's", "rm -rf /kody/git/*"],
    ["a lock in that folder", "touch /kody/git/index.lock"],
  ])("yields its files despite %s", async (_, damage) => {
    const shop = await createShop({ "a.txt": "a\n" });
    const { bash, workspace, store } = await shop.work();
    await bash(`echo changed > a.txt; echo new > b.txt; ${damage}`);
    const { tree, parents, changes } = await workspace.candidate();
    expect(parents).toEqual([shop.head]);
    expect(changes.map(({ path }) => path)).toEqual(["a.txt", "b.txt"]);
    expect(await store.readFile(tree, "a.txt")).toBe("changed\n");
  });

  test("leaves LFS pointers, submodules and odd line endings as they are", async () => {
    const shop = await createShop(
      { "a.bin": "version https://git-lfs.github.com/spec/v1\n", "run me.bat": "a\r\n", "README.md": "" },
      { setup: "" },
    );
    await shop.commit({ ".gitattributes": "*.bin filter=lfs -text\n*.bat text eol=crlf\n" });
    await shop.git("update-index", "--add", "--cacheinfo", `160000,${"1".repeat(40)},vendor/lib`);
    const trustedCommit = await shop.commit({ "other.txt": "" });
    const { bash, changed } = (await shop.startRun({ trustedCommit })).open();
    await bash("touch a.bin *.bat; echo more >> README.md");
    expect(await changed()).toEqual(["README.md"]);
  });

  test("follows a file that becomes a folder, the reverse, and an edit of the same size at once", async () => {
    const { bash, changed } = await (await createShop({ a: "a", "b/c": "c", "[d]": "1" })).work();
    await bash("printf 2 > '[d]'; rm -r a b; mkdir a; echo x > a/x; echo y > b");
    expect(await changed()).toEqual(["[d]", "a", "a/x", "b", "b/c"]);
  });
});

describe("checkpoints", () => {
  test("rebuild the work elsewhere, also when a candidate was taken between them", async () => {
    const shop = await createShop({ "a.txt": "a\n", "b.txt": "b\n" });
    const { bash, workspace } = await shop.work();
    await bash("echo 1 > one; rm b.txt");
    const first = await workspace.checkpoint();
    await bash("echo 2 > two");
    await workspace.candidate();
    await bash("echo 3 >> a.txt; chmod +x one; ln -s one link");
    const second = await workspace.checkpoint();
    expect(await workspace.checkpoint()).toBeUndefined();

    const other = await shop.restore([first, second]);
    expect(await other.bash("git status -s; test -x one; cat link two")).toBe(
      " M a.txt\n D b.txt\n?? link\n?? one\n?? two\n1\n2",
    );
    expect((await other.workspace.candidate()).tree).toBe(second.tree);
  });

  test("carry a commit that the host made and has not pushed", async () => {
    const shop = await createShop();
    const { bash, workspace, store } = await shop.work();
    const tree = await store.writeFiles(shop.head, { "test.txt": "fails\n" });
    const commit = await store.commit({ tree, parents: [shop.head], message: "Add a test", author, date });
    await bash("echo dropped > scratch");
    await workspace.moveTo(commit);
    await bash("echo fixed > fix.txt");
    const other = await shop.restore([await workspace.checkpoint()]);
    expect(await other.bash("git log -1 --format=%s; ls")).toBe("Add a test\nREADME.md\nfix.txt\ntest.txt");
  });
});

describe("the path policy", () => {
  const files = {
    ".gitignore": "*.log\ndist/\n",
    "web/.gitignore": "/local\n!keep.log\n",
    "dist/a.js": "",
    ".github/workflows/old.yml": "on: push\n",
  };

  test("holds back what it should, with the patch, and keeps the rest", async () => {
    const { bash, workspace } = await (await createShop(files)).work();
    await (await workspace.sandbox()).write({ path: "web/local", content: "meant" });
    await bash(`mkdir -p src .kody/profiles node_modules/x; git mv .github/workflows/old.yml src/old.yml
      echo 'on: pull_request' > .github/workflows/ci.yml; echo {} > kody.config.json; echo x > .kody/profiles/p.json
      echo A=1 > src/.env.local; echo A= > .env.example; echo 1 > dist/a.js; echo 2 > web/keep.log
      echo 3 > noise.log; echo 4 > node_modules/x/i.js; echo 5 > forced.log; git add -f forced.log
      git init -q empty; git init -q inner; git -C inner commit -q --allow-empty -m x`);
    const { changes, heldBack, heldBackPatch } = await workspace.candidate();
    expect(changes.map(({ path }) => path)).toEqual([".env.example", "dist/a.js", "src/old.yml", "web/keep.log"]);
    expect(heldBack.map(({ path }) => path).sort()).toEqual([
      ...[".github/workflows/ci.yml", ".github/workflows/old.yml", ".kody/profiles/p.json", "empty", "forced.log"],
      ...["inner", "kody.config.json", "src/.env.local", "web/local"],
    ]);
    expect(heldBackPatch).toContain("+on: pull_request");
    expect(heldBackPatch).not.toMatch(/A=1|meant|forced/);
  });

  test("holds back a workflow whose name is not UTF-8, and a link in place of the folder", async () => {
    const { bash, changed } = await (await createShop(files)).work();
    await bash(String.raw`echo x > .github/workflows/$'\xff'.yml`);
    expect(await changed()).toEqual([]);
    await bash("rm -r .github; ln -s dist .github");
    expect(await changed()).toEqual([]);
  });

  test("is lifted by allowPaths", async () => {
    const { bash, changed } = await (await createShop(files, { allowPaths: [".github/workflows/**"] })).work();
    await bash("echo x > .github/workflows/ci.yml; echo {} > kody.config.json");
    expect(await changed()).toEqual([".github/workflows/ci.yml"]);
  });
});

describe("merges", () => {
  const lines = (first, last) => `${first}\n2\n3\n4\n5\n6\n${last}\n`;

  async function diverge(ourFiles, theirFiles) {
    const shop = await createShop({
      "a.txt": lines(1, 7),
      gone: "x\n",
      ".github/workflows/ci.yml": lines(1, 7),
      ".gitignore": "dist/\n",
    });
    const ours = await shop.commit(ourFiles);
    await shop.git("switch", "-qc", "base", shop.head);
    const theirs = await shop.commit(theirFiles);
    await shop.mirror.fetch(["refs/heads/main", "refs/heads/base"]);
    return { shop, ours, theirs, ...(await shop.startRun()).open({ parents: [ours] }) };
  }

  test("keep the base's workflows and its tracked build folder", async () => {
    const { workspace, ours, theirs, shop } = await diverge(
      { ".github/workflows/ci.yml": lines("ours", 7) },
      { ".github/workflows/ci.yml": lines(1, "theirs"), ".github/workflows/new.yml": "x", "dist/a.js": "a" },
    );
    expect(await workspace.merge(shop.head)).toEqual({ conflicted: [] });
    expect(await workspace.merge(theirs)).toEqual({ conflicted: [] });
    const candidate = await workspace.candidate();
    expect(candidate).toMatchObject({ parents: [ours, theirs], heldBack: [], conflicted: [] });
    expect(candidate.changes).toHaveLength(3);
  });

  test("stay conflicted until they are settled, through staging and a restore", async () => {
    const { workspace, bash, ours, theirs, shop } = await diverge(
      { "a.txt": lines("ours", 7), gone: "changed\n" },
      { "a.txt": lines("theirs", 7), gone: null },
    );
    expect(await workspace.merge(theirs)).toEqual({ conflicted: ["a.txt", "gone"] });
    expect(await bash("git status -s")).toBe("UU a.txt\nUD gone");
    await bash("git add a.txt");
    const other = await shop.restore([await workspace.checkpoint()], [ours, theirs]);
    await other.bash("git rev-parse MERGE_HEAD");
    expect(await other.workspace.candidate()).toMatchObject({ parents: [ours, theirs], conflicted: ["a.txt", "gone"] });
    await other.bash("echo both > a.txt; git add gone");
    expect((await other.workspace.candidate()).conflicted).toEqual([]);
  });

  test("prefer a side in conflicting hunks only", async () => {
    const { workspace, bash, theirs } = await diverge(
      { "a.txt": lines("ours", 7) },
      { "a.txt": lines("theirs", "end") },
    );
    expect(await workspace.merge(theirs, "ours")).toEqual({ conflicted: [] });
    expect(`${await bash("cat a.txt")}\n`).toBe(lines("ours", "end"));
  });

  test("that the agent aborted do not pass for settled", async () => {
    const { workspace, bash, theirs } = await diverge(
      { "a.txt": lines("ours", 7) },
      { "a.txt": lines("theirs", 7), new: "x" },
    );
    await workspace.merge(theirs);
    await bash("git merge --abort");
    expect((await workspace.candidate()).conflicted).toEqual(["new"]);
  });
});
