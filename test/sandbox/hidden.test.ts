import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { watchHidden } from "../../src/sandbox/hidden.ts";

test("once closed, it no longer watches a folder that has several hidden files", async () => {
  const source = await mkdtemp(join(tmpdir(), "kody-"));
  onTestFinished(() => rm(source, { recursive: true }));
  const paths = ["a", "b"].map((name) => join(source, name));
  const [closed, open] = [0, 1].map(() => watchHidden(paths, [{ mode: "read", source, target: source }]));
  closed.close();
  await writeFile(paths[0], "");
  await open.changed;
  open.close();
  expect(await Promise.race([closed.changed.then(() => "told"), nextTurn("silent")])).toBe("silent");
});
