import { once } from "node:events";
import { readdir, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { createMirrors, isRefName } from "../../src/git/index.ts";
import { createOrigin, exec } from "./origin.ts";

const main = "refs/heads/main";

test("files are read as a commit has them", async () => {
  const { mirror, head, commit } = await createOrigin({
    "a/b c.txt": "é\n",
    "ab.txt": "1\n2\n3\n4\n",
    big: "x".repeat(6e6),
  });
  const next = await commit({ "ab.txt": null, "moved.txt": "1\n2\n3\n4\n5\n", "a/b c.txt": "e\n" });
  expect(await mirror.fetch([main, "refs/heads/absent"])).toEqual({ [main]: next });
  expect(await mirror.readFile(head, "a/b c.txt")).toBe("é\n");
  expect(await mirror.readFile(head, "a")).toBeUndefined();
  await expect(mirror.readFile(head, "big")).rejects.toMatchObject({ code: "limit" });
  expect(await mirror.listFiles(head, "a")).toEqual(["a/b c.txt"]);
  expect(await mirror.changes(head, next)).toEqual([
    { path: "a/b c.txt", status: "modified", additions: 1, deletions: 1 },
    { path: "moved.txt", from: "ab.txt", status: "renamed", additions: 1, deletions: 0 },
  ]);
  expect([await mirror.isAncestor(head, next), await mirror.isAncestor(next, head)]).toEqual([true, false]);
  await expect(mirror.treeOf("--output=x")).rejects.toThrow(/not a full git object id/);
});

test("workers share a mirror, whatever locks a killed one left", async () => {
  const { dataDir, remote, head, commit, mirror } = await createOrigin();
  const fetchEverywhere = () =>
    Promise.all(
      Array.from({ length: 5 }, () =>
        createMirrors({ dataDir, environment: process.env }).open(1, remote).fetch([main]),
      ),
    );
  expect(await fetchEverywhere()).toEqual(Array(5).fill({ [main]: head }));
  const folder = join(mirror.objectsPath, "..");
  const refs = (await readdir(join(folder, "refs"))).map((name) => `refs/${name}`);
  for (const name of ["HEAD", "config", "packed-refs", "shallow", ...refs])
    await writeFile(join(folder, `${name}.lock`), "");
  const next = await commit({ a: "a" });
  expect(await fetchEverywhere()).toEqual(Array(5).fill({ [main]: next }));
  expect(await mirror.run(["count-objects", "-v"])).toContain("count: 0");
});

test("joining packs keeps commits that no branch has any more", async () => {
  const { mirror, commit, git, head } = await createOrigin();
  const commits = [];
  for (let round = 0; round < 42; round++) {
    await git("reset", "-q", "--hard", head);
    commits.push(await commit({ a: `${round}` }));
    await mirror.fetch([main]);
  }
  expect((await readdir(join(mirror.objectsPath, "pack"))).length).toBeLessThan(20);
  expect(await mirror.run(["show", ...commits.map((id) => `${id}:a`)])).toBe(commits.map((_, round) => round).join(""));
});

test("a removed mirror is fetched again, and another repository never sees its objects", async () => {
  const { mirror, mirrors, head, remote } = await createOrigin();
  await mirror.ensure(head);
  await mirror.readFile(head, "README.md");
  await expect(mirrors.open(2, remote).readFile(head, "README.md")).rejects.toMatchObject({ code: "git" });
  await mirrors.remove(1);
  await mirror.ensure(head);
  expect(await mirror.has(head)).toBe(true);
  await expect(mirror.ensure("1".repeat(40))).rejects.toMatchObject({ code: "git", retryable: false });
});

test.each([
  [401, { code: "permission", retryable: false }, ["old-token", "new-token"]],
  [404, { code: "permission", retryable: false }, ["old-token"]],
  [503, { code: "git", retryable: true }, ["old-token"]],
])("a %i from the remote is explained without the token", async (status, failure, tokens) => {
  const seen = new Set();
  const server = createServer((request, response) => {
    const credentials = atob(request.headers.authorization.replace("Basic ", ""));
    seen.add(credentials);
    response.writeHead(status, { "content-type": "text/plain" }).end(`No: ${credentials}`);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const { dataDir } = await createOrigin();
  const mirror = createMirrors({ dataDir, environment: { PATH: process.env.PATH } }).open(1, {
    url: `http://127.0.0.1:${server.address().port}/a/b.git`,
    token: async ({ renew }) => (renew ? "new-token" : "old-token"),
  });
  const error = await mirror.fetch([main]).catch((thrown) => thrown);
  expect(error).toMatchObject(failure);
  expect(error.message).not.toMatch(/(old|new)-token/);
  expect([...seen]).toEqual(tokens.map((token) => `x-access-token:${token}`));
});

test("ref names are judged as git judges them", async () => {
  const pieces = fc.constantFrom(..."a a a é / / . . @ { - # .lock ~ * [ ] \\".split(" "), " ", "\t");
  const names = fc.array(pieces, { minLength: 1, maxLength: 4 }).map((parts) => `refs/heads/${parts.join("")}`);
  await fc.assert(
    fc.asyncProperty(names, async (name) => {
      const isValid = await exec("git", ["check-ref-format", name]).then(
        () => true,
        () => false,
      );
      expect(isRefName(name)).toBe(isValid);
    }),
    { seed: 7, numRuns: 150 },
  );
});
