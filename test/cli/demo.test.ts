import { existsSync } from "node:fs";
import { mkdir, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { call, calls, rateLimited, say, submit } from "../../sim/model/index.ts";
import { demoEnvironment } from "../../src/cli/demo/stage.ts";
import { bash, done, fixBug, fixed, held, project } from "../support/project.ts";
import { kody, main, outsideWorld, tempFolder } from "./support.ts";

/** A working folder, a temp folder that nothing else uses, and a user's checkout with one commit. */
async function desk() {
  const folder = await tempFolder();
  const [cwd, TMPDIR, repo] = ["cwd", "tmp", "my shop"].map((name) => join(folder, name));
  await Promise.all([mkdir(cwd), mkdir(TMPDIR)]);
  for (const [path, text] of Object.entries(project)) {
    await mkdir(dirname(join(repo, path)), { recursive: true });
    await writeFile(join(repo, path), text);
  }
  const inRepo = async (script) => (await execa("sh", ["-ec", script], { cwd: repo })).stdout;
  await inRepo("git init -q; git add .; git -c user.name=Ada -c user.email=ada@example.com commit -qm Start");
  const fingerprint = () => inRepo("find . -printf '%p %s %T@\\n' | sort");
  return { cwd, TMPDIR, repo, inRepo, fingerprint };
}

test("the demo ends in a pull request whose gate failed before and passes after, and leaves nothing", async () => {
  const { cwd, TMPDIR } = await desk();
  await writeFile(join(cwd, ".env"), "APP_ID=oops\nKODY_SERVER_CONFIG=missing.json\nKODY_DATA_DIR=real\n");
  const env = { TMPDIR, REDIS_URL: `unix://${cwd}/real.sock`, PRIVATE_KEY_PATH: "missing.pem" };
  const { exitCode, all } = await kody(["demo"], { cwd, env }).ended;

  expect(exitCode, all).toBe(0);
  expect(all).toContain("a scripted model");
  expect(all).toMatch(
    /→ edit src\/renewals\.js.*The thread.*@kody implement.*Pull request #2.*The diff.*\+ +const day/s,
  );
  expect(all).toMatch(/Before, on main.*✗ test failed.*✖ bills once.*After, on the pull.*✓ test passed.*✔ bills once/s);
  expect([await readdir(cwd), await readdir(TMPDIR)]).toEqual([[".env"], []]);
});

test("of .env only the models' settings reach the demo, and of Kody's own settings none", () => {
  const ofProcess = { PATH: "/bin", REDIS_URL: "redis://real", WEBHOOK_PROXY_URL: "real", KODY_SETTINGS_DIR: "real" };
  const models = { KODY_MODEL: "a/b", A_API_KEY: "key", A_BASE_URL: "url" };
  const { NO_PROXY, no_proxy, ...rest } = demoEnvironment(ofProcess, { ...ofProcess, ...models, OTHER: "secret" });
  expect(rest).toEqual({ PATH: "/bin", ...models });
});

test("--repo works on a copy with the uncommitted changes, and leaves a patch that git applies", async () => {
  const { cwd, TMPDIR, repo, inRepo, fingerprint } = await desk();
  const { model, modelEnv } = await outsideWorld();
  await inRepo("printf 'caf\\351\\r\\n' > notes.txt; echo SECRET=1 > .env; echo x > my.local; rm .git/hooks/*");
  await writeFile(join(cwd, "kody.patch"), "mine");
  const changeMore = bash("ls -A; printf 'th\\351\\r\\n' >> notes.txt; printf '\\0\\1' > logo.bin");
  model.script("Make totals add", [calls(say("\u001b]0;title\u0007Looking."), changeMore), fixBug, done]);
  const before = await fingerprint();

  const args = ["demo", "--repo", join(repo, "src"), "--task", "Make totals add"];
  const { exitCode, all } = await kody(args, { cwd, env: { TMPDIR, ...modelEnv } }).ended;
  expect(exitCode, all).toBe(0);
  expect(all).toContain("uncommitted changes included");
  expect(all).not.toContain("\u001b");
  expect(await fingerprint()).toBe(before);
  const seen = model.requestsFor("Make totals add")[1].results[0].output;
  expect(seen).toContain("notes.txt");
  expect(seen).not.toMatch(/\.env|my\.local/);

  await inRepo(all.match(/git -C .* apply .*kody-2\.patch/)[0]);
  const read = (path) => readFile(join(repo, path), "latin1");
  expect(await Promise.all(["src/total.js", "notes.txt", "logo.bin"].map(read))).toEqual([
    fixed,
    "café\r\nthé\r\n",
    "\0\x01",
  ]);
  expect(await readFile(join(cwd, "kody.patch"), "utf8")).toBe("mine");
});

test("a run that fails exits with 1, and its work is saved outside the repository", async () => {
  const { TMPDIR, repo, fingerprint } = await desk();
  const { model, modelEnv } = await outsideWorld();
  model.script("Try", [fixBug, submit({ summary: "I cannot finish.", blocked: true })]);
  const before = await fingerprint();
  const run = kody(["demo", "--repo", ".", "--task", "Try"], { cwd: repo, env: { TMPDIR, ...modelEnv } });
  const { exitCode, all } = await run.ended;

  expect([exitCode, await fingerprint(), await readdir(TMPDIR)], all).toEqual([1, before, ["kody.patch"]]);
  expect(all).toMatch(/I cannot finish.*The run failed.*the work so far/s);
});

test("a model that is down from the start ends the demo with the cause, and does not keep it waiting", async () => {
  const { cwd, TMPDIR } = await desk();
  const { model, modelEnv } = await outsideWorld();
  model.fail(modelEnv.KODY_MODEL, rateLimited(600));
  const { exitCode, stderr } = await kody(["demo"], { cwd, env: { TMPDIR, ...modelEnv } }).ended;
  expect([exitCode, stderr, await readdir(TMPDIR)]).toEqual([1, expect.stringMatching(/429.*Try again later/s), []]);
});

test("Ctrl-C in mid-run leaves nothing behind", async () => {
  const { cwd, TMPDIR } = await desk();
  const { model, modelEnv } = await outsideWorld();
  const turn = held(done);
  model.script("billed twice", [turn]);
  const demo = kody(["demo"], { cwd, env: { TMPDIR, ...modelEnv } });
  await turn.reached;
  expect([(await demo.stop("SIGINT")).exitCode, await readdir(TMPDIR)]).toEqual([130, []]);
});

test("in a terminal, the demo takes the answer to a question and then serves the dashboard until Ctrl-C", async () => {
  const { cwd, TMPDIR, repo } = await desk();
  const { model, modelEnv } = await outsideWorld();
  model.script("Totals", [call("ask", { question: "Add or multiply?" }), fixBug, done]);
  await rm(join(repo, "package.json"));
  const inTerminal = [
    "sh",
    "-c",
    `exec script -qec "exec '$0' '${main}' demo --repo '${repo}' --task Totals" /dev/null`,
  ];
  const demo = kody([], { cwd, env: { TMPDIR, NO_COLOR: "1", ...modelEnv }, prefix: inTerminal });

  await demo.prints(/Add or multiply\?.*Your reply/s);
  demo.child.stdin.write("Add them.\n");
  const link = await demo.prints(/The dashboard.*?(http:\S+)\s/s);
  expect(model.requestsFor("Totals")[1].messages.at(-1).text).toContain("Add them.");
  expect(demo.output()).toContain("No gates found");
  const signedIn = await fetch(link, { redirect: "manual" });
  expect(signedIn.headers.get("location")).toMatch(/^\/runs\/r/);

  demo.child.stdin.write("\x03");
  // That repository has no gates, and work that nothing checked is no success.
  expect([(await demo.ended).exitCode, await readdir(TMPDIR)]).toEqual([1, []]);
  expect(existsSync(join(cwd, "kody.patch"))).toBe(true);
});

test.for([
  [["--repo", "."], {}, "--repo and --task go together"],
  [["--repo", ".", "--task", "Fix"], {}, "KODY_MODEL: is not set"],
  [["--repo", "nowhere", "--task", "Fix"], { KODY_MODEL: "a/b" }, "--repo nowhere is not a git checkout"],
])("demo %j is refused with the cause", async ([args, env, message]) => {
  const { exitCode, stderr } = await kody(["demo", ...args], { cwd: await tempFolder(), env }).ended;
  expect([exitCode, stderr]).toEqual([1, expect.stringContaining(message)]);
});
