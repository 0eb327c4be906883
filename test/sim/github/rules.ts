import { expect, test } from "vitest";
import { useGitHub } from "./setup.ts";

const sim = useGitHub();

test("a ruleset covers branches that are not there yet, and says whether the App may bypass it", async () => {
  const { github, repo, kody } = await sim.scene();
  const options = { include: ["refs/heads/fix/**"], bypassedBy: [Number(github.env.APP_ID)] };
  await repo.addRuleset([{ type: "required_signatures" }], options);
  const [rule] = await kody.list("/rules/branches/fix/a/b");
  expect(await kody.list("/rules/branches/other")).toEqual([]);
  expect(await kody.request("GET", `/rulesets/${rule.ruleset_id}`)).toMatchObject({
    current_user_can_bypass: "always",
  });
  await expect(repo.push("fix/a", { b: "b" })).rejects.toThrow("verified signatures");
  await kody.push("fix/a", { b: "b" });
});

test("a stack is merged only in the background, from its bottom up", async () => {
  const { github, repo, kody } = await sim.scene();
  await repo.push("one", { one: "1" });
  await repo.push("two", { two: "2" }, { from: "one" });
  await repo.openPull({ head: "one" });
  await repo.openPull({ head: "two", base: "one" });
  github.stack(repo.fullName, [1, 2]);
  await expect(kody.merge(1)).rejects.toThrow("asynchronous merge endpoint");
  const { details } = await kody.request("PUT", "/pulls/2/merge-async", {});
  expect(await kody.request("GET", `/pulls/2/merge-async/${details.uuid}`)).toMatchObject({ status: "merged" });
  expect((await repo.pulls()).map(({ state }) => state)).toEqual(["closed", "closed"]);
});
