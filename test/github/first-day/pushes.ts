import { expect, test } from "vitest";
import { createMirrors } from "../../../src/git/index.ts";
import { ensureGitHubRelease, ensureTag } from "../../../src/github/releases.ts";
import { objectionsTo, pushRules } from "../../../src/github/rules.ts";
import { tempFolder } from "../../cli/support.ts";
import { useClient } from "../support.ts";

const scene = useClient();
const workflow = ".github/workflows/ci.yml";

/** Kody's mirror of main as it is now. `push` puts a commit on top of that on a new branch. */
async function cloned({ repo, api }) {
  const dataDir = await tempFolder();
  const mirror = createMirrors({ dataDir, environment: { PATH: process.env.PATH } }).open(api.repo.id, api.remote);
  const base = await repo.tip();
  await mirror.ensure(base);
  const store = await mirror.openStore("run");
  return async function push(files = { b: "b" }, { branch = "topic", message = "feat: b" } = {}) {
    const tree = await store.writeFiles(await store.treeOf(base), files);
    const [author, date] = [await api.commitAuthor(), "2026-01-01T00:00:00Z"];
    const commit = await store.commit({ tree, parents: [base], message, author, date });
    await store.push({ branch, commit, expected: null });
    return commit;
  };
}

test("git waits for a new token that GitHub does not know yet", async () => {
  const world = await scene({ private: true });
  world.github.faults.lag({ of: "token", status: 404, probability: 1 });
  const push = await cloned(world);
  expect(await push()).toBe(await world.repo.tip("topic"));
  expect(world.mints()).toBe(1);
});

test("a base with old workflows is refused as such, and goes through once the permission is granted", async () => {
  const world = await scene({ files: { [workflow]: "on: push" } });
  const push = await cloned(world);
  await world.repo.push("main", { [workflow]: "on: pull_request" });
  await expect(push()).rejects.toMatchObject({
    name: "KodyError",
    code: "permission",
    hint: expect.not.stringContaining("patch"),
  });
  world.installation.permissions.workflows = "write";
  expect(await push()).toBe(await world.repo.tip("topic"));
});

test("a push is worth repeating when GitHub ran out of time looking for workflows in it", async () => {
  const world = await scene();
  const push = await cloned(world);
  const reason =
    "Unable to determine if workflow can be created or updated due to timeout; `workflows` scope may be required.";
  world.github.faults.rejectPush({ reason, times: 2 });
  await expect(push()).rejects.toMatchObject({ retryable: true, hint: expect.stringContaining("Workflows") });
});

test("a release is made although main's workflows have changed since its tag, and a refused tag says why", async () => {
  const { repo, api } = await scene({ files: { [workflow]: "on: push" } });
  const commit = await repo.tip();
  await ensureTag(api, "v1.0.0", commit);
  await repo.push("main", { [workflow]: "on: pull_request" });
  const release = { tag: "v1.0.0", commit, body: "", draft: false, prerelease: false };
  expect(await ensureGitHubRelease(api, release)).toMatchObject({ tag_name: "v1.0.0" });
  await expect(ensureTag(api, "v1.0.1", commit)).rejects.toMatchObject({ hint: expect.stringContaining("Workflows") });
});

const pattern = (type, operator, text, negate = false) => ({ type, parameters: { operator, pattern: text, negate } });

test.each([
  [{ type: "creation" }, "create"],
  [pattern("branch_name_pattern", "starts_with", "feature/"), "feature/"],
  [pattern("branch_name_pattern", "contains", "op", true), "not contain"],
  [pattern("branch_name_pattern", "regex", "^[a-z]+$"), undefined],
  [pattern("commit_author_email_pattern", "ends_with", "@acme.test"), "@acme.test"],
  [pattern("committer_email_pattern", "contains", "noreply"), undefined],
  [pattern("commit_message_pattern", "regex", "^[A-Z]+-\\d+"), "commit message"],
])("before a push, Kody knows what GitHub will say to the rule %o", async (rule, objection) => {
  const world = await scene();
  await world.repo.addRuleset([rule]);
  const { email } = await world.api.commitAuthor();
  const intent = { branch: "topic", isNew: true, email, committer: email, message: "feat: b" };
  const objections = objectionsTo(intent, await pushRules(world.api, "topic"));
  expect(objections).toEqual(objection ? [expect.stringContaining(objection)] : []);
  const outcome = await (await cloned(world))().then(
    () => "pushed",
    ({ code }) => code,
  );
  expect(outcome).toBe(objection ? "push-rejected" : "pushed");
});

test("a rule that the App may bypass is none", async () => {
  const { repo, api, settings } = await scene();
  await repo.addRuleset([{ type: "required_signatures" }], { bypassedBy: [settings.app.id] });
  expect(await pushRules(api, "topic")).toEqual([]);
});
