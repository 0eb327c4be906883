import { readFile, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { person } from "../../sim/github/person.ts";
import { httpError, startModel } from "../../sim/model/index.ts";
import { freePort } from "../../sim/redis-process.ts";
import { eventually, kody, MODEL, outsideWorld, tempFolder } from "../cli/support.ts";
import { useBrowser } from "../support/browser.ts";
import { bash, done, fixBug, held, project } from "../support/project.ts";
import { useRedis } from "../support/shared-redis.ts";

const openPage = useBrowser();
const redis = useRedis();
const setupLink = /(http:\S+\/setup\?token=\w+)/;

const alerts = (page, text) => page.getByRole("alert").filter({ hasText: text }).waitFor();
const press = (page, name) => page.getByRole("button", { name }).click();

async function chooseModel(page, { GROQ_API_KEY, GROQ_BASE_URL }, key = GROQ_API_KEY) {
  await page.getByLabel(/^Model/).fill(MODEL);
  await page.getByLabel("API key").fill(key);
  await page.getByLabel("Base URL").fill(GROQ_BASE_URL);
  await press(page, "Test and save");
}

test("set-up makes an organisation's App, tests the model, and the web and a waiting worker go live", async () => {
  const cwd = await tempFolder();
  const { github, model, modelEnv } = await outsideWorld();
  const shared = { REDIS_URL: redis.url, KODY_SETTINGS_DIR: join(cwd, "settings") };
  const web = kody(["serve", "--role", "web"], { cwd, env: { ...shared, KODY_DATA_DIR: "web" } });
  const worker = kody(["serve", "--role", "worker"], { cwd, env: { ...shared, KODY_DATA_DIR: "worker" } });
  const link = await web.prints(setupLink);
  const { origin } = new URL(link);
  const workerUrl = await worker.prints(/"url":"([^"]+)".*waiting for set-up/);

  const statusOf = async (url, method = "GET") => (await fetch(url, { method })).status;
  const paths = ["/healthz", "/readyz", "/setup", "/setup?token=wrong", "/setup/created?state=x&code=y"];
  expect(await Promise.all(paths.map((path) => statusOf(origin + path)))).toEqual([200, 503, 403, 403, 403]);
  expect(await statusOf(`${origin}/setup/model`, "POST")).toBe(403);
  expect((await fetch(`${origin}/assets/style.css`)).headers.get("cache-control")).toMatch(/max-age=[1-9]/);
  expect([await statusOf(`${workerUrl}/healthz`), await statusOf(`${workerUrl}/setup`)]).toEqual([200, 404]);

  const page = await openPage();
  await page.goto(link);
  await page.getByLabel("GitHub's address").fill(github.url);
  await page.getByLabel("Organisation").fill('<b>"acme"</b>');
  await press(page, "Continue");
  expect(await page.getByRole("alert").textContent()).toContain("organisation's name");
  expect(await page.getByLabel("Organisation").inputValue()).toBe('<b>"acme"</b>');
  await page.getByLabel("Organisation").fill(" @acme ");
  await page.getByLabel("Kody's address").fill(model.url);
  await press(page, "Continue");
  await alerts(page, `Kody's address does not lead here: something else answers at ${model.url}`);
  await page.getByLabel("Kody's address").fill(origin);
  await press(page, "Continue");
  await page.getByRole("button", { name: "Continue to GitHub" }).waitFor();
  await page.goBack();
  await expect.poll(() => page.getByLabel("Organisation").inputValue()).toBe("@acme");
  await press(page, "Continue");
  await press(page, "Continue to GitHub");
  await press(page, "Create GitHub App");

  await chooseModel(page, modelEnv, "a-wrong-key");
  await alerts(page, "Groq refused the API key");
  await chooseModel(page, { ...modelEnv, GROQ_BASE_URL: modelEnv.GROQ_BASE_URL.replace(/\/v1$/, "") });
  await alerts(page, `The base URL lacks /v1 at its end. Write ${modelEnv.GROQ_BASE_URL}.`);
  // From here on the key is not typed again.
  await page.getByLabel("Base URL").fill(modelEnv.GROQ_BASE_URL);
  model.fail("groq/typo", httpError(404, "The model `typo` does not exist."));
  await page.getByLabel(/^Model/).fill(`${MODEL}, groq/typo`);
  await press(page, "Test and save");
  await alerts(page, "Groq has no model named typo");
  await page.getByLabel(/^Model/).fill(MODEL);
  await page.getByRole("button", { name: "Test and save" }).dblclick();

  const install = page.getByRole("link", { name: "Install on GitHub" });
  await install.waitFor();
  await page.reload();
  await install.waitFor();
  expect(page.url()).toBe(`${origin}/`);
  // Neither the link nor its form signs anyone else in.
  const again = { method: "POST", body: new URLSearchParams({ model: MODEL }), headers: { accept: "text/html" } };
  expect((await fetch(link.replace("/setup", "/setup/model"), again)).url).toContain("/sign-in");
  await install.click();
  expect(await web.ready()).toBe(origin);
  expect(await worker.ready()).toBe(workerUrl);
  await press(page, "Install");
  await page.getByText("No runs yet").waitFor();
  expect(await (await fetch(link)).text()).not.toContain("Organisation");

  const file = join(shared.KODY_SETTINGS_DIR, "settings.json");
  const owned = [shared.KODY_SETTINGS_DIR, file, join(shared.KODY_SETTINGS_DIR, "admin-token")];
  expect(await Promise.all(owned.map(async (path) => (await stat(path)).mode & 0o777))).toEqual([0o700, 0o600, 0o600]);
  expect(JSON.parse(await readFile(file, "utf8"))).toMatchObject({ format: 1, app: { APP_ID: github.env.APP_ID } });

  const repo = await person(github, "ada").createRepo({ org: "acme", name: "shop", files: project });
  model.script("Totals", [bash(`cat ${file}`), fixBug, done]);
  await repo.openIssue({ title: "Totals" });
  await repo.comment(1, "@kody implement");
  const pull = await github.until(async () => (await repo.pulls())[0]);
  expect(pull.user.login).toBe("kody-for-acme[bot]");
  expect(model.requestsFor("Totals")[1].results[0].output).toContain("No such file");

  // The provider revokes the key in the middle of a run. The operator gives another, which the same run then uses.
  const second = await startModel();
  onTestFinished(() => second.close());
  const working = held(bash("true"));
  model.script("Rounding", [working]);
  second.script("Rounding", [bash("true"), fixBug, done]);
  const { number } = await repo.openIssue({ title: "Rounding" });
  await repo.comment(number, "@kody implement");
  await working.reached;
  model.fail(MODEL, httpError(401, "Invalid API Key"));
  await page.getByRole("link", { name: "Health" }).click();
  await page
    .getByRole("listitem")
    .filter({ hasText: /key refused.*at \/settings/ })
    .waitFor();
  await page.getByRole("link", { name: "Overview" }).click();
  await page.getByText("key refused").waitFor();

  await page.getByRole("link", { name: "Settings" }).click();
  const { GROQ_BASE_URL } = second.env("groq");
  await page.getByLabel("Base URL").fill(GROQ_BASE_URL);
  await press(page, "Test and save");
  await alerts(page, "Give the API key again");
  await page.getByLabel("API key").fill("a-wrong-key");
  await press(page, "Test and save");
  await alerts(page, "Groq refused the API key");
  expect(await page.getByLabel("API key").getAttribute("aria-invalid")).toBe("true");
  expect(await page.getByLabel("Base URL").inputValue()).toBe(GROQ_BASE_URL);
  await page.getByLabel("Base URL").fill(`${second.url}/v1`);
  await page.getByLabel("API key").fill("the-second-key");
  await press(page, "Test and save");
  await page.getByText("1 model answered. Saved").waitFor();
  await page.getByRole("region", { name: "Changes" }).getByText("Groq, API key: set").waitFor();
  working.release();
  await github.until(async () => (await repo.pulls())[1]);
  expect([model, second].map((server) => server.requestsFor("Rounding").length)).toEqual([1, 2]);
  await page.getByRole("link", { name: "Overview" }).click();
  await page.getByText(/^answered/).waitFor();

  const token = (await readFile(owned[2], "utf8")).trim();
  expect(web.output()).toContain(owned[2]);
  for (const secret of [token, modelEnv.GROQ_API_KEY, "the-second-key", github.env.GITHUB_CLIENT_SECRET])
    expect(web.output() + worker.output()).not.toContain(secret);
});

test("a set-up that is cut off goes on after a restart, and once finished is not offered again", async () => {
  const cwd = await tempFolder();
  const { github, modelEnv } = await outsideWorld();
  const env = { GITHUB_SERVER_URL: github.url, PORT: String(await freePort()) };
  const first = kody(["serve"], { cwd, env });
  const page = await openPage();
  await page.goto(await first.prints(setupLink));
  expect(await page.getByLabel("GitHub's address").isEditable()).toBe(false);
  await press(page, "Continue");
  await press(page, "Continue to GitHub");
  await page.getByRole("button", { name: "Create GitHub App" }).waitFor();
  expect((await first.stop()).exitCode).toBe(0);

  const second = kody(["serve"], { cwd, env });
  await second.prints(setupLink);
  await press(page, "Create GitHub App");
  await page.getByLabel("API key").waitFor();
  // Another process that shares the settings finishes it, and this one's set-up closes too.
  const other = kody(["serve", "--role", "web"], { cwd, env: { REDIS_URL: redis.url } });
  await page.goto(await other.prints(setupLink));
  await chooseModel(page, modelEnv);
  await page.getByRole("link", { name: "Install on GitHub" }).waitFor();
  await second.ready();
  await Promise.all([second.stop(), other.stop()]);

  const third = kody(["serve"], { cwd });
  const url = await third.ready();
  expect(third.output()).not.toMatch(setupLink);
  const token = (await readFile(join(cwd, ".kody-data/settings/admin-token"), "utf8")).trim();
  await eventually(
    async () => (await fetch(`${url}/api/runs`, { headers: { authorization: `Bearer ${token}` } })).ok,
  ).toBe(true);

  // From a subfolder, `doctor` finds this Kody, and asks it.
  const doctor = async () =>
    (await kody(["doctor"], { cwd: join(cwd, ".kody-data/settings") }).ended).all.replace(/\s+/g, " ");
  await writeFile(join(cwd, ".env"), "GROQ_API_KEY=given-after-the-start\n");
  expect(await doctor()).toMatch(
    /✓ Service is running, with 1 worker.*\.env has changed.*✓ Model .*Kody is running, and/,
  );
  await third.stop();
  expect(await doctor()).toMatch(/✗ Service Kody is not running.*✗ Model .*2 checks failed/);
});
