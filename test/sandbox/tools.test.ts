import { afterAll, beforeEach, describe, expect, test } from "vitest";
import { patient, startHost } from "./support.ts";

const { host, stop } = await startHost();
afterAll(stop);
const sandbox = await host.open({ mounts: [] });
const bash = async (command) => (await sandbox.exec(command, patient)).output;
beforeEach(async () => void (await bash("find . -mindepth 1 -delete")));

describe("read", () => {
  test("numbers lines, without CRLF or a byte order mark", async () => {
    await sandbox.write({ path: "deep/er/a.txt", content: "\ufeffone\r\n\ttwo é\r\n" });
    expect(await sandbox.read({ path: "/workspace/deep/er/a.txt" })).toBe("1\tone\n2\t\ttwo é");
  });

  test("pages, and says how to go on", async () => {
    await bash("seq 5000 > lines; for n in $(seq 100); do printf '%03000d\\n' $n; done > wide");
    expect(await sandbox.read({ path: "lines", offset: 9, limit: 2 })).toBe(
      "9\t9\n10\t10\n[Lines 9-10 of 5000. Continue with offset 11.]",
    );
    expect(await sandbox.read({ path: "lines" })).toMatch(/\n2000\t2000\n\[.*offset 2001\.\]$/);
    expect(await sandbox.read({ path: "wide" })).toMatch(/0\[1000 more characters\]\n\[Lines 1-24 of 100\./);
    await expect(sandbox.read({ path: "lines", offset: 5001 })).rejects.toThrow("past the last line, which is 5000");
  });

  test("explains what is not a text file", async () => {
    await bash("mkdir -p src/lib; touch src/index.ts; printf 'a\\0' > binary; mkfifo pipe; truncate -s 40M huge");
    expect(await sandbox.read({ path: "src" })).toBe("src is a folder:\n1\tindex.ts\n2\tlib/");
    expect(await sandbox.read({ path: "src/index.ts" })).toBe("src/index.ts is empty.");
    await expect(sandbox.read({ path: "src/index.js" })).rejects.toThrow("Did you mean src/index.ts?");
    await expect(sandbox.write({ path: "/path/to/new.ts", content: "" })).rejects.toThrow("the repository's root");
    await expect(sandbox.read({ path: "/path/to/src/index.ts" })).rejects.toThrow("Did you mean src/index.ts?");
    await expect(sandbox.read({ path: "binary" })).rejects.toThrow("binary file");
    await expect(sandbox.read({ path: "huge" })).rejects.toThrow("over this tool's limit");
    await expect(sandbox.read({ path: "pipe" })).rejects.toThrow("not a regular file");
    await expect(sandbox.write({ path: "pipe", content: "" })).rejects.toThrow("not a regular file");
  });
});

test("write keeps a file's mode, line endings and byte order mark", async () => {
  await bash("printf '\\xef\\xbb\\xbfa\\r\\n' > run.bat; chmod 755 run.bat");
  expect(await sandbox.write({ path: "run.bat", content: "b\nc\n" })).toContain("keeping its CRLF");
  expect(await bash("stat -c %a run.bat; cat run.bat")).toBe("755\n\ufeffb\r\nc\r\n");
});

test("edit changes the file and says where", async () => {
  await bash("printf 'w\\r\\nx\\r\\ny\\r\\n' > file; chmod 755 file");
  expect(await sandbox.edit({ path: "file", old_string: "x\ny", new_string: "x\nz" })).toBe("Edited file at line 2.");
  expect(await bash("stat -c %a file; cat file")).toBe("755\nw\r\nx\r\nz\r\n");
});

describe.each(["true", "mkdir .git"])("saving, after `%s`,", (prepare) => {
  beforeEach(async () => void (await bash(prepare)));

  test("goes through links, also to a file that is missing or on another mount, and spares a read-only file", async () => {
    await bash(`mkdir -p real/deep; ln -s real/deep short; echo a > real/file; ln -s ../file real/deep/link
      ln -s real/new dangling; ln -s /tmp/far far; ln -s loop loop; echo a > locked; chmod 444 locked`);
    await sandbox.edit({ path: "short/link", old_string: "a", new_string: "b" });
    for (const path of ["dangling", "far"]) await sandbox.write({ path, content: `${path}\n` });
    await expect(sandbox.write({ path: "loop", content: "" })).rejects.toThrow("ELOOP");
    await expect(sandbox.write({ path: "locked", content: "" })).rejects.toThrow("permission denied");
    expect(await bash("cat real/file real/new /tmp/far locked; find . -type l | wc -l")).toBe(
      "b\ndangling\nfar\na\n5\n",
    );
  });

  test("leaves a file whole, and nothing behind, when there is no room", async () => {
    await bash("echo old > file; prlimit --pid $PPID --fsize=1000:");
    const long = "x".repeat(2000);
    const attempts = await Promise.allSettled([
      sandbox.edit({ path: "file", old_string: "old", new_string: long }),
      sandbox.write({ path: "file", content: long }),
      sandbox.write({ path: "new", content: long }),
    ]);
    const left = await bash("prlimit --pid $PPID --fsize=unlimited:; find . -type f; cat file");
    expect(attempts.map(({ reason }) => reason.message)).toEqual(Array(3).fill(expect.stringContaining("EFBIG")));
    expect(left).toBe("./file\nold\n");
  });
});

describe("search", () => {
  beforeEach(async () => {
    const files = {
      ".gitignore": "node_modules\n*.gen.ts\n",
      ".git/config": "needle\n",
      ".github/ci.yml": "needle\n",
      "node_modules/x/index.ts": "needle\n",
      "src/a.gen.ts": "needle\n",
      "src/a.ts": "before\r\nneedle\r\n--flag\r\n",
      "src/lib/b.js": "NEEDLE\n",
      "src/node_modules/y.js": "needle\n",
      "app/[id]/a/page.tsx": "",
      "/tmp/logs/a/1.log": "",
    };
    for (const [path, content] of Object.entries(files)) await sandbox.write({ path, content });
  });

  test.each([
    [{ pattern: "needle$" }, ".github/ci.yml:1:needle\nsrc/a.ts:2:needle"],
    [{ pattern: "needle", ignore_case: true, glob: "*.{js,ts}" }, "src/a.ts:2:needle\nsrc/lib/b.js:1:NEEDLE"],
    [{ pattern: "--flag", path: "src/a.ts", context: 1 }, "src/a.ts-2-needle\nsrc/a.ts:3:--flag"],
    [{ pattern: "needle", path: "node_modules" }, "node_modules/x/index.ts:1:needle"],
    [{ pattern: "needle", glob: "src/**" }, "src/a.ts:2:needle"],
    [{ pattern: "needle", glob: "!*.yml", path: "/workspace" }, "src/a.ts:2:needle"],
    [{ pattern: "NEEDLE", path: "src", glob: "lib/*.js" }, "src/lib/b.js:1:NEEDLE"],
    [{ pattern: "(?i)needle", path: "src/lib", glob: "src/**/*" }, "src/lib/b.js:1:NEEDLE"],
    [{ pattern: "NEEDLE", path: "/workspace/src/", glob: "src/*/*.js" }, "src/lib/b.js:1:NEEDLE"],
    [{ pattern: "haystack" }, "No matches."],
    [{ pattern: "needle", glob: "*.rs" }, "No matches."],
  ])("grep %j", async (input, expected) => {
    expect(await sandbox.grep(input)).toBe(expected);
  });

  test("grep explains a wrong pattern", async () => {
    await expect(sandbox.grep({ pattern: "(" })).rejects.toThrow("unclosed group");
  });

  test.each([
    ["**/*.ts", "src/a.ts"],
    ["**/*", ".github/ci.yml\n.gitignore\napp/[id]/a/page.tsx\nsrc/a.ts\nsrc/lib/b.js"],
    ["src/**", "src/a.ts\nsrc/lib/b.js"],
    ["src/", "src/a.ts\nsrc/lib/b.js"],
    ["src/*", "src/a.ts"],
    ["node_modules/x/*.ts", "node_modules/x/index.ts"],
    ["app/[id]/*/page.tsx", "app/[id]/a/page.tsx"],
    ["/tmp/logs/*/*.log", "/tmp/logs/a/1.log"],
    ["missing/*.ts", "No files match."],
    ["./src/**/*.js", "src/lib/b.js"],
    ["/workspace/src/lib/*", "src/lib/b.js"],
    ["*.rs", "No files match."],
  ])("glob %s", async (pattern, expected) => {
    expect(await sandbox.glob({ pattern })).toBe(expected);
  });
});
