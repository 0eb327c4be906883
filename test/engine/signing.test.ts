import { expect, test } from "vitest";
import { parseRepoConfig } from "../../src/config/repo-config.ts";
import { isBranchOfTask } from "../../src/thread/tasks.ts";
import { useEngine } from "../support/engine.ts";
import { bash, done, fixBug } from "../support/project.ts";

const world = useEngine();
const branch = "1-totals-are-wrong";
const signatures = [{ type: "required_signatures" }];
const onMain = { include: ["~DEFAULT_BRANCH"] };

const commitsOf = async (thread) => thread.repo.list(`/pulls/${(await thread.pull()).number}/commits`);

test("every commit is verified and signed off: modes, links, binary files and a merge of someone's push too", async () => {
  const awkward = bash(
    "printf '\\0\\377' > logo.bin; chmod +x run.sh; ln -s run.sh link; rm old notes; mkdir notes; echo a > notes/a",
  );
  const thenSomeonePushes = async () => {
    await thread.repo.push(branch, { theirs: "" });
    return done;
  };
  const thread = await world.issue({
    files: { "run.sh": "true\n", old: "", notes: "" },
    config: { git: { signOff: true } },
    turns: [awkward, fixBug, thenSomeonePushes],
  });
  expect((await thread.run()).core.status).toBe("succeeded");

  const own = (await commitsOf(thread)).filter(({ author }) => author.login === "kody[bot]");
  expect(own.map(({ parents, commit }) => [parents.length, commit.verification.verified])).toEqual([
    [1, true],
    [2, true],
  ]);
  for (const { commit } of own)
    expect(commit.message).toMatch(/\S\n\nSigned-off-by: kody\[bot\] <\d+\+kody\[bot\]@\S+>$/);
  const { tree } = await thread.repo.request("GET", `/git/trees/${branch}?recursive=1`);
  const modes = Object.fromEntries(tree.map(({ path, mode }) => [path, mode]));
  expect(modes).toMatchObject({ "logo.bin": "100644", "run.sh": "100755", link: "120000", "notes/a": "100644" });
  expect([modes.old, modes.theirs]).toEqual([undefined, "100644"]);
  expect(await thread.repo.request("GET", "/git/matching-refs/kody")).toEqual([]);
});

test("nothing is uploaded before an approval, and a signed copy of other files never reaches the branch", async () => {
  const thread = await world.issue({ turns: [fixBug, done], by: "outsider" });
  await thread.repo.addRuleset(signatures, onMain);
  const replies = [];
  const stop = world.github.observe(({ byApp, method, path, reply }) => {
    if (byApp && method === "POST" && path.includes("/git/")) replies.push(reply);
  });
  await thread.comment("@kody implement");
  expect(await thread.nextReply()).toContain("approve");
  stop();
  // The one commit so far is the test of signing, which has the base's files.
  const base = await thread.repo.request("GET", `/git/commits/${await thread.repo.tip()}`);
  expect(replies.map(({ tree }) => tree.sha)).toEqual([base.tree.sha]);

  world.github.faults.request({ effect: "answer", path: "git/commits", status: 201, body: replies[0] });
  await thread.run("@kody approve");
  expect(await thread.nextReply()).toMatch(/ask for signed commits.*differs from the one that was checked/);
  expect(await thread.repo.branches()).toEqual(["main"]);
  await thread.run("@kody retry");
  expect((await commitsOf(thread)).map(({ commit }) => commit.verification.verified)).toEqual([true]);
});

test.each([
  ["GitHub does not sign", [], /not signed.*as `unsigned`/],
  [
    "a rule refuses GitHub as the committer",
    [{ type: "committer_email_pattern", parameters: { operator: "contains", pattern: "[bot]" } }],
    /not signed.*`noreply@github.com`/,
  ],
])("where %s, Kody pushes unsigned and says so", async (_name, rules, notice) => {
  const thread = await world.issue({ turns: [fixBug, done] });
  await thread.repo.addRuleset(rules);
  world.github.faults.signsCommits = rules.length > 0;
  expect((await thread.run()).text).toMatch(notice);
  expect((await commitsOf(thread)).map(({ commit }) => commit.verification.reason)).toEqual(["unsigned"]);
});

const signOff = { type: "commit_message_pattern", parameters: { operator: "contains", pattern: "Signed-off-by:" } };

test.each([
  ["implement", signatures, /cannot get GitHub to sign.*web commit signing/s],
  ["feature", signatures, /cannot get GitHub to sign/],
  ["implement", [signOff], /Signed-off-by.*`git.signOff`/s],
])("`%s` pays no model for work that the base's rules %j would never take", async (command, rules, refusal) => {
  const thread = await world.issue({ turns: [fixBug, done] });
  await thread.repo.addRuleset(rules, onMain);
  world.github.faults.signsCommits = false;
  expect((await thread.run(`@kody ${command}`)).core.status).toBe("failed");
  expect([await thread.nextReply(), thread.modelRequests]).toEqual([expect.stringMatching(refusal), []]);
});

test("a prefix whose folder is a branch is refused before the model is paid", async () => {
  const thread = await world.issue({ turns: [fixBug, done], config: { git: { branchPrefix: " kody/ " } } });
  await thread.repo.push("kody", { a: "" });
  await thread.run();
  expect([await thread.nextReply(), thread.modelRequests]).toEqual([expect.stringContaining("beside the branch"), []]);
});

test("a task knows its branch under every prefix that the config takes, and no other task's", () => {
  const parse = (branchPrefix) => parseRepoConfig(JSON.stringify({ git: { branchPrefix } })).config.git.branchPrefix;
  for (const prefix of ["kody/", "bot-", "team2/kody_", "v1.2/"]) {
    const owners = [2, 3, 12].filter((task) => isBranchOfTask(`${parse(prefix)}12-fix-3-things`, task));
    expect([owners, isBranchOfTask(`${prefix}kody-setup-2`, 2)]).toEqual([[12], false]);
  }
  for (const prefix of ["kody", "a b/", "../", "/kody/", "a.lock/", "bot2-", "-"])
    expect(() => parse(prefix)).toThrow(/git\.branchPrefix: is not a prefix/);
  expect(isBranchOfTask("release/v1.0.1-2", 2)).toBe(false);
});
