import { expect, test } from "vitest";
import { call, submit } from "../../sim/model/index.ts";
import { useEngine } from "../support/engine.ts";
import { bash, done, fixBug, write } from "../support/project.ts";

const engine = useEngine();

const suite = (...tests) =>
  `import assert from "node:assert";\nimport { test } from "node:test";\nimport { total } from "../src/total.js";\n${tests.join("\n")}\n`;
const zero = 'test("keeps zero", () => assert.equal(total(2, 0), 2));';
const adds = 'test("adds", () => assert.equal(total(2, 3), 5));';
const lastHeard = (request) => JSON.stringify(request.messages.at(-1));

test("the agent hears once of a test that proves nothing and of scratch, and the pull request says what is left", async () => {
  const thread = await engine.issue({
    files: { "test/total.test.js": suite('test("old", () => {});') },
    config: { quality: { testUnit: "node --test" } },
    turns: [
      fixBug,
      write("test/total.test.js", suite('test("old", () => {});', zero, adds)),
      bash("echo >repro.js; echo >debug.log"),
      done,
      bash("rm repro.js"),
      done,
    ],
  });
  expect((await thread.run()).core.status).toBe("succeeded");

  expect(thread.modelRequests).toHaveLength(6);
  const remark = lastHeard(thread.modelRequests[4]);
  expect(remark).toMatch(/keeps zero.*passes without.*debug\.log.*repro\.js/);
  expect(remark).not.toContain("adds");
  const { body, draft } = await thread.pull();
  expect(draft).toBe(false);
  expect(body.match(/^.*(without|scratch).*/gm)).toEqual([
    "- ⚠️ `keeps zero` in `test/total.test.js` passes without the change",
    "- ✅ `adds` in `test/total.test.js` fails without the change",
    "⚠️ Adds what looks like scratch or build output: `debug.log`",
  ]);
});

test("changed files are formatted with no turn, but for one that was not before, and a remark cannot lose the work", async () => {
  const prettier = { content: "#!/bin/sh\nsed 's/  */ /g'\n", mode: "100755" };
  const thread = await engine.issue({
    files: { "tools/prettier": prettier, "src/old.js": "let  old;\n", "src/other.js": "let  other;\n" },
    config: { agent: { maxTurns: 3 }, quality: { format: "tools/prettier --check . </dev/null" } },
    turns: [
      call("edit", { path: "src/total.js", old_string: "a - b", new_string: "a  +  b" }),
      bash("echo 'let  more;' | tee -a src/old.js \"src/it's new.js\" tmp.js"),
      done,
    ],
  });
  expect((await thread.run()).core.status).toBe("succeeded");

  const { head } = await thread.pull();
  const files = ["total", "it's new", "old", "other"].map((name) => thread.repo.read(`src/${name}.js`, head.ref));
  expect(await Promise.all(files)).toEqual([
    "export const total = (a, b) => a + b;\n",
    "let more;\n",
    "let  old;\nlet  more;\n",
    "let  other;\n",
  ]);
});

test("an open pull request that closes the issue is named before any spend, and only once", async () => {
  const thread = await engine.issue({ turns: [submit({ summary: "Nothing to do." })] });
  for (const head of ["given-up", "theirs"]) {
    await thread.repo.push(head, { "a.txt": head });
    await thread.repo.openPull({ head, body: "Fixes #1" });
  }
  await thread.repo.close(2);

  await thread.comment("@kody implement");
  const reply = await thread.nextReply();
  expect(reply).toMatch(/pull\/3 is open and already closes it/);
  expect(reply).not.toContain("pull/2");
  await thread.run("@kody deny theirs will do");
  expect(thread.modelRequests).toEqual([]);

  await thread.run("@kody implement");
  expect(thread.modelRequests).toHaveLength(1);
});
