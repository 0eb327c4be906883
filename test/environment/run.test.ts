import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { packagePath } from "../../src/paths.ts";
import { bash, buggy, done, fixBug, fixed, project, write } from "../support/project.ts";
import { useSharedWorld } from "../support/world.ts";
import { CI } from "./read.ts";

const world = useSharedWorld();

const files = {
  "web/package.json": "{}",
  [CI]: `on: pull_request
env: { SHOP: open }
jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - run: echo "FOLDER=$(basename "$PWD")" >> "$GITHUB_ENV"
        working-directory: src
      - run: node total.test.js && [ "$SHOP $FOLDER $OWN" = "open src 1" ]
        name: Test
        working-directory: test
        env: { OWN: 1 }
      - run: ./notify \${{ secrets.KEY }}
  lint:
    runs-on: ubuntu-latest
    steps:
      - run: absent-lint src
  hooks:
    runs-on: ubuntu-latest
    steps:
      - run: git ls-remote https://hooks.invalid/hooks
`,
  ".github/workflows/web.yml":
    "on: { pull_request: { paths: [web/**] } }\njobs: { web: { runs-on: ubuntu-latest, steps: [run: test -e built] } }",
};

test("the gates are CI's, the agent is told of them, and the pull request names what was not checked", async () => {
  const requests = [];
  const turns = (request) => [bash("echo $SHOP-for-business"), fixBug, done][requests.push(request) - 1];
  const thread = await world.issue({ files, turns });
  expect((await thread.run()).core.status).toBe("succeeded");

  expect(JSON.stringify(requests[0])).toMatch(/workspace holds: package.json, src\/.*test: cd test && node total/);
  expect(JSON.stringify(requests[1])).toContain("open-for-business");
  const { draft, body } = await thread.pull();
  expect(draft).toBe(false);
  expect(body).toMatch(
    /Not checked.*`lint` cannot run.*absent-lint: command not found.*uses a secret \(`\S+ci.yml:13`\)/s,
  );
  expect(body).toMatch(/`check` cannot run.*hooks\.invalid/);
  expect(body).toMatch(/✅ \*\*test\*\* passed/);
  expect(body).not.toMatch(/❌|built/);
});

test("with no gate, a change to code is a draft and no success, and one to prose is ready", async () => {
  const files = { "package.json": null };
  const [code, prose] = await Promise.all([
    world.issue({ files, turns: [fixBug, done] }),
    world.issue({ files, turns: [write("NOTES.md"), done] }),
  ]);
  const [state] = await Promise.all([code.run(), prose.run()]);
  expect(state.core.status).toBe("failed");
  expect(state.text).toContain("Nothing was checked");
  expect(await code.pull()).toMatchObject({
    draft: true,
    body: expect.stringContaining("not ready. Nothing was checked"),
  });
  expect((await prose.pull()).draft).toBe(false);
});

test("`kody check` shows each part's source, and `--run` runs the files as they are now", async () => {
  const cwd = join(world.folder, "checkout");
  const texts = { ...project, [CI]: files[CI].split("  lint:")[0], "src/total.js": fixed };
  for (const [path, text] of Object.entries(texts)) {
    await mkdir(dirname(join(cwd, path)), { recursive: true });
    await writeFile(join(cwd, path), text);
  }
  await execa("git", ["init", "--quiet"], { cwd });
  const check = () => execa(process.execPath, [packagePath("dist/main.js"), "check", "--run"], { cwd, reject: false });
  const green = await check();
  expect(green.stdout).toContain(`Variables\n  SHOP: open  (${CI}:5)`);
  expect(green).toMatchObject({ exitCode: 0, stdout: expect.stringContaining("✓ passed: test") });

  await writeFile(join(cwd, "src/total.js"), buggy);
  expect(await check()).toMatchObject({
    exitCode: 1,
    stdout: expect.stringMatching(/✗ failed: test.*AssertionError/s),
  });
});

test("a second project whose install failed stops nothing, and its gates install it again", async () => {
  const manifest = {
    scripts: { preinstall: "[ $(git branch --show-current) != main ] && touch ready", test: "test -e ready" },
  };
  const files = {
    "web/package.json": JSON.stringify(manifest),
    "web/package-lock.json": '{"lockfileVersion":3,"packages":{}}',
  };
  const thread = await world.issue({ files, turns: [fixBug, write("web/a.js"), done] });
  await thread.run();
  expect((await thread.pull()).body).toMatch(/✅ \*\*test \(web\)\*\* passed/);
});
