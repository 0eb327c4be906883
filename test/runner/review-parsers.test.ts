import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { gitIn } from "../../src/git/process.ts";
import { linesOf, readPatches } from "../../src/steps/review/diff.ts";
import { markFinding, openInBodies } from "../../src/steps/review/record.ts";

const textOf = (...pieces) => fc.array(fc.constantFrom(...pieces), { maxLength: 6 }).map((parts) => parts.join(""));

test("a finding's label survives any title and path", () => {
  const nasty = textOf("-->", "--", "<!-- kody:finding:end -->", "\n", '"', "\\", "修", "a", " ");
  const label = fc.record({ severity: fc.constantFrom("blocker", "minor"), title: nasty, path: nasty });
  const survives = (labels) => {
    const review = { id: 1, body: labels.map((one) => markFinding(one, "Text.")).join("\n\n") };
    expect(openInBodies([review], review)).toMatchObject(labels.map((one) => ({ ...one, text: "Text." })));
  };
  fc.assert(fc.property(fc.array(label, { maxLength: 3 }), survives), { seed: 1 });
});

test("every numbered line of a patch is that line of the new file", async () => {
  const folder = await mkdtemp(join(tmpdir(), "kody-patches-"));
  onTestFinished(() => rm(folder, { recursive: true }));
  const git = gitIn(folder, process.env);
  const run = async (args, options = {}) => (await git(args, options)).stdout.toString();
  const line = textOf("", "-- a/x", "++ b/x", "@@ -1 +1 @@", "diff --git a/x b/x", "\\", "\r", "\u2028", " ", "a");
  const file = fc.array(line, { maxLength: 15 });
  const pairs = fc.sample(fc.tuple(file, file), { seed: 1, numRuns: 150 });
  const commit = (side) => [
    `commit refs/heads/side${side}\ncommitter T <t@localhost> 0 +0000\ndata 0\n`,
    ...pairs.map((pair, index) => {
      const text = pair[side].join("\n");
      return `M 100644 inline f ${index}\ndata ${Buffer.byteLength(text)}\n${text}\n`;
    }),
  ];
  await run(["init", "--bare"]);
  await run(["fast-import"], { input: [...commit(0), ...commit(1)].join("") });

  const files = pairs.map((_, index) => ({ path: `f ${index}` }));
  const patches = await readPatches({ run }, "side0", "side1", files);
  for (const [index, [before, after]] of pairs.entries()) {
    const lines = patches.get(`f ${index}`)?.hunks.flatMap(linesOf) ?? [];
    const numbered = lines.filter(({ number }) => number);
    expect(numbered.map(({ text }) => text.slice(1))).toEqual(numbered.map(({ number }) => after[number - 1]));
    const added = after.filter((text) => text && !before.includes(text));
    expect(numbered.map(({ text }) => text)).toEqual(expect.arrayContaining(added.map((text) => `+${text}`)));
  }
});
