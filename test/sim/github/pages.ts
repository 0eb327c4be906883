import { createHash } from "node:crypto";
import { expect, test } from "vitest";
import { person } from "../../../sim/github/person.ts";
import { useGitHub } from "./setup.ts";

const sim = useGitHub();

const post = (path, fields, headers = {}) =>
  fetch(sim.github.url + path, { method: "POST", body: new URLSearchParams(fields), headers, redirect: "manual" });
const returned = (response) => Object.fromEntries(new URL(response.headers.get("location")).searchParams);

test("a person signs in with PKCE, and sees the repositories that they were added to", async () => {
  const { github, ana, repo, installation } = await sim.scene();
  await ana.createRepo({ name: "other" });
  await repo.addCollaborator("bo");
  const { GITHUB_CLIENT_ID: client_id, GITHUB_CLIENT_SECRET: client_secret } = github.env;
  const challenge = {
    code_challenge: createHash("sha256").update("proof").digest("base64url"),
    code_challenge_method: "S256",
  };
  const request = { client_id, redirect_uri: `${github.webhookUrl}/back`, state: '"><b>', ...challenge };
  const page = await (await fetch(`${github.url}/login/oauth/authorize?${new URLSearchParams(request)}`)).text();
  expect([page.includes("Authorize"), page.includes("<b>")]).toEqual([true, false]);
  const authorize = async () => returned(await post("/login/oauth/authorize", { ...request, login: "bo" }));
  const exchange = async (fields) =>
    (
      await post("/login/oauth/access_token", { client_id, client_secret, ...fields }, { accept: "application/json" })
    ).json();

  expect((await exchange({ code: (await authorize()).code, code_verifier: "wrong" })).error).toBe(
    "bad_verification_code",
  );
  const { code, state } = await authorize();
  const { access_token, refresh_token } = await exchange({ code, code_verifier: "proof" });
  expect([state, (await exchange({ code, code_verifier: "proof" })).error]).toEqual([
    request.state,
    "bad_verification_code",
  ]);
  const bo = person(github, access_token);
  expect((await bo.request("GET", "/user")).login).toBe("bo");
  expect((await bo.request("GET", "/user/installations")).installations).toMatchObject([{ id: installation.id }]);
  const { repositories } = await bo.request("GET", `/user/installations/${installation.id}/repositories`);
  expect(repositories).toMatchObject([{ name: "shop", permissions: { push: true, admin: false } }]);
  github.advanceClock(8 * 3_600_000);
  await expect(bo.request("GET", "/user")).rejects.toThrow("401");
  expect(await exchange({ grant_type: "refresh_token", refresh_token })).toHaveProperty("access_token");
});

test.each([
  ["/settings/apps/new", "kody-operator"],
  ["/organizations/acme/settings/apps/new", "acme"],
])("a manifest sent to %s becomes an App that can be renamed and installed", async (path, owner) => {
  const { github } = sim;
  const url = github.webhookUrl;
  const manifest = JSON.stringify({ name: "Kody", url, hook_attributes: { url }, redirect_url: url, setup_url: url });
  expect((await post(path, { manifest: "{}" })).status).toBe(422);
  expect(await (await post(`${path}?state=s`, { manifest })).text()).toContain('name="state" value="s"');
  const { code, state } = returned(await post(path, { manifest, state: "s", name: "Our Kody" }));
  const convert = () => post(`/app-manifests/${code}/conversions`, {});
  const app = await (await convert()).json();
  expect(app).toMatchObject({ slug: "our-kody", owner: { login: owner }, pem: github.env.PRIVATE_KEY });
  expect([state, (await convert()).status]).toEqual(["s", 404]);

  for (const apps of ["apps", "github-apps"]) {
    expect(await (await fetch(`${github.url}/${apps}/our-kody/installations/new`)).text()).toContain(
      "Install Our Kody",
    );
  }
  const { installation_id } = returned(await post("/apps/our-kody/installations/new", { login: owner }));
  expect(Number(installation_id)).toBe(github.installation(owner).id);
});
