import { createServer } from "node:http";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { done, fixBug } from "../support/project.ts";
import { useWorld } from "../support/world.ts";

const SECRET = "registry-secret-4711";
const OWNERS = Array.from({ length: 40 }, (_, index) => `releaser${index}`);

/** Plays the package registry and the chat. A path that starts with `/hold` gets no answer the first time. */
const calls = [];
const arrivals = new EventTarget();
const outside = createServer((request, response) => {
  const isHeld = request.url.startsWith("/hold") && !calls.includes(request.url);
  calls.push(request.url);
  if (isHeld) arrivals.dispatchEvent(new Event("held"));
  else response.end();
});
beforeAll(() => new Promise((resolve) => outside.listen(0, "127.0.0.1", resolve)));
afterAll(() => void outside.close());
const host = () => `127.0.0.1:${outside.address().port}`;
const call = (path) => `curl -fsS --noproxy '' "http://${host()}/${path}"`;
const callsTo = (name) => calls.filter((url) => url.includes(`/${name}/`));

const world = useWorld({
  env: { KODY_LEASE_MS: "1500", KODY_SWEEP_MS: "1000" },
  serverConfig: () => ({
    hosts: [host()],
    repositories: Object.fromEntries(OWNERS.map((owner) => [`${owner}/shop`, { secrets: { TOKEN: SECRET } }])),
  }),
});

const manifest = (version) => `\uFEFF{\r\n\t"name": "shop",\r\n\t"version": "${version}"\r\n}`;
const owners = OWNERS.values();

/** Version 1.0.0 is tagged, and a fix has landed since. With `checks`, CI is required. */
async function project({ release = {}, rules = undefined, body = "Ship it.\r\n", ci = {}, quality = {} } = {}) {
  const config = { setup: "", ci: { settleSeconds: 0, ...ci }, release, quality };
  const repo = await world.repo({ owner: owners.next().value, config, files: { "package.json": manifest("1.0.0") } });
  const first = await repo.tip();
  await repo.request("POST", "/git/refs", { ref: "refs/tags/v1.0.0", sha: first });
  if (release.releaseBranch) await repo.request("POST", "/git/refs", { ref: "refs/heads/production", sha: first });
  const fix = await repo.push("main", { "a.txt": "a" }, { message: "fix(cart): add up totals, fixes #1 for @ana" });
  if (rules) await repo.protect("main", rules);
  const thread = await world.issue({ repo, title: "Release", body });

  const tags = async () => (await repo.request("GET", "/git/matching-refs/tags/")).slice(1);
  return {
    ...{ repo, thread, first, fix },
    releases: () => repo.list("/releases"),
    /** The commit under each new annotated tag. */
    async tagged() {
      const annotations = await Promise.all(
        (await tags()).map(({ object }) => repo.request("GET", `/git/tags/${object.sha}`)),
      );
      return Object.fromEntries(annotations.map(({ tag, object }) => [tag, object.sha]));
    },
    /** Starts a release, and gives its pull request once Kody waits for CI. */
    async start(command = "@kody release") {
      await thread.comment(command);
      await thread.shows("Waiting for CI on");
      return (await repo.pulls()).at(-1);
    },
    /** The pull request's head, once it is no longer `sha`. */
    headAfter: ({ number }, sha) =>
      thread.until(async () => {
        const { head } = await repo.pull(number);
        return head.sha !== sha && head.sha;
      }),
    async lastReply() {
      return (await thread.replies()).at(-1);
    },
  };
}

const needsCi = { checks: ["ci"] };

describe("a release on two branches with CI", () => {
  const commands = (name) => ({
    releaseBranch: "production",
    e2eCommand: `test -z "$TOKEN" && ${call(`${name}/e2e`)}`,
    publishCommand: `grep -q '"$VERSION"' package.json && ${call(`${name}/publish/$VERSION/$TOKEN`)}`,
    notifyCommand: call(`${name}/notify/$DEPLOY_PR_URL`),
  });

  async function expectReleased({ repo, thread, fix, tagged, releases, lastReply }, name, state) {
    expect(state.core).toMatchObject({
      status: "succeeded",
      phase: "shipped",
      lastOutcome: { type: "RELEASE_COMPLETED" },
    });
    const line = `- cart: add up totals, fixes #1 for @ana (${fix.slice(0, 7)})`;
    const posted = `### Fixes\n\n- cart: add up totals, fixes issue #1 for @\u200Bana (${fix.slice(0, 7)})`;
    const [release, deploy, ...more] = await repo.pulls();
    expect(more).toEqual([]);
    expect(release).toMatchObject({
      title: "chore: release v1.1.0",
      head: { ref: "release/v1.1.0" },
      merged_at: expect.any(String),
    });
    expect(deploy).toMatchObject({
      title: "deploy: main → production (v1.1.0)",
      state: "open",
      base: { ref: "production" },
    });
    expect(deploy.body).toContain(`<!-- kody-changelog-start -->\n## v1.1.0\n\n${posted}\n<!-- kody-changelog-end -->`);
    for (const { body } of [release, deploy]) expect(body).toMatch(/\nTracking-Issue: #1$/);

    expect(await tagged()).toEqual({ "v1.1.0": release.merge_commit_sha });
    expect(await releases()).toMatchObject([{ tag_name: "v1.1.0", body: posted, draft: false }]);
    expect(await repo.read("package.json")).toBe(manifest("1.1.0"));
    expect((await repo.read("CHANGELOG.md")).replace(/\d{4}-\d\d-\d\d/, "today")).toBe(
      `# Changelog\n\n## v1.1.0 — today\n\n### Fixes\n\n${line}\n`,
    );
    expect(callsTo(name)).toEqual([
      `/${name}/e2e`,
      `/${name}/publish/1.1.0/${SECRET}`,
      `/${name}/notify/${deploy.html_url}`,
    ]);
    expect(await repo.issue(1)).toMatchObject({
      state: "open",
      body: `Ship it.\r\n\n\n${thread.tag}\n\n<!-- kody-release-pr: #3 -->`,
    });
    expect((await repo.labels(1)).sort()).toEqual(["kody-flow:release", "kody:done"]);
    expect(await thread.replies()).toHaveLength(1);
    expect(await lastReply()).toContain(`CI passed on \`${release.head.sha.slice(0, 7)}\`: \`ci\``);
    expect(thread.modelRequests).toEqual([]);
  }

  test("runs end to end", async () => {
    const shop = await project({ release: commands("whole"), rules: needsCi });
    const pull = await shop.start("@kody release minor");
    expect(await shop.tagged()).toEqual({});
    await shop.repo.setStatus(pull.head.sha, "success");
    await expectReleased(shop, "whole", await shop.thread.ended());
  });

  test("ends the same when Kody is killed at each of its writes", { timeout: 240_000 }, async () => {
    const shop = await project({ release: commands("killed"), rules: needsCi });
    const { repo, thread } = shop;
    /** The write takes effect only once its sender is dead, so Kody never hears that it did. */
    function killAt(method, path) {
      let letThrough = () => {};
      const until = new Promise((resolve) => {
        letThrough = resolve;
      });
      const fault = world.github.faults.request({ effect: "delay", method, path, until });
      return async () => {
        await fault.struck;
        await world.kody.stop("SIGKILL");
        letThrough();
        await world.startKody();
      };
    }
    const issueEdit = () => killAt("PATCH", /issues\/1$/);
    const prepare = [killAt("POST", "git-receive-pack"), killAt("POST", /pulls$/), issueEdit()];
    const finish = [
      killAt("PUT", /merge$/),
      killAt("POST", /git\/tags$/),
      killAt("POST", /git\/refs$/),
      killAt("POST", /releases$/),
    ];
    finish.push(killAt("POST", /pulls$/), issueEdit());

    await thread.comment("@kody release minor");
    for (const kill of prepare) await kill();
    await thread.shows("Waiting for CI on");
    await repo.setStatus((await thread.pull()).head.sha, "success");
    for (const kill of finish) await kill();
    await expectReleased(shop, "killed", await thread.ended());
  });

  test("goes by stages too, and a stage that is repeated makes nothing twice", async () => {
    const { repo, thread, tagged, releases, lastReply } = await project({
      release: { ...commands("stages"), draftRelease: true },
    });
    const typeOf = async (command) => (await thread.run(command)).core.lastOutcome.type;
    expect(await typeOf("@kody release-prepare major")).toBe("RELEASE_PREPARE_COMPLETED");
    expect(await typeOf("@kody release-publish")).toBe("RELEASE_PUBLISH_FAILED");
    expect(await lastReply()).toContain("#2 is not merged yet");
    const merged = await repo.merge(2);
    expect(await typeOf("@kody release")).toBe("RELEASE_FAILED");
    expect(await lastReply()).toContain("`@kody release-publish` finishes that release");

    await repo.push("main", { "b.txt": "b" });
    for (const _ of [1, 2]) expect(await typeOf("@kody release-publish")).toBe("RELEASE_PUBLISH_COMPLETED");
    expect(await tagged()).toEqual({ "v2.0.0": merged });
    expect(await releases()).toMatchObject([{ draft: true }]);
    expect(callsTo("stages/publish")).toHaveLength(1);

    const deploy = await repo.openPull({ head: "main", base: "production", title: "Go live", body: "On Monday." });
    for (const _ of [1, 2]) expect(await typeOf("@kody release-deploy")).toBe("RELEASE_DEPLOY_COMPLETED");
    const { title, body } = await repo.pull(deploy.number);
    expect(title).toBe("Go live");
    expect(body).toMatch(
      /^On Monday.\n\n<!-- kody-changelog-start -->\n## v2.0.0\n[^<]+<!-- kody-changelog-end -->\n\nTracking-Issue: #1$/,
    );
  });
});

test("a dry run shows the version and the changelog, and changes nothing", async () => {
  const { repo, thread, lastReply } = await project({ release: { publishCommand: call("dry/publish") } });
  const before = world.github.requests.length;
  expect((await thread.run("@kody release major --dry-run")).core).toMatchObject({
    status: "succeeded",
    phase: "idle",
  });
  expect(await lastReply()).toMatch(/from 1.0.0 to 2.0.0[\s\S]*### Fixes\n\n- cart: add up totals/);
  await thread.run("@kody release-publish --dry-run");
  const writes = world.github.requests
    .slice(before)
    .filter(({ method, path }) => method !== "GET" && path.includes(repo.fullName));
  expect(writes.filter(({ path }) => !path.includes("/comments"))).toEqual([]);
  expect([await repo.branches(), await repo.labels(1), callsTo("dry")]).toEqual([["main"], [], []]);
});

describe("the merge", () => {
  test("is a squash where nothing else is allowed, and no CI is never called a pass", async () => {
    const body = "The old key was AKIAIOSFODNN7EXAMPLE.";
    const { repo, thread, tagged, lastReply, fix } = await project({ body });
    await repo.request("PATCH", "", {
      allow_merge_commit: false,
      allow_rebase_merge: false,
      delete_branch_on_merge: true,
    });
    await thread.run("@kody release");
    expect(await tagged()).toEqual({ "v1.0.1": await repo.tip() });
    expect((await repo.request("GET", `/git/commits/${await repo.tip()}`)).parents).toMatchObject([{ sha: fix }]);
    expect(await lastReply()).toContain("No CI ran");
    expect(await lastReply()).not.toContain("passed");
    expect((await repo.issue(1)).body).toContain(body);
  });

  test("waits out errors, stops at a check in error, and takes a person's fix", async () => {
    const { repo, thread, start, tagged, releases, lastReply } = await project({ rules: needsCi });
    const { head } = await start();
    const errors = world.github.faults.request({ effect: "error-before", path: "check-runs", times: 4 });
    await repo.setStatus(head.sha, "error", { context: "deploy-preview" });
    await repo.setStatus(head.sha, "success");
    expect((await thread.ended()).core.status).toBe("failed");
    expect(errors.hits).toBe(4);
    expect(await lastReply()).toMatch(/CI failed on .*`deploy-preview`/);
    expect(await tagged()).toEqual({});

    const theirs = await repo.push(head.ref, { "CHANGELOG.md": "## [1.0.1] - today\n\nIn our own words.\n" });
    await repo.setStatus(theirs, "success");
    expect((await thread.run("@kody retry")).core.status).toBe("succeeded");
    expect(await lastReply()).toContain(`CI passed on \`${theirs.slice(0, 7)}\``);
    expect(await releases()).toMatchObject([{ body: "In our own words." }]);
  });

  test("waits for a required review, while a second release is refused", async () => {
    const { repo, thread, tagged } = await project({ rules: { approvals: 1 } });
    await thread.comment("@kody release");
    expect(await thread.nextReply()).toContain("It needs an approving review");
    const other = await world.issue({ repo });
    await other.run("@kody release major");
    expect(await other.nextReply()).toContain("Another release of this repository is under way, in #1");
    expect(await thread.pull()).toMatchObject({ state: "open" });

    await repo.review(2, { event: "APPROVE" });
    await thread.ended();
    expect(await tagged()).toEqual({ "v1.0.1": await repo.tip() });
  });

  test("takes in what lands on the base meanwhile, with CI on it and a line for it", async () => {
    const { repo, thread, start, headAfter, releases } = await project({ rules: { ...needsCi, strict: true } });
    const pull = await start();
    const late = await repo.push("main", { "b.txt": "b" }, { message: "feat: coupons" });
    await repo.setStatus(pull.head.sha, "success");
    const head = await headAfter(pull, pull.head.sha);
    await thread.shows(`Waiting for CI on \`${head.slice(0, 7)}\``);
    await repo.setStatus(head, "success");
    await thread.ended();
    const [{ body }] = await releases();
    for (const text of [body, await repo.read("CHANGELOG.md")])
      expect(text.split(`- coupons (${late.slice(0, 7)})`)).toHaveLength(2);
  });

  test("stops at a conflict with the base", async () => {
    const { repo, thread, start, lastReply } = await project({ rules: needsCi });
    const { head } = await start();
    await repo.push("main", { "CHANGELOG.md": "Ours.\n" });
    await repo.setStatus(head.sha, "success");
    await thread.ended();
    expect(await lastReply()).toContain("#2 conflicts with what has landed on `main`");
    expect(await repo.tip(head.ref)).toBe(head.sha);
  });

  test("can be a person's, and the tag goes on it though the branch moves on", async () => {
    const { repo, thread, start, tagged, releases, lastReply } = await project({ rules: needsCi });
    await start();
    await repo.close(2);
    await thread.ended();
    expect(await lastReply()).toContain("#2 was closed without being merged");

    await repo.request("PATCH", "/pulls/2", { state: "open" });
    await thread.comment("@kody retry");
    await thread.shows("Waiting for CI on");
    await repo.push("main", { "b.txt": "b" }, { message: "feat: coupons" });
    const merged = await repo.merge(2);
    await repo.push("main", { "package.json": manifest("5.0.0") });
    expect((await thread.ended()).core.status).toBe("succeeded");
    expect(await tagged()).toEqual({ "v1.0.1": merged });
    expect((await releases())[0].body).toContain("- coupons");
    expect(await lastReply()).toContain("before Kody had seen CI pass");
  });
});

test("a fix on the release's pull request leaves its body alone", async () => {
  const { repo, thread, start } = await project({ rules: needsCi, quality: { testUnit: "node test/total.test.js" } });
  const { number, body } = await start();
  world.model.script(`Feedback on pull request #${number} in ${repo.fullName}`, [fixBug, done]);
  const { core, text } = await thread.at(number).run("@kody fix the totals");
  expect(core.lastOutcome.type, text).toBe("FIX_COMPLETED");
  expect((await repo.pull(number)).body).toBe(body);
});

test("a release branch that exists is made anew only on request, and only if it is all Kody's", async () => {
  const { repo, thread, lastReply, tagged } = await project();
  await thread.run("@kody release-prepare");
  await thread.run("@kody release");
  expect(await lastReply()).toContain("`release/v1.0.1` already exists, with #2");

  await repo.push("main", { "b.txt": "b" }, { message: "feat: coupons" });
  await thread.run("@kody release-prepare --prefer ours");
  expect(await repo.pulls()).toMatchObject([
    { state: "closed" },
    { state: "open", body: expect.stringContaining("coupons") },
  ]);

  const theirs = await repo.push("release/v1.0.1", { "c.txt": "c" });
  await thread.run("@kody release --prefer ours");
  expect(await lastReply()).toContain("which is not Kody's");
  expect(await repo.tip("release/v1.0.1")).toBe(theirs);

  await thread.run("@kody release --prefer theirs");
  expect(await repo.pulls()).toHaveLength(2);
  expect(await repo.read("c.txt", (await tagged())["v1.0.1"])).toBe("c");
});

describe("a step that fails", () => {
  test("a tag that is taken, early or late, is never moved", async () => {
    const { repo, thread, start, first, releases, lastReply } = await project({ rules: needsCi });
    const tag = (name) => repo.request("POST", "/git/refs", { ref: `refs/tags/${name}`, sha: first });
    await tag("v1.0.1");
    await thread.run("@kody release");
    expect(await lastReply()).toContain("`v1.0.1` already exists");
    expect(await repo.pulls()).toEqual([]);

    await start("@kody release minor");
    await tag("v1.1.0");
    await repo.merge(2);
    await thread.ended();
    expect(await lastReply()).toMatch(/`v1.1.0` already exists[\s\S]*It was merged as/);
    expect(await releases()).toEqual([]);
  });

  test("red end-to-end tests leave no tag", async () => {
    const { thread, tagged, lastReply } = await project({ release: { e2eCommand: "echo checkout is broken; exit 3" } });
    expect((await thread.run("@kody release")).core.status).toBe("failed");
    expect(await lastReply()).toMatch(/e2eCommand` failed with exit code 3[\s\S]*checkout is broken/);
    expect(await tagged()).toEqual({});
  });

  test("a refused tag, publish or deploy pull request fails the run, and a notification does not", async () => {
    const publishCommand = `${call("red/publish")}; echo "denied for $TOKEN"; exit 1`;
    const release = { releaseBranch: "production", publishCommand, notifyCommand: "echo chat is down; exit 1" };
    const { repo, thread, releases, lastReply } = await project({ release });
    const statusOf = async (command) => (await thread.run(command)).core.status;
    world.github.faults.request({ effect: "forbidden", method: "POST", path: /git\/refs$/ });
    expect(await statusOf("@kody release")).toBe("failed");
    expect(callsTo("red")).toEqual([]);

    expect(await statusOf("@kody retry")).toBe("failed");
    expect(await lastReply()).toMatch(/denied for \[redacted][\s\S]*The tag `v1.0.1` is on[\s\S]*no GitHub release/);
    expect(await releases()).toEqual([]);

    world.github.faults.request({ effect: "error-before", status: 422, method: "POST", path: /pulls$/ });
    await thread.comment("@kody signal done");
    expect(await statusOf("@kody retry")).toBe("failed");
    expect(await lastReply()).toContain("The GitHub release is");

    expect(await statusOf("@kody retry")).toBe("succeeded");
    expect(await lastReply()).toContain("chat is down");
    expect([callsTo("red").length, (await releases()).length, (await repo.pulls()).length]).toEqual([1, 1, 2]);
    expect(JSON.stringify([await repo.comments(1), world.kody.log])).not.toContain(SECRET);
  });

  test("a publish that is cut off runs again only when a person says so", async () => {
    const { thread, releases, lastReply } = await project({ release: { publishCommand: call("hold/publish") } });
    const held = new Promise((resolve) => arrivals.addEventListener("held", resolve));
    await thread.comment("@kody release");
    await held;
    await world.restart();
    expect((await thread.ended()).core.status).toBe("failed");
    expect(await lastReply()).toMatch(/its outcome is unknown[\s\S]*The tag `v1.0.1` is on/);
    expect([callsTo("hold").length, await releases()]).toEqual([1, []]);

    expect((await thread.run("@kody retry")).core.status).toBe("succeeded");
    expect([callsTo("hold").length, (await releases()).length]).toEqual([2, 1]);
  });
});
