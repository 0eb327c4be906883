import { expect, test } from "vitest";
import { createShop } from "./shop.ts";

test("set-up, the agent and the gates see the tags of their own history", async () => {
  const shop = await createShop(
    { a: "1" },
    { setup: "mkdir node_modules; git describe > node_modules/version", quality: { testUnit: "git describe" } },
  );
  await shop.git("tag", "-a", "v1.2.0", "-m", "Release");
  await shop.git("tag", "light");
  const trustedCommit = await shop.commit({ a: "2" });
  await shop.commit({ a: "3" });
  await shop.git("tag", "-a", "later", "-m", "Not fetched yet");

  const { bash, gates } = (await shop.startRun({ trustedCommit })).open();
  expect(await bash("cat node_modules/version")).toMatch(/^v1\.2\.0-1-g/);
  expect(await bash("git fsck --no-dangling; git tag")).toBe("light\nv1.2.0");
  expect(await gates()).toEqual(["test passed"]);
});
