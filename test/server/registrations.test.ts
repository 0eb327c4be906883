import { rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readBaseSettings } from "../../src/config/settings.ts";
import { readStoredSettings } from "../../src/config/stored-settings.ts";
import { placementOf } from "../../src/server/setup/forms.ts";
import { manifestFor, NOWHERE, registrationUrl } from "../../src/server/setup/manifest.ts";
import { createRegistrations } from "../../src/server/setup/registrations.ts";
import { outsideWorld, tempFolder } from "../cli/support.ts";

/** The person has confirmed on GitHub, which is about to send them back. */
async function confirmed() {
  const { github } = await outsideWorld();
  const settings = await readBaseSettings({ KODY_SETTINGS_DIR: join(await tempFolder(), "settings") });
  const registrations = createRegistrations(settings, {});
  const form = { GITHUB_SERVER_URL: github.url, KODY_PUBLIC_URL: "https://kody.acme.test", isPrivate: "on" };
  const placement = placementOf(form);
  const state = await registrations.begin(placement);
  const manifest = await manifestFor(placement, "http://localhost:3000");
  const body = new URLSearchParams({ name: "Kody", manifest: JSON.stringify(manifest) });
  const answer = await fetch(registrationUrl(placement, state), { method: "POST", body, redirect: "manual" });
  const back = new URL(answer.headers.get("location"));
  const complete = (code = back.searchParams.get("code")) => registrations.complete(placement, code);
  return { github, settingsDir: settings.settingsDir, registrations, state, manifest, back, complete };
}

test("GitHub's code goes where the browser is, may come twice at once, and then closes the registration", async () => {
  const { github, settingsDir, registrations, state, manifest, back, complete } = await confirmed();
  expect([back.origin, manifest.hook_attributes.url]).toEqual(["http://localhost:3000", NOWHERE]);
  await expect(complete("wrong")).rejects.toMatchObject({ hint: expect.stringContaining("delete the new App") });
  expect(await registrations.find(state)).toBeDefined();

  await Promise.all([complete(), complete()]);
  expect((await readStoredSettings(settingsDir)).app).toMatchObject({
    APP_ID: github.env.APP_ID,
    KODY_PUBLIC_URL: "https://kody.acme.test",
    KODY_SWEEP_MS: "10000",
  });
  expect(await registrations.find(state)).toBeUndefined();
});

test("keys that could not be stored are stored on the next try", async () => {
  const { settingsDir, complete } = await confirmed();
  await rm(settingsDir, { recursive: true });
  await writeFile(settingsDir, "in the way");
  await expect(complete()).rejects.toMatchObject({ hint: expect.stringContaining("leave it running") });
  await rm(settingsDir);
  await complete();
  expect((await readStoredSettings(settingsDir)).app.PRIVATE_KEY).toContain("PRIVATE KEY");
});
