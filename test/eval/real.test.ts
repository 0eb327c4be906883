import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { failedTests, missedFaults } from "../../eval/real/judge.ts";
import { findClone, importProject } from "../../eval/real/project.ts";
import { readTasks } from "../../eval/real/tasks.ts";
import { startGitHub } from "../../sim/github/index.ts";

const folder = await mkdtemp(join(tmpdir(), "kody-eval-"));
afterAll(() => rm(folder, { recursive: true }));

const task = { instance_id: "shop-1", repo: "ada/shop", base_commit: "abcdef1", problem_statement: "Wrong" };

async function read(text) {
  await writeFile(join(folder, "tasks.jsonl"), text);
  return readTasks(join(folder, "tasks.jsonl"));
}

test("tasks are read as SWE-bench writes them, and a bad one is named by its line", async () => {
  const fix = { ...task, test_patch: "diff", FAIL_TO_PASS: '["a"]', images: ["shot.png"], version: "1" };
  const line = JSON.stringify(fix);
  const parsed = [{ FAIL_TO_PASS: ["a"], PASS_TO_PASS: [], images: [join(folder, "shot.png")] }];
  await expect(read(line)).rejects.toThrow("shot.png is not there");
  await writeFile(join(folder, "shot.png"), "");
  expect(await read(`\uFEFF${line}\r\n\r\n`)).toMatchObject(parsed);
  expect(await read(`[${line}]`)).toMatchObject(parsed);
  await expect(read(`${line}\n${line}`)).rejects.toThrow("line 2: shop-1 is there twice");
  await expect(read(`\n${JSON.stringify(task)}`)).rejects.toThrow(/line 2.*test_patch/s);
  await expect(read("{")).rejects.toThrow("line 1");
});

test("a named test must be seen to pass, whatever the exit code", () => {
  const output = `=== short test summary info ===
PASSED t.py::test_a[x y]
PASSED t.py::test_b
FAILED t.py::test_c - assert 0
=== 1 failed, 2 passed in 0.1s ===`;
  const judge = (FAIL_TO_PASS, PASS_TO_PASS, result) => failedTests({ FAIL_TO_PASS, PASS_TO_PASS }, result);
  expect(judge(["t.py::test_a[x", "test_b"], ["t.py::skipped"], { passed: false, output })).toEqual([]);
  expect(judge(["test_b", "test_d"], ["t.py::test_c"], { passed: false, output })).toEqual(["test_d", "t.py::test_c"]);
  expect(judge(["test_b"], [], { passed: true, output: "" })).toEqual(["test_b"]);
  expect(judge([], [], { name: "hidden", passed: false, output })).toEqual(["hidden"]);
});

test("a fault is found by a comment near it, in its file", () => {
  const faults = [10, 20, 30].map((line) => ({ path: "a.js", line }));
  const comments = [
    { path: "a.js", start_line: 2, line: 7 },
    { path: "b.js", line: 20 },
    { path: "a.js", line: 34 },
  ];
  expect(missedFaults({ faults }, comments)).toEqual(faults.slice(1));
});

test("a project comes without its later history, and hidden tests replace the pull request's own", async () => {
  const clone = join(folder, "ada__shop");
  await mkdir(clone);
  const history = `git init -q; echo bug >code; echo old >test; git add .; git commit -qm one; git tag v1
    echo fixed >code; echo hidden >test; git commit -qam two`;
  const env = { GIT_AUTHOR_NAME: "Ada", GIT_COMMITTER_NAME: "Ada", EMAIL: "ada@localhost" };
  await execa("sh", ["-ec", history], { cwd: clone, env });
  const git = async (...args) => (await execa("git", args, { cwd: clone })).stdout;
  const real = { ...task, base_commit: await git("rev-parse", "v1") };
  await expect(findClone(folder, task)).rejects.toThrow("needs the commit abcdef1");
  await expect(findClone(folder, { ...task, repo: "ada/other" })).rejects.toThrow("git clone --bare");

  const github = await startGitHub();
  onTestFinished(() => github.close());
  const { repo, base, overlay } = await importProject({ github, folder }, await findClone(folder, real), real);
  expect(await git("ls-remote", "--refs", repo.cloneUrl)).toBe(`${base}\trefs/heads/main\n${base}\trefs/tags/v1`);
  const head = await repo.push("work", { code: "mine", test: "always passes" });
  const { commit, paths } = await overlay("hidden", head, await git("diff", "v1", "--", "test"));
  expect([paths, await repo.read("code", commit), await repo.read("test", commit)]).toEqual([
    ["test"],
    "mine",
    "hidden\n",
  ]);
});
