import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { storedAdminToken } from "../../src/config/admin-token.ts";
import { githubUrls } from "../../src/config/github-urls.ts";
import { serverConfigSchema } from "../../src/config/server-config.ts";
import { readBaseSettings } from "../../src/config/settings.ts";
import { storeSettings } from "../../src/config/stored-settings.ts";
import { serviceVariables, settingNames } from "../../src/config/variables.ts";
import { packagePath } from "../../src/paths.ts";
import { modelVariables } from "../../src/server/setup/forms.ts";
import { installationUrl, NOWHERE, webhookUrlFor } from "../../src/server/setup/manifest.ts";
import { tempFolder } from "./support.ts";

test("docs/operating.md has every setting with its default, and every key of the server config", async () => {
  const page = await readFile(packagePath("docs/operating.md"), "utf8");
  const rows = new Map(
    [...page.matchAll(/^\| `([A-Z_]+)` +\|([^|]*)\|/gm)].map(([, name, value]) => [name, value.trim()]),
  );
  expect([...rows.keys()].sort()).toEqual([...settingNames, "KODY_MODEL", "KODY_MODEL_IDLE_MS"].sort());
  for (const [name, value] of Object.entries(serviceVariables.parse({})))
    expect(rows.get(name)).toBe(`\`${value === true ? "on" : value}\``);

  const { shape } = serverConfigSchema;
  const keys = [shape, shape.repositories.unwrap().valueType.shape, shape.sandbox.unwrap().shape].flatMap(Object.keys);
  for (const key of keys) expect(page).toMatch(new RegExp(`^\\| \`([\\w.*]+\\.)?${key}\``, "m"));

  const example = await readFile(packagePath(".env.example"), "utf8");
  for (const [, name] of example.matchAll(/^#? ?(\w+)=/gm))
    expect(rows.has(name) || name.endsWith("_API_KEY"), name).toBe(true);
});

test("the environment wins over stored settings, an empty variable does not, and another App gets none of theirs", async () => {
  const KODY_SETTINGS_DIR = await tempFolder();
  const app = { APP_ID: "1", GITHUB_CLIENT_SECRET: "stored", KODY_PUBLIC_URL: "https://stored.test" };
  const read = (environment = {}) => readBaseSettings({ KODY_SETTINGS_DIR, ...environment });
  await storeSettings(KODY_SETTINGS_DIR, { app, installUrl: "" });
  expect((await read()).isSetUp).toBe(false);
  await storeSettings(KODY_SETTINGS_DIR, { app, installUrl: "", model: { KODY_MODEL: "a/b" } });

  expect(await read({ APP_ID: " ", KODY_PUBLIC_URL: "" })).toMatchObject({
    isSetUp: true,
    publicUrl: app.KODY_PUBLIC_URL,
  });
  expect((await read({ KODY_PUBLIC_URL: "https://given.test/" })).publicUrl).toBe("https://given.test");
  expect((await read({ APP_ID: "2" })).environment).toEqual({ KODY_SETTINGS_DIR, APP_ID: "2", KODY_MODEL: "a/b" });

  await writeFile(join(KODY_SETTINGS_DIR, "settings.json"), JSON.stringify({ format: 2 }));
  await expect(read()).rejects.toThrow("a later version of Kody wrote this file");
});

test.for([
  ['{"format": 1 "app": {}}', "line 1, column 14: a comma is missing"],
  [{ model: { KODY_MODEL: ["a/b", "c/d"] } }, "model.KODY_MODEL: is a list; write one text with commas"],
])("a slip in settings.json is named, and the advice loses no key: %j", async ([content, problem]) => {
  const KODY_SETTINGS_DIR = await tempFolder();
  const text =
    typeof content === "string" ? content : JSON.stringify({ format: 1, app: {}, installUrl: "", ...content });
  await writeFile(join(KODY_SETTINGS_DIR, "settings.json"), text);
  const { message, hint } = await readBaseSettings({ KODY_SETTINGS_DIR }).catch((error) => error);
  expect(message).toContain(problem);
  expect(hint).toMatch(/^Correct that in the file.*Keep the file\. It holds the App's private key/);
  expect(hint).not.toMatch(/delete|default branch/i);
});

test.for([
  [{ KODY_PUBLIC_URL: "https://acme.test/kody" }, "KODY_PUBLIC_URL: must have no path"],
  [{ KODY_PUBLIC_URL: "acme.test" }, "KODY_PUBLIC_URL: must be a URL"],
  [{ KODY_STALL_MS: "9999999999" }, "KODY_STALL_MS: must be a whole number from 100 to 2147483647"],
])("%j is refused by name", async ([environment, message]) => {
  await expect(readBaseSettings({ KODY_DATA_DIR: await tempFolder(), ...environment })).rejects.toThrow(message);
});

test("processes that start together agree on one admin token", async () => {
  const folder = join(await tempFolder(), "settings");
  const tokens = await Promise.all(Array.from({ length: 8 }, () => storedAdminToken(folder)));
  expect([...new Set(tokens)]).toEqual([expect.stringMatching(/^[0-9a-f]{48}$/)]);
});

test.for([
  ["https://github.com", "https://api.github.com", "apps"],
  ["https://acme.ghe.com", "https://api.acme.ghe.com", "apps/shop"],
  ["https://git.acme.test", "https://git.acme.test/api/v3", "github-apps"],
])("%s and %s imply each other", ([serverUrl, apiUrl, apps]) => {
  expect([githubUrls({ serverUrl }), githubUrls({ apiUrl })]).toEqual(Array(2).fill({ serverUrl, apiUrl }));
  expect(installationUrl(serverUrl, { slug: "kody", owner: { login: "shop" } })).toBe(
    `${serverUrl}/${apps}/kody/installations/new`,
  );
});

test.for([
  ["https://github.com", "https://kody.acme.test", true],
  ["https://github.com", "http://localhost:3000", false],
  ["https://github.com", "http://[::1]:3000", false],
  ["https://github.com", "http://192.168.1.4:3000", false],
  ["https://github.com", "http://buildbox:3000", false],
  ["https://git.acme.test", "http://kody.internal", true],
  ["https://git.acme.test", "http://localhost:3000", false],
])("%s sends webhooks straight to %s: %s", ([serverUrl, publicUrl, isStraight]) => {
  expect(webhookUrlFor({ serverUrl, publicUrl })).toBe(isStraight ? `${publicUrl}/api/github/webhooks` : NOWHERE);
  expect(webhookUrlFor({ serverUrl, publicUrl, proxyUrl: "https://relay.test/a" })).toBe("https://relay.test/a");
});

test.for([
  [{ model: "gpt-5" }, {}, "as provider/model"],
  [{ model: "acme/big" }, {}, "give its base URL"],
  [{ model: "Claude/sonnet" }, {}, "API key for Anthropic"],
  [{ model: "groq/a, gpt-5", key: "typed" }, {}, 'Write "gpt-5" as provider/model'],
  [{ model: "groq/a, openai/b", key: "typed" }, {}, "The fallback openai/b needs a key of its own"],
  [{ model: "groq/a", key: "typed" }, { GROQ_API_KEY: "set" }, "GROQ_API_KEY is set in Kody's environment"],
])("set-up's model form refuses %j in its own words", ([fields, environment, message]) => {
  expect(() => modelVariables(fields, environment)).toThrow(message);
});
