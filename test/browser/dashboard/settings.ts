import { expect, test } from "vitest";
import { gate, parked } from "../../server/support.ts";
import { asMember, asOperator, follow, press, sees, world } from "./setup.ts";

test("a member finds only their own repositories, and the operator goes on from one to its grants", async () => {
  const thread = await world.issue({ files: gate, title: "<b>Listed</b>" });
  await parked(thread);
  const { owner, fullName } = thread.repo;
  const theirs = await asMember(owner, "/repositories");
  await theirs.getByRole("link", { name: "Parked <b>Listed</b>" }).waitFor();
  expect(await theirs.getByRole("listitem").count()).toBe(1);
  expect(await theirs.getByRole("link", { name: /Grants|Settings|Health/ }).count()).toBe(0);

  const page = await asOperator(`/repositories?q=${fullName}`);
  await follow(page, "Grants");
  await page.getByLabel("Dollars a day").fill("1,500");
  await page.getByLabel("Name", { exact: true }).fill("NPM_TOKEN");
  await page.getByLabel("Value").fill("typed-only-once");
  await press(page, "Save");
  await sees(page, "Give a number of dollars");
  expect(await page.locator("[aria-invalid=true]").inputValue()).toBe("1,500");
  await page.getByLabel("Dollars a day").fill("$1500");
  await press(page, "Save");
  await sees(page, `${fullName}, secrets.NPM_TOKEN: set`);
  expect(await page.getByLabel("Value").inputValue()).toBe("");

  await follow(page, "All settings");
  await sees(page, "1 secret, 1 cap");
  await sees(page, "Fixed by GROQ_API_KEY");
  expect(await page.getByLabel("API key").isEditable()).toBe(false);
  await thread.run("@kody cancel");
});
