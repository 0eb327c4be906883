import { expect, onTestFinished, test } from "vitest";
import { startGitHub } from "../../../sim/github/index.ts";
import { placementOf } from "../../../src/server/setup/forms.ts";
import { convertCode, manifestFor, registrationUrl } from "../../../src/server/setup/manifest.ts";

const submit = (url, fields) => fetch(url, { method: "POST", body: new URLSearchParams(fields), redirect: "manual" });

test("an App is private and lacks the Workflows permission, unless the form says otherwise", async () => {
  const github = await startGitHub();
  onTestFinished(() => github.close());
  github.addMember("acme", "ana");

  async function register(ticked) {
    const fields = { organization: "acme", GITHUB_SERVER_URL: github.url, KODY_PUBLIC_URL: "https://kody.test" };
    const placement = placementOf({ ...fields, ...ticked });
    const manifest = await manifestFor(placement, "https://kody.test");
    const back = await submit(registrationUrl(placement, "s"), { manifest: JSON.stringify(manifest), name: "Kody" });
    const { client_id } = await convertCode(github.url, new URL(back.headers.get("location")).searchParams.get("code"));
    const signIn = async (login) => (await submit(`${github.url}/login/oauth/authorize`, { client_id, login })).status;
    return [manifest.public, manifest.default_permissions.workflows, await signIn("ana"), await signIn("outsider")];
  }

  expect(await register({})).toEqual([undefined, undefined, 302, 404]);
  expect(await register({ isPublicApp: "on", withWorkflows: "on" })).toEqual([true, "write", 302, 302]);
});
