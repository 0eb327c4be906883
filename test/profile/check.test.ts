import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { expect, onTestFinished, test } from "vitest";
import { packagePath } from "../../src/paths.ts";
import { limits, readFolders } from "../../src/profile/folders.ts";
import { profile, prompt } from "../support/profiles.ts";

async function check(files, ...args) {
  const root = await mkdtemp(join(tmpdir(), "kody-check-"));
  onTestFinished(() => rm(root, { recursive: true }));
  for (const [file, text] of Object.entries(files)) {
    await mkdir(dirname(join(root, file)), { recursive: true });
    await writeFile(join(root, file), text);
  }
  const options = { cwd: root, env: {}, extendEnv: false, reject: false, all: true };
  const { exitCode, all } = await execa(process.execPath, [packagePath("dist/main.js"), "check", ...args], options);
  return { exitCode, lines: all.split("\n") };
}

test("unknown keys, commands and providers do not fail the check", async () => {
  const config =
    '\uFEFF{\r\n// ours\r\n"fly": 1, "aliases": {"e": "tour", "x": "nope"}, "agent": {"model": "acme/big"},\r\n}';
  const files = {
    "kody.config.json": config,
    ...profile("tour", { staff: "qa" }, prompt),
    ".kody/duties/a/profile.json": "{}",
  };
  expect(await check(files)).toEqual({
    exitCode: 0,
    lines: [
      "Config",
      '  agent.model: "acme/big"  (kody.config.json)',
      '  aliases.e: "tour"  (kody.config.json)',
      '  aliases.x: "nope"  (kody.config.json)',
      "",
      expect.stringMatching(/^kody.config.json: warning: aliases.x: there is no command "nope"/),
      expect.stringMatching(/^kody.config.json: warning: agent.model: .*"acme".*ACME_BASE_URL/),
      "kody.config.json: ignored: fly",
      "kody.config.json: ok: it loads",
      ".kody/executables/tour/profile.json: ignored: staff",
      ".kody/executables/tour/profile.json: ok: @kody tour, on issues and pull requests",
      expect.stringMatching(/^.kody\/duties: warning: /),
      "Found no errors and 3 warnings.",
    ],
  });
});

test("each problem comes with its file, key and fix", async () => {
  const { exitCode, lines } = await check({
    "kody.config.json": '{"quality": {"lint": true}, "budgets": {"run": -1}}',
    ...profile("a", { lifecycle: "pr-branch", scripts: { postflight: [{ script: "deploy" }] } }, prompt),
    ...profile("b", { children: [{ exec: "nope", next: { "*": "done" } }] }),
    ...profile("c", {}, { "prompt.md": Buffer.from("Hello", "utf16le") }),
    ...profile("d", { schedule: "0 8 * * *", inputs: [{ name: "x", required: true }] }, prompt),
    ...profile("e", { children: [{ exec: "f", next: { "*": "done" } }] }),
    ...profile("f", { children: [{ exec: "e", next: { "*": "done" } }] }),
    ...profile("build", {}, prompt),
    ...profile("run", {}, prompt),
  });
  expect(exitCode).toBe(1);
  expect(lines).toEqual(
    [
      /^kody.config.json: error: quality.lint: .*write text/,
      /^kody.config.json: error: budgets.run: .*above 0/,
      /\/a\/profile.json: error: scripts.postflight\[0\]: Kody has no step `deploy`/,
      /\/b\/profile.json: error: children\[0\].exec: there is no command "nope"/,
      /\/build\/profile.json: error: the folders build and run are one command/,
      /\/c\/profile.json: error: prompt.md: .*save it as UTF-8/,
      /\/d\/profile.json: error: schedule: .*make every input optional/,
      /\/e\/profile.json: error: children\[0\].exec: "f" and "e" contain each other/,
      /\/f\/profile.json: error: children\[0\].exec: "e" and "f" contain each other/,
      /\/run\/profile.json: error: /,
      /^Found 10 errors and no warnings.$/,
    ].map((pattern) => expect.stringMatching(pattern)),
  );
});

test("a checkout without Kody's files passes, and a missing folder does not", async () => {
  expect(await check({})).toEqual({ exitCode: 0, lines: [expect.stringContaining("uses its defaults")] });
  expect(await check({}, "absent")).toMatchObject({
    exitCode: 1,
    lines: ["absent is not a folder.", expect.anything()],
  });
});

test("past the limits, the largest profiles are refused unread", async () => {
  const refused = async (sizes) => {
    const listing = sizes.map((size, index) => ({ path: `p${index}/profile.json`, size }));
    let bytesRead = 0;
    const folders = await readFolders(listing, async (files) => {
      bytesRead = files.reduce((sum, { size }) => sum + size, 0);
      return files.map(() => "{}");
    });
    expect(bytesRead).toBeLessThanOrEqual(limits.totalBytes);
    return [...folders].flatMap(([name, files]) => (files instanceof Error ? name : []));
  };
  expect(await refused([3, ...Array(limits.profiles).fill(2)])).toEqual(["p0"]);
  expect(await refused([...Array(6).fill(limits.bytes), 2, limits.bytes + 1])).toEqual(["p5", "p7"]);
});

test("with the owner's shared files, each value is shown with its file, and one that cannot be shared is an error", async () => {
  const shared = "org/.kody/shared/kody.config.json";
  const files = {
    "shop/kody.config.json": '{"budgets": {"run": 9}}',
    [shared]: '{"budgets": {"run": 3, "day": 20}, "quality": {"lint": "make lint"}, "setup": "make"}',
  };
  expect(await check(files, "shop", "--shared", "org")).toEqual({
    exitCode: 1,
    lines: expect.arrayContaining([
      `  lint: make lint  (${shared})`,
      `  budgets.day: 20  (${shared})`,
      "  budgets.run: 9  (kody.config.json)",
      expect.stringContaining(`${shared}: error: setup: a shared config cannot set this`),
    ]),
  });
});
