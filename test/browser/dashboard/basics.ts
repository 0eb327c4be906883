import { readFile } from "node:fs/promises";
import { expect, test } from "vitest";
import { call } from "../../../sim/model/index.ts";
import { gate, parked } from "../../server/support.ts";
import { bash, done, fixBug, fixed, held, write } from "../../support/project.ts";
import { asOperator, authorize, follow, hasStatus, openPage, press, sees, world } from "./setup.ts";

test("the operator signs in with the token, is told how to begin, uses Bull Board and signs out", async () => {
  const page = await openPage();
  await page.goto(world.kody.url);
  const enter = async (token) => {
    await page.getByLabel("Admin token").fill(token);
    await page.keyboard.press("Enter");
  };
  await enter("a guess");
  await sees(page, "That is not the admin token.");
  await enter(world.env.KODY_ADMIN_TOKEN);
  await sees(page, "No runs yet");
  await sees(page, "4 slots");

  await follow(page, "Queues");
  await page.getByRole("link", { name: "intake" }).first().waitFor();
  await (await world.issue()).settled();
  await page.goto(`${world.kody.url}/queues/queue/intake?status=completed`);
  await page.getByRole("treeitem", { name: "dispatch" }).first().waitFor();
  await page.goto(`${world.kody.url}/queues/queue/runs`);
  for (const action of ["Pause", "Resume"]) {
    await page.locator('main button[aria-haspopup="menu"]').last().click();
    await page.getByRole("menuitem", { name: action, exact: true }).click();
    const answered = page.waitForResponse((response) => response.request().method() === "PUT");
    await press(page, "Confirm");
    expect((await answered).ok()).toBe(true);
  }

  await page.goto(world.kody.url);
  await page.route("**/auth/sign-out", (route) => route.abort(), { times: 1 });
  await press(page, "Sign out");
  await sees(page, "You are still signed in.");
  await press(page, "Sign out");
  await sees(page, "Sign in to Kody");
  await page.goto(`${world.kody.url}/runs`);
  await sees(page, "Sign in to Kody");
});

test("a run is watched live, told something, cancelled and retried", async () => {
  const [first, second, third] = [held({ ...fixBug, text: "It subtracts." }), held(bash("echo checked")), held(done)];
  const thread = await world.issue({ title: "Watch me", turns: [first, second, third] });
  await thread.comment("@kody implement");
  await first.reached;
  const page = await asOperator("/");
  await follow(page, "Watch me");
  await hasStatus(page, "Running");

  first.release();
  await sees(page, "It subtracts.");
  await follow(page, "Changes");
  expect(await page.locator(".line.add .code").textContent()).toBe(fixed.trim());
  expect(await page.locator(".line.add .hljs-keyword").first().textContent()).toBe("export");
  await follow(page, "Transcript");

  await second.reached;
  await page.getByLabel("Message to the agent").fill("Keep the API as it is");
  await follow(page, "Gates");
  await sees(page, "The gates have not run yet");
  await follow(page, "Transcript");
  await page.getByLabel("Message to the agent").press("Enter");
  await sees(page, "for the agent's next turn");
  second.release();
  expect(JSON.stringify((await third.reached).messages)).toContain("admin adds:\\nKeep the API as it is");

  await press(page, "Cancel run");
  await hasStatus(page, "Cancelled");
  expect((await thread.ended()).text).toContain("`admin` cancelled it");
  const [download] = await Promise.all([page.waitForEvent("download"), follow(page, "Download patch")]);
  expect(await readFile(await download.path(), "utf8")).toContain(`+${fixed}`);

  third.release();
  await press(page, "Retry from where it stopped");
  await hasStatus(page, "Succeeded");
  await follow(page, "Gates");
  await page.getByRole("img", { name: "Passed" }).waitFor();
  expect(await page.getByRole("link", { name: /#2$/ }).getAttribute("href")).toBe((await thread.pull()).html_url);
});

test("a member follows a link through GitHub's sign-in, approves as themselves, and sees no other repository", async () => {
  const [own, other] = await Promise.all([
    world.issue({ files: gate, title: "Ours" }),
    world.issue({ files: gate, title: "Theirs", name: "vault" }),
  ]);
  const [ownId, otherId] = await Promise.all([parked(own), parked(other), own.repo.addCollaborator("ana")]);
  const page = await openPage();
  await page.goto(`${world.kody.url}/runs/${ownId}`);
  await follow(page, "Sign in with GitHub");
  await authorize(page, "ana");
  await page.waitForURL(`${world.kody.url}/runs/${ownId}`);
  await sees(page, "Ship it?");
  await press(page, "Approve");
  await hasStatus(page, "Succeeded");
  expect((await own.ended()).text).toContain("`ana` approved");

  for (const [key, shown] of [
    ["r", "1 run"],
    ["o", "All quiet"],
  ]) {
    await page.keyboard.press(key);
    await sees(page, shown);
    expect(await page.content()).not.toMatch(/Theirs|vault|Queues/);
  }
  await page.goto(`${world.kody.url}/runs/${otherId}`);
  await sees(page, "There is no such run");

  await page.goto(`${world.kody.url}/runs/${ownId}`);
  await sees(page, "Ours");
  await own.repo.request("DELETE", "/collaborators/ana");
  await sees(page, "There is no such run");
});

test("filters live in the address, and a run is denied from a phone", async () => {
  const thread = await world.issue({ files: gate, title: `A ${"very".repeat(30)} long title` });
  await parked(thread);
  const page = await asOperator("/runs", { viewport: { width: 360, height: 700 } });
  const overflow = () => page.evaluate(() => document.documentElement.scrollWidth - innerWidth);
  await page.getByLabel("Repository").selectOption(thread.repo.fullName);
  await page.getByLabel("Status").selectOption("failed");
  await sees(page, "No runs match");
  await page.goBack();
  await page.reload();
  await sees(page, "1 run");
  expect(await page.getByLabel("Repository").inputValue()).toBe(thread.repo.fullName);
  expect(await overflow()).toBeLessThanOrEqual(0);

  await page.keyboard.press("j");
  await page.keyboard.press("Enter");
  await page.getByLabel("A reason, if you deny").fill("Not on a Friday");
  expect(await overflow()).toBeLessThanOrEqual(0);
  await press(page, "Deny");
  expect((await thread.ended()).text).toMatch(/`admin` denied.*Not on a Friday/);
});

test("a failed run shows all of why", async () => {
  const files = { "package.json": "{}" };
  const thread = await world.issue({
    files,
    config: { setup: "echo The lockfile is $((6 * 7)) days old; exit 1" },
    turns: [bash("true"), done],
  });
  const page = await asOperator(`/runs/${(await thread.run()).runId}`);
  expect(await page.locator(".notice.bad").textContent()).toMatch(
    /failed.*The lockfile is 42 days old.*Set setup.*none\..*work that out\.$/s,
  );
});

test("markup and terminal escapes show as text, and secrets do not show", async () => {
  const markup = `<img src=x onerror="document.title='run'"><script>document.title='run'</script><b>bold</b>`;
  const key = world.env.GROQ_API_KEY;
  const text = `${markup} \x1b[31mred\x1b[0m\x1b]0;title\x07 ${key.slice(0, 9)}\x1b[1m${key.slice(9)}`;
  const turns = [
    { ...write("pagé.\u202e.js", `${markup}\n`), text },
    bash("cat pag*.js; printf '\\033[32mgreen\\033[0m'"),
    call("ask", { question: `Is ${markup} fine in <details>?` }),
    held(done),
  ];
  const thread = await world.issue({ title: markup, turns });
  const page = await asOperator(`/runs/${await parked(thread, "@kody implement")}`);
  const isInert = async () => expect(await page.locator("main :is(img, script, b)").count()).toBe(0);

  expect(await page.locator("h1").textContent()).toBe(markup);
  expect(await page.locator(".said").textContent()).toBe(`${markup} red [redacted]`);
  expect(await page.locator(".waiting .prose").textContent()).toBe(`❓ Is ${markup} fine in <details>?`);
  await page.locator("summary", { hasText: "cat pag*.js" }).click();
  expect(await page.locator("pre", { hasText: "bold" }).textContent()).toContain(`${markup}\ngreen`);
  await isInert();
  await follow(page, "Changes");
  expect(await page.locator(".line.add .code").textContent()).toBe(markup);
  expect(await page.locator(".path").textContent()).toBe("pagé.\\342\\200\\256.js");
  await isInert();

  await page.getByLabel("Your answer").fill("It is.");
  await press(page, "Answer");
  expect(JSON.stringify((await turns[3].reached).messages)).toContain("admin answers:\\nIt is.");
  await thread.run("@kody cancel");
});
