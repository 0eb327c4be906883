import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { call, submit } from "../../../sim/model/index.ts";
import { gate, parked } from "../../server/support.ts";
import { attempt, byAttempt } from "../../support/attempts.ts";
import { byRole, rolesAsked } from "../../support/flows.ts";
import { scriptProfile } from "../../support/profiles.ts";
import { bash, done, fixBug, fixed, held, write } from "../../support/project.ts";
import {
  asMember,
  asOperator,
  authorize,
  eventually,
  follow,
  hasStatus,
  latches,
  openPage,
  press,
  runOf,
  sees,
  world,
} from "./setup.ts";

test("the install, the model, a command, a gate and a script are each named while they last, with their output as it comes", async () => {
  const waiting = (name) => `echo ${name} says $((6 * 7)); until [ -e ${latches()}/${name} ]; do sleep 0.1; done`;
  const release = (name) => writeFile(join(latches(), name), "");
  const thinking = held(bash(waiting("command")));
  const config = { setup: waiting("install"), quality: { testUnit: waiting("gate") } };
  const turns = [call("read", { path: "src/total.js" }), thinking, fixBug, done];
  const files = scriptProfile("go", `echo ${world.env.GROQ_API_KEY} >&2; echo KODY_REASON=x; ${waiting("script")}`);
  const thread = await world.issue({ config, files, turns });
  await thread.comment("@kody implement");
  const page = await asOperator(`/runs/${await runOf(thread)}`);
  const now = page.getByLabel("What the run is doing");
  const shows = (text, output) =>
    now
      .locator("details", { hasText: text })
      .filter({ has: page.getByRole("img", { name: "Under way" }), hasText: output })
      .waitFor();

  await shows("Installing dependencies", "install says 42");
  await release("install");
  await thinking.reached;
  await sees(now, "Waiting for the model");
  expect(await now.textContent()).not.toContain("read src/total.js");
  thinking.release();
  await shows("bash", "command says 42");
  await release("command");
  await follow(page, "Gates");
  await page.locator(".panel pre", { hasText: "gate says 42" }).waitFor();
  await release("gate");
  await hasStatus(page, "Succeeded");

  const scripted = await world.issue({ repo: thread.repo });
  await scripted.comment("@kody go");
  await page.goto(`${world.kody.url}/runs/${await runOf(scripted)}`);
  await shows("Running go.sh", "script says 42");
  await expect.poll(() => now.locator("pre").last().textContent()).toMatch(/^script says 42\n\[redacted\]\n?$/);
  await release("script");
  await hasStatus(page, "Succeeded");
});

test("a patch is exact, and only the file that is not UTF-8 is shown as such", async () => {
  const example = `const key = "${"AKIA"}IOSFODNN7EXAMPLE";\n`;
  const files = { "src/aws.js": `${example}export default 1;\n` };
  const changes = [
    "sed -i 's/default 1/default 2/' src/aws.js",
    "printf 'caf\\351\\n' > latin.txt",
    "head -c 200000 /dev/zero | tr '\\0' x > src/min.js",
    `echo ${world.env.KODY_ADMIN_TOKEN} > token.txt`,
  ];
  const turns = [fixBug, bash(changes.join("; ")), call("ask", { question: "Go on?" })];
  const thread = await world.issue({ files, turns });
  const page = await asOperator(`/runs/${await parked(thread, "@kody implement")}?tab=changes`);

  await page.getByLabel("Changed files").getByRole("button", { name: "src/total.js" }).click();
  await page.locator(".line.add", { hasText: fixed.trim() }).waitFor();
  expect(await page.locator(".file", { hasText: "not UTF-8" }).locator(".path").allTextContents()).toEqual([
    "latin.txt",
  ]);
  await sees(page, "Show 199,500 more characters");
  expect(await page.evaluate(() => document.documentElement.scrollHeight)).toBeLessThan(3000);

  const [download] = await Promise.all([page.waitForEvent("download"), follow(page, "Download patch")]);
  const cwd = join(world.folder, "applied");
  await execa("git", ["init", "-q", cwd]);
  await execa("mkdir", ["src"], { cwd });
  for (const path of ["src/aws.js", "src/total.js"]) await writeFile(join(cwd, path), await thread.repo.read(path));
  await execa("git", ["apply", await download.path()], { cwd });
  expect(await readFile(join(cwd, "src/aws.js"), "utf8")).toBe(`${example}export default 2;\n`);
  expect(await readFile(join(cwd, "latin.txt"), "latin1")).toBe("café\n");
  expect(await readFile(join(cwd, "token.txt"), "utf8")).toBe("[redacted]\n");
  await thread.run("@kody cancel");
});

test("a flow's plan is rendered, a denied one is redone, a blocked step goes on, and its page has the whole change", async () => {
  const plan = (what) =>
    submit({ summary: `## Steps\n\n1. ${what}\n2. Test it\n\n| File | Why |\n|---|---|\n| a | b |\n\n<!-- aside -->` });
  const finding = { severity: "major", path: "src/total.js", line: 1, title: "No notes" };
  let reviews = 0;
  const turns = byRole({
    research: [submit({ summary: "It subtracts." })],
    plan: [({ prompt }) => plan(prompt.includes("Too slow") ? "Add quickly" : "Add slowly")],
    implement: [
      ({ messages }) =>
        JSON.stringify(messages).includes("Use plus") ? fixBug : submit({ summary: "Which sign?", blocked: true }),
      () => submit({ summary: `It adds. ${thread.tag}` }),
    ],
    review: [
      () => submit({ summary: "Read.", ...(reviews++ ? { findings: [], fixed: [1] } : { findings: [finding] }) }),
    ],
    fix: [write("NOTES.md"), submit({ summary: "Noted.", replies: [{ thread: 1, text: "Done." }] })],
  });
  const thread = await world.issue({
    turns: (request) => (typeof turns(request) === "function" ? turns(request)(request) : turns(request)),
  });
  const page = await asOperator(`/runs/${await parked(thread, "@kody feature --approve-plan")}`);
  await page.getByRole("listitem").filter({ hasText: "Add slowly" }).waitFor();
  await page.getByRole("columnheader", { name: "Why" }).waitFor();
  await sees(page, "<!-- aside -->");

  await page.getByLabel("A reason, if you deny").fill("Too slow");
  await press(page, "Deny");
  await press(page, "Retry from Plan");
  await page.getByRole("listitem").filter({ hasText: "Add quickly" }).waitFor();
  await press(page, "Approve");

  await page.locator(".notice.bad", { hasText: "Which sign?" }).waitFor();
  await page.getByLabel("What to do differently").fill("Use plus");
  await press(page, "Retry from Implement");
  await hasStatus(page, "Succeeded");
  expect(rolesAsked(thread)).toEqual(["research", "plan", "plan", "implement", "implement", "review", "fix", "review"]);

  const steps = ["Research", "Plan", "Plan-approval", "Implement", "Review", "Fix", "Review, round 2"];
  await expect.poll(() => page.locator(".steps .clipped").allTextContents()).toEqual(steps);
  expect(await page.locator(".transcript").textContent()).not.toContain("review#2");
  expect(await page.getByRole("link", { name: "Pull request 2" }).getAttribute("href")).toBe(
    (await thread.pull()).html_url,
  );
  await follow(page, "Changes");
  await eventually(async () =>
    expect(await page.locator(".path").allTextContents()).toEqual(["NOTES.md", "src/total.js"]),
  );

  await thread.repo.merge(2, "squash");
  const results = await asMember(thread.repo.owner, "/results");
  await results.getByLabel("Merged", { exact: true }).filter({ hasText: "100%" }).waitFor();
  await results.getByLabel("Findings acted on").filter({ hasText: "1 of 1" }).waitFor();
});

test("red gates show the thread's advice, and a retry goes on with the work so far", async () => {
  const hasNote = ({ messages }) => JSON.stringify(messages).includes("Look at the sign");
  const turns = (request) => {
    if (request.turn === 0) return write("NOTES.md");
    return hasNote(request) && !JSON.stringify(request.messages).includes("a + b") ? fixBug : done;
  };
  const thread = await world.issue({ turns });
  const page = await asOperator(`/runs/${(await thread.run()).runId}`);
  expect(await page.locator(".notice.bad").textContent()).toMatch(/Gates failed.*@kody <what to try>/s);
  await page.getByLabel("What to do differently").fill("Look at the sign");
  await press(page, "Retry with the work so far");
  await hasStatus(page, "Succeeded");
  const pull = await thread.pull();
  expect([pull.draft, await thread.repo.read("NOTES.md", pull.head.ref)]).toEqual([false, "NOTES.md\n"]);
  expect(rolesAsked(thread)).toEqual(["implement"]);
});

test("typing outlasts a send, a question and its answer; the transcript keeps its place; a double click only cancels", async () => {
  const reads = Array.from({ length: 25 }, (_, at) => call("glob", { pattern: `*${at}` }));
  const [asking, last] = [held(call("glob", { pattern: "src/*" })), held(done)];
  const thread = await world.issue({ turns: [...reads, asking, call("ask", { question: "Which one?" }), last] });
  await thread.comment("@kody implement");
  await asking.reached;
  const id = await runOf(thread);
  const page = await asOperator(`/runs/${id}`);
  const message = page.getByLabel("Message to the agent");

  await message.fill("First.");
  const sending = held(undefined);
  await page.route("**/messages", (route) => sending().then(() => route.continue()));
  await page.keyboard.press("Enter");
  await sending.reached;
  await page.keyboard.type("or ");
  sending.release();
  await eventually(async () => expect(await message.inputValue()).toBe("or "));
  asking.release();
  await sees(page, "Waiting for an answer");
  await page.keyboard.type("rather");
  expect([await message.inputValue(), page.url()]).toEqual(["or rather", `${world.kody.url}/runs/${id}`]);
  expect(await page.locator(".transcript").evaluate((box) => box.scrollTop)).toBeGreaterThan(100);

  await page.getByLabel("Your answer").fill("The blue");
  await thread.comment("@kody the red");
  await eventually(async () => expect(await message.inputValue()).toBe("or rather\nThe blue"));

  await last.reached;
  await page.getByRole("button", { name: "Cancel run" }).dblclick({ delay: 200 });
  await hasStatus(page, "Cancelled");
  await thread.ended();
  expect(await page.locator(".transcript").textContent()).not.toContain("Retried");
  expect(await page.locator(".transcript").evaluate((box) => box.scrollTop)).toBeGreaterThan(100);
  expect(await message.inputValue()).toBe("or rather\nThe blue");
});

test("two tabs sign in together, and a run appears once the viewer may see its repository", async () => {
  const [known, later] = await Promise.all([world.repo(), world.issue({ files: gate, title: "Brand new" })]);
  const [id] = await Promise.all([parked(later), known.addCollaborator("bo")]);
  const first = await openPage();
  const tabs = [first, await first.context().newPage()];
  for (const tab of tabs) {
    await tab.goto(`${world.kody.url}/runs/${id}`);
    await follow(tab, "Sign in with GitHub");
  }
  for (const tab of tabs) {
    await authorize(tab, "bo");
    await sees(tab, "There is no such run");
  }
  await later.repo.addCollaborator("bo");
  await sees(tabs[1], "Brand new");
  await later.run("@kody cancel");
});

test("attempts are compared, each has its transcript, and a turn of one that lost is gone back to with a note", async () => {
  const lists = [attempt("5"), attempt("a + b")];
  const thread = await world.issue({ turns: byAttempt(lists, submit({ best: 2, reason: "<b>It adds.</b>" })) });
  const { runId } = await thread.run("@kody implement --attempts 2");
  const page = await asOperator(`/runs/${runId}?tab=attempts`);
  await sees(page, "Attempt 2 was chosen:");
  await sees(page, "<b>It adds.</b>");
  await page.getByRole("row", { name: "Result Passed Passed" }).waitFor();
  await page.locator("summary", { hasText: "Made it 5." }).click();
  await sees(page, "(a, b) => 5;");

  await follow(page, "Transcript");
  await page.getByRole("button", { name: "Attempt 1" }).click();
  await page.getByRole("button", { name: "Retry from here" }).last().click();
  await page.getByLabel("A note for the agent").fill("Keep the five.");
  await page.getByRole("button", { name: /^Go back to turn \d/ }).click();
  await thread.ended();
  await page.getByRole("button", { name: "Attempt 1, chosen" }).waitFor();
  await sees(page, "Keep the five.");
  expect(await thread.repo.read("src/total.js", (await thread.pull()).head.sha)).toContain("=> 5");
});
