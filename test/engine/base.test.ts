import { expect, test } from "vitest";
import { useEngine } from "../support/engine.ts";
import { masked } from "../support/masked.ts";
import { bash, done, fixBug, fixed, write } from "../support/project.ts";
import { parentsOf, personsPull } from "../support/pulls.ts";

const engine = useEngine();

test("--base holds for the task, even when Redis is lost, and the gates stay the default branch's", async () => {
  const thread = await engine.issue({ turns: [fixBug, done] });
  const { repo } = thread;
  const old = await repo.push("release/1.x", { "kody.config.json": '{"quality": {"testUnit": "false"}}' });
  await repo.push("main", { "new.md": "only on main\n" });
  const refusal = async (text) => {
    await thread.comment(`@kody ${text}`);
    return masked(await thread.nextReply());
  };
  expect(await refusal("implement --base release/2.x")).toContain("has no branch `release/2.x`");
  expect(await refusal("release --base release/1.x")).toContain("`release` takes no `--base`");
  expect(thread.modelRequests).toHaveLength(0);

  expect((await thread.run("@kody implement --base release/1.x")).core.status).toBe("succeeded");
  const first = await thread.pull();
  expect(first).toMatchObject({ draft: false, base: { ref: "release/1.x" } });
  expect(await parentsOf(repo, first.head.sha)).toEqual([old]);
  expect(await refusal("implement --base main")).toContain("#2 is open and goes into `release/1.x`");

  const merged = await repo.merge(first.number);
  await engine.idle();
  await engine.redis.flushall();
  thread.script([write("more.md"), done]);
  await thread.run("@kody implement");
  const second = (await repo.pulls()).at(-1);
  expect(second).toMatchObject({ number: 3, base: { ref: "release/1.x" } });
  expect(await parentsOf(repo, second.head.sha)).toEqual([merged]);
});

test("on a merged pull request, --base brings its change alone to that branch", async () => {
  const applyAsTold = ({ prompt }) => bash(`${prompt.match(/git diff \w+ \w+/)[0]} --binary | git apply --3way`);
  const { thread, repo } = await personsPull(engine, {
    files: { "src/total.js": "export const total = () => 0;\n" },
    changes: { "src/total.js": fixed },
    turns: [applyAsTold, done],
  });
  const old = await repo.push("1.x", { "old.md": "old\n" });
  await repo.push("main", { "new.md": "only on main\n" });
  await repo.merge(thread.number, "squash");
  await repo.deleteBranch("work");

  expect((await thread.run("@kody implement --base 1.x")).core.status).toBe("succeeded");
  const port = (await repo.pulls()).at(-1);
  expect(port).toMatchObject({ draft: false, base: { ref: "1.x" }, head: { ref: "1-merge-work-1-x" } });
  expect(port.body).toContain("Backport of #1.");
  expect(await parentsOf(repo, port.head.sha)).toEqual([old]);
  expect((await repo.diff(port.number)).match(/^diff .*/gm)).toEqual(["diff --git a/src/total.js b/src/total.js"]);
});
