import { once } from "node:events";
import { createServer } from "node:http";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { openJobLog } from "../../src/github/job-log.ts";
import { excerptLog } from "../../src/steps/ci/log-excerpt.ts";

async function* stream(...chunks) {
  yield* chunks;
}

test("a short log is kept whole, without times, colours and Actions' clean-up", async () => {
  const lines = [
    "npm test",
    "\u001b[31mexpected 5\u001b[0m",
    "##[error]exit code 1",
    "Post job cleanup.",
    "git config",
  ];
  const log = lines.map((line) => `2025-01-01T10:00:00.0000000Z ${line}\r\n`).join("");
  expect(await excerptLog(stream(log), 5000)).toBe("npm test\nexpected 5\n##[error]exit code 1");
});

test("a failure far from the end is found, and tests that pass are not taken for one", async () => {
  const passing = "  ✓ reports an error\n".repeat(5000);
  const excerpt = await excerptLog(
    stream(passing, "AssertionError: 2 is not 5\n  at total.js:1\n", passing, "1 failed"),
    5000,
  );
  expect(excerpt).toMatch(/^\[lines left out: 5000\]\nAssertionError: 2 is not 5\n {2}at total.js:1\n[\s\S]*1 failed$/);
});

test("a line longer than any string is cut as it comes", async () => {
  const megabyte = "x".repeat(2 ** 20);
  const excerpt = await excerptLog(stream(...Array(600).fill(megabyte), "\nend"), 5000);
  expect(excerpt).toBe(`${"x".repeat(1000)}\nend`);
});

test("an excerpt keeps to its limit and to the log's end, wherever the chunks break", async () => {
  const line = fc.constantFrom("error", "a plain line", "", "FAIL ".repeat(300));
  const property = fc.asyncProperty(
    fc.array(line, { maxLength: 300, size: "max" }),
    fc.nat(5000),
    async (lines, cut) => {
      const log = [...lines, "last"].join("\n");
      const excerpt = await excerptLog(stream(log.slice(0, cut), log.slice(cut)), 5000);
      expect(excerpt).toBe(await excerptLog(stream(log), 5000));
      expect(excerpt.length).toBeLessThan(5100);
      expect(excerpt).toMatch(/last$/);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 50 });
});

test("the token follows a repository to its new name, but not the redirect to the log, even on the same host", async () => {
  const tokens = [];
  const server = createServer((request, response) => {
    tokens.push(request.headers.authorization);
    if (request.url.startsWith("/repos/"))
      response.writeHead(301, { location: `${apiUrl}/repositories/1/jobs/7/logs` });
    else if (request.url.endsWith("/jobs/7/logs")) response.writeHead(302, { location: "/storage" });
    response.end("\uFEFFthe log");
  }).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");

  const api = { repo: { owner: "o", name: "r" }, remote: { token: async () => "secret" } };
  const apiUrl = `http://127.0.0.1:${server.address().port}`;
  const log = await openJobLog(api, { apiUrl, job: 7, signal: new AbortController().signal });
  expect(await excerptLog(log, 5000)).toBe("the log");
  expect(tokens).toEqual(["Bearer secret", "Bearer secret", undefined]);
});

test.each([
  "AssertionError [ERR_ASSERTION]: 2 == 5",
  "not ok 31 - totals add up",
  "--- FAIL: TestTotal (0.00s)",
  "tests/test_total.py::test_adds FAILED [  4%]",
  "thread 'adds' panicked at src/lib.rs:9:5:",
  "src/total.ts(3,1): error TS2322: Type 'string' is not assignable",
  "TypeError: total is not a function",
])("%j is shown, after any number of harmless lines that speak of failure", async (failure) => {
  const harmless = Array.from({ length: 300 }, (_, index) => `warn: retry ${index} failed, using the cache`);
  const lines = [...harmless, failure, "  the detail", ...Array(800).fill("✓ passes"), "##[error]exit code 1"];
  const log = lines.map((line) => `2027-01-02T10:00:00.0000000Z [2027-01-02 10:00:00,123] ${line}\n`).join("");
  const excerpt = await excerptLog(stream(`\uFEFF${log}`), 5000);
  expect(excerpt).toContain(`\n${failure}\n  the detail\n`);
  expect(excerpt).not.toContain("2027");
});
