import { availableParallelism } from "node:os";
import { expect, test } from "vitest";
import { submit } from "../../sim/model/index.ts";
import { CI, job } from "../environment/read.ts";
import { bash, done, fixBug, green, write } from "../support/project.ts";
import { useWorld } from "../support/world.ts";

const world = useWorld({ env: { KODY_BASELINE: "on", KODY_SWEEP_MS: "300" } });

const suite = (...names) =>
  [
    'import assert from "node:assert";\nimport { test } from "node:test";',
    'test("reaches the mirror", () => assert.fail("no network"));',
    ...names.map((name) => `test("${name}", () => {});`),
  ].join("\n");
const gate = (run) => ({ gates: [{ name: "test", run }] });
const redBase = { files: { "test/all.js": suite("one", "two", "three") }, config: gate("node test/all.js") };

const baselineOf = (repo) =>
  expect
    .poll(() => world.kody.log.some((line) => /took a baseline/.test(line) && line.includes(repo.fullName)))
    .toBe(true);

test("a new repository gets a baseline, which the agent is told, and its old failure leaves a change ready", async () => {
  const thread = await world.issue({ ...redBase, turns: [fixBug, bash("true"), done] });
  await baselineOf(thread.repo);
  expect(await thread.repo.comments(1)).toEqual([]);
  await thread.repo.push("main", { "src/later.js": "" });

  const { core, runId } = await thread.run();
  expect(core.status).toBe("succeeded");
  expect(thread.modelRequests).toHaveLength(3);
  // With a core to spare, the newer base has been listed while the agent worked.
  const { log } = await (await world.admin(`/api/runs/${runId}`)).json();
  expect(log.some(({ key }) => key?.startsWith("listed "))).toBe(availableParallelism() < 2);
  expect(JSON.stringify(thread.modelRequests[0])).toContain("test fails (1): reaches the mirror");
  const { draft, body } = await thread.pull();
  expect(draft).toBe(false);
  expect(body).toMatch(/⚠️ \*\*test\*\* failed in .*only where the base fails too: `node test\/all.js`/);
  expect(body).toContain("- `reaches the mirror`");
  expect(body).not.toContain("** passed");
});

test("a test that has gone missing is sent back for repair, and leaves a draft", async () => {
  const turns = [write("test/all.js", suite("one", "two", "four")), done, submit({ summary: "No.", blocked: true })];
  const thread = await world.issue({ ...redBase, turns });
  await thread.run();
  const why = "no longer runs 1 test of the base: `three`";
  expect(thread.modelRequests[2].messages.at(-1).text).toContain(why);
  expect(await thread.pull()).toMatchObject({ draft: true, body: expect.stringContaining(why) });
});

test("what comes after an old failure is run too, and decides", async () => {
  const scripts = { test: "node --test test/all.js && test ! -e stray.txt" };
  const files = { ...redBase.files, "package.json": JSON.stringify({ type: "module", scripts }) };
  const config = gate("npm test");
  const ready = await world.issue({ files, config, turns: [fixBug, done] });
  const turns = [write("stray.txt", ""), done, submit({ summary: "No.", blocked: true })];
  const broken = await world.issue({ files, config, turns });
  await Promise.all([ready.run(), broken.run()]);
  expect([(await ready.pull()).draft, (await broken.pull()).draft]).toEqual([false, true]);
});

test("a linter that no parser knows clears a change only with the very words of the base", async () => {
  const lint = `import { readdirSync } from "node:fs";
    console.log(["Problems, after " + process.uptime().toFixed(4) + " s:", ...readdirSync("notes"), "Mend them."].join("\\n"));
    process.exitCode = 1;`;
  const files = {
    [CI]: job(["node test/total.test.js", "node lint.js"]),
    "lint.js": lint,
    "notes/old.txt": "",
  };
  const isReadyAfter = async (edit) => {
    const thread = await world.issue({ files, turns: [fixBug, edit, done, done] });
    await thread.run();
    return !(await thread.pull()).draft;
  };
  const edits = [bash("true"), write("notes/new.txt"), write("notes/old.txt", "More.")];
  expect(await Promise.all(edits.map(isReadyAfter))).toEqual([true, false, false]);
});

test("tests that cannot run leave a draft that says why", async () => {
  const turns = [fixBug, done, submit({ summary: "No.", blocked: true })];
  const thread = await world.issue({ config: gate("absent-runner"), turns });
  await thread.run();
  const why = /not ready.*`test` cannot run in Kody's sandbox, where it says `.*absent-runner: command not found`/;
  expect(await thread.pull()).toMatchObject({ draft: true, body: expect.stringMatching(why) });
});

test("tests that cannot run bring a suggestion before the first turn", async () => {
  const blocked = submit({ summary: "No.", blocked: true });
  const thread = await world.issue({ config: gate("absent-runner"), turns: [blocked] });
  await baselineOf(thread.repo);
  await thread.run();
  expect((await thread.replies())[0]).toMatch(/absent-runner: command not found.*`@kody setup`/s);

  world.model.script("Find the runner.", [blocked]);
  await thread.run("@kody setup Find the runner.");
  const told = JSON.stringify(world.model.requestsFor("Find the runner.")[0]);
  expect(told).toMatch(/Last result: test fails.*absent-runner: command not found/);
  expect(told).not.toContain("There are no gates");
});

test("setup mends a broken install, proves it without the agent's files, and changes only its own keys", async () => {
  const gates = [{ name: "test", run: "test -f ready.local && node test/total.test.js" }];
  const files = { ...green, "kody.config.json": '{\n  // Ours.\n  "setup": "exit 1"\n}\n' };
  const turns = [
    bash("touch ready.local"),
    submit({ summary: "First.", setup: "", gates }),
    submit({ summary: "It needs a file.", setup: "touch ready.local", gates, allowPaths: ["**"] }),
  ];
  const thread = await world.issue({ files });
  world.model.script("Needs a marker.", turns);
  expect((await thread.run("@kody setup Needs a marker.")).core.status).toBe("succeeded");

  expect(world.model.requestsFor("Needs a marker.")[2].messages.at(-1).text).toContain("test failed");
  const { draft, body, head } = await thread.repo.pull(2);
  expect(draft).toBe(false);
  expect(body).toMatch(/It needs a file.*\*\*setup\*\* passed.*\*\*test\*\* passed/s);
  const config = await thread.repo.read("kody.config.json", head.ref);
  expect(config).toContain('// Ours.\n  "setup": "touch ready.local"');
  expect(config).not.toContain("allowPaths");
});
