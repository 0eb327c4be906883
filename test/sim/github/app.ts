import { Webhooks } from "@octokit/webhooks";
import { ProbotOctokit } from "probot";
import { expect, test } from "vitest";
import { person } from "../../../sim/github/person.ts";
import { jwt, useGitHub } from "./setup.ts";

const sim = useGitHub();

test("Probot's own client signs in as the App and as an installation", async () => {
  const { github, repo, installation } = await sim.scene({ private: true });
  const auth = { appId: github.env.APP_ID, privateKey: github.env.PRIVATE_KEY, installationId: installation.id };
  const octokit = new ProbotOctokit({ baseUrl: `${github.url}/api/v3`, auth, throttle: { enabled: false } });
  expect((await octokit.rest.apps.getAuthenticated()).data.slug).toBe("kody");
  const { data } = await octokit.rest.repos.getContent({
    owner: repo.owner,
    repo: "shop",
    path: "a.txt",
    mediaType: { format: "raw" },
  });
  expect(data).toBe("one\ntwo\nthree\n");
  const listed = await repo.person.request("GET", "/_sim/requests");
  expect(listed.at(-1)).toEqual({ method: "GET", path: `/repos/${repo.fullName}/contents/a.txt`, status: 200 });
});

test("a JWT must be signed, current and short-lived", async () => {
  const { github, kody } = await sim.scene();
  const now = Math.floor(Date.now() / 1000);
  const bad = [{ exp: now - 1 }, { exp: now + 3600 }, { iat: now + 300 }].map((claims) => jwt(github, claims));
  for (const token of [...bad, jwt(github).slice(0, -8), kody.person.login]) {
    await expect(person(github, token).request("GET", "/app")).rejects.toThrow("401");
  }
});

test("a token is long, can only narrow, and ends by revocation or after an hour", async () => {
  const { github, ana, repo, kody, mint, installation } = await sim.scene({ private: true });
  const other = await ana.createRepo({ name: "other", private: true });
  const token = await mint({ repositories: ["shop"], permissions: { contents: "read" } });
  expect(token).toMatch(/^ghs_\d+_[\w.-]{500,520}$/);
  expect(await repo.as(token).read("a.txt")).toContain("one");
  expect((await person(github, token).request("GET", "/installation/repositories")).total_count).toBe(1);
  await expect(repo.as(token).openIssue({ title: "x" })).rejects.toThrow("not accessible by integration");
  await expect(other.as(token).request("GET", "")).rejects.toThrow("404");
  await expect(mint({ permissions: { workflows: "write" } })).rejects.toThrow("422");
  await expect(mint({ repository_ids: [1] })).rejects.toThrow("422");
  installation.permissions.issues = "read";
  await expect(mint({ permissions: { issues: "write" } })).rejects.toThrow("422");
  await person(github, token).request("DELETE", "/installation/token");
  await expect(repo.as(token).tip()).rejects.toThrow("401");
  github.advanceClock(3_600_000);
  await expect(kody.tip()).rejects.toThrow("Bad credentials");
  expect(await repo.as(await mint()).tip()).toBe(await repo.tip());
});

test("suspending, removing a repository and uninstalling each end access and send a webhook", async () => {
  const { ana, app, repo, kody, mint, installation } = await sim.scene({ private: true });
  const path = `/app/installations/${installation.id}`;
  expect((await app.request("GET", `/repos/${repo.fullName}/installation`)).id).toBe(installation.id);
  await app.request("PUT", `${path}/suspended`);
  await expect(mint()).rejects.toThrow("suspended");
  expect((await app.request("GET", path)).suspended_at).not.toBeNull();
  await repo.openIssue({ title: "Unheard" });
  await app.request("DELETE", `${path}/suspended`);
  const selection = `/user/installations/${installation.id}/repositories/${(await kody.request("GET", "")).id}`;
  await ana.request("DELETE", selection);
  await expect(kody.request("GET", "")).rejects.toThrow("404");
  await ana.request("PUT", selection);
  await app.request("DELETE", path);
  await expect(kody.tip()).rejects.toThrow("401");
  await expect(app.request("GET", path)).rejects.toThrow("404");
  expect(await app.list("/app/installations")).not.toContainEqual(expect.objectContaining({ id: installation.id }));
  expect(await sim.eventNames()).toEqual([
    ...["installation.deleted", "installation.suspend", "installation.unsuspend"],
    ...["installation_repositories.added", "installation_repositories.removed"],
  ]);
});

test("a 304 costs no budget, and the 81st write in a minute is refused", async () => {
  const { github, repo, kody, token } = await sim.scene();
  const get = (more) =>
    fetch(`${github.url}/repos/${repo.fullName}`, { headers: { authorization: `token ${token}`, ...more } });
  const again = await get({ "if-none-match": (await get()).headers.get("etag") });
  expect([again.status, again.headers.get("x-ratelimit-remaining")]).toEqual([304, "4999"]);
  const write = () => kody.request("POST", "/git/blobs", { content: "x" });
  for (let count = 1; count <= 500; count++) {
    await write();
    if (count % 80 > 0) continue;
    await expect(write()).rejects.toThrow("secondary rate limit");
    github.advanceClock(60_000);
  }
  await expect(write()).rejects.toThrow("secondary rate limit");
});

test("faults strike the App alone, before or after its write", async () => {
  const { github, repo, kody } = await sim.scene();
  await repo.openIssue({ title: "Hi" });
  const refusals = {
    "error-before": "502",
    "error-after": "502",
    "secondary-limit": "secondary",
    "primary-limit": "API rate limit",
    forbidden: "403",
  };
  for (const [effect, message] of Object.entries(refusals)) {
    github.faults.request({ effect, method: "POST", path: /comments$/ });
    await repo.comment(1, "mine");
    await expect(kody.comment(1, effect)).rejects.toThrow(message);
  }
  expect((await repo.comments(1)).map(({ body }) => body).filter((body) => body !== "mine")).toEqual(["error-after"]);

  const held = github.faults.request({
    effect: "delay",
    until: github.until(async () => (await repo.issue(1)).state === "closed"),
  });
  const reading = kody.issue(1);
  await held.struck;
  await repo.close(1);
  expect((await reading).state).toBe("closed");
  await expect(github.until(() => false, { timeoutMs: 1 })).rejects.toThrow("latest requests");
});

test("the same seed strikes the same requests", async () => {
  const { github, kody } = await sim.scene();
  const outcomes = async (seed) => {
    const fault = github.faults.request({ effect: "error-before", probability: 0.5, seed });
    let pattern = "";
    for (let i = 0; i < 16; i++)
      pattern += await kody.tip().then(
        () => ".",
        () => "x",
      );
    fault.remove();
    return pattern;
  };
  const first = await outcomes(1);
  expect(await outcomes(1)).toBe(first);
  expect(await outcomes(2)).not.toBe(first);
});

test("deliveries are signed, can be dropped or repeated, and are listed and sent again by their exact id", async () => {
  const { github, app, repo } = await sim.scene();
  github.faults.delivery({ effect: "repeat", event: "issues.opened" });
  github.faults.delivery({ effect: "drop", event: "issue_comment" });
  await repo.openIssue({ title: "Twice" });
  const [first, second] = await sim.events();
  expect(second.headers["x-github-delivery"]).toBe(first.headers["x-github-delivery"]);
  const signer = new Webhooks({ secret: github.env.WEBHOOK_SECRET });
  expect(await signer.verify(first.body, first.headers["x-hub-signature-256"])).toBe(true);
  await repo.comment(1, "Lost");
  expect(await sim.events()).toEqual([]);

  const [, id] = /"id":(\d{19}),/.exec(await (await app.fetch("GET", "/app/hook/deliveries?per_page=1")).text());
  const lost = await app.request("GET", `/app/hook/deliveries/${id}`);
  expect(lost).toMatchObject({ status_code: 0, request: { payload: { comment: { body: "Lost" } } } });
  await app.request("POST", `/app/hook/deliveries/${id}/attempts`);
  expect(await sim.events()).toMatchObject([{ headers: { "x-github-delivery": lost.guid } }]);
  for (let i = 0; i < 100; i++) await github.sendWebhook("ping", { zen: `${i}` });
  expect((await app.list("/app/hook/deliveries")).map(({ guid }) => guid)).toEqual(
    github.deliveries.map(({ guid }) => guid).reverse(),
  );
  await app.request("PATCH", "/app/hook/config", { url: `${github.webhookUrl}/moved` });
  expect((await app.request("GET", "/app/hook/config")).url).toMatch(/moved$/);
});
