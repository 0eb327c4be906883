import { expect, test } from "vitest";
import { profile } from "../support/profiles.ts";
import { buggy, done, fixBug, fixed, write } from "../support/project.ts";
import { personsPull } from "../support/pulls.ts";
import { useSharedWorld } from "../support/world.ts";

const world = useSharedWorld();
const tidy = (json = {}) =>
  profile("tidy", { lifecycle: "pr-branch", ...json }, { "prompt.md": "Tidy up. {{issue.body}}{{pr.body}}" });
const onBoth = tidy({ inputs: [{ name: "area" }] });

test.each([
  ["no inputs", tidy()],
  ["inputs of its own", onBoth],
])("with %s, it opens a checked pull request for an issue", async (_inputs, files) => {
  const thread = await world.issue({ files, turns: [fixBug, done] });
  expect((await thread.run("@kody tidy")).core.lastOutcome.type).toBe("TIDY_COMPLETED");
  const pull = await thread.pull();
  expect(pull.body).toContain("**test** passed");
  expect(await thread.repo.read("src/total.js", pull.head.ref)).toBe(fixed);
});

test("on a pull request, its prompt needs no feedback, and its work is pushed with the base", async () => {
  const { thread, repo } = await personsPull(world, { files: onBoth, turns: [write("tidy.txt"), done] });
  await repo.push("main", { "base.txt": "base" });
  expect((await thread.run("@kody tidy")).core.lastOutcome.type).toBe("TIDY_COMPLETED");
  expect([await repo.read("tidy.txt", "work"), await repo.read("base.txt", "work")]).toEqual(["tidy.txt\n", "base"]);
  expect(await repo.branches()).toEqual(["main", "work"]);
});

test("it pushes no red gates to a person's pull request", async () => {
  const turns = [write("src/total.js", buggy), ...Array(4).fill(done)];
  const { thread, repo, head } = await personsPull(world, { files: tidy({ inputs: [{ name: "pr" }] }), turns });
  expect((await thread.run("@kody tidy")).core.lastOutcome.type).toBe("TIDY_FAILED");
  expect(await repo.tip("work")).toBe(head);
});
