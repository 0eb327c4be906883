import { expect, test } from "vitest";
import { inOrder, submit } from "../../sim/model/index.ts";
import { byRole, failingTest, rolesAsked, untestedBug } from "../support/flows.ts";
import { bash, done, fixBug, fixed, held, write } from "../support/project.ts";
import { inlineThreads, kodyReviews } from "../support/pull.ts";
import { useWorld } from "../support/world.ts";

const world = useWorld({ directGate: true, env: { KODY_WRITES_PER_HOUR: "0" } });

const finding = { severity: "major", title: "Text is joined, not added", path: "src/total.js", line: 1 };
const concerns = submit({ summary: "One fault.", verdict: "CONCERNS", findings: [finding] });
const pass = submit({ summary: "It is right.", verdict: "PASS", findings: [], fixed: [1] });
const gaveUp = submit({ summary: "The issue names no product.", blocked: true });

/** Every command succeeds, unless `changes` says otherwise. The work's summary carries the tag into the pull request. */
async function issue(changes = {}, options = {}) {
  const thread = await world.issue(options);
  const scripts = {
    research: [submit({ summary: "`total` subtracts." })],
    plan: [submit({ summary: "1. Make it add." })],
    implement: [fixBug, submit({ summary: `It adds. ${thread.tag}` })],
    review: [pass],
    fix: [bash("echo '// mended' >> src/total.js"), done],
  };
  thread.script(byRole({ ...scripts, ...changes }));
  return thread;
}

const actions = (state) => state.history.map(({ action }) => action);
const promptOf = (thread, heading) => thread.modelRequests.find(({ prompt }) => prompt.includes(heading)).prompt;

test("feature goes through approval, review, red CI and a conflict to a merge, across a restart", async () => {
  const numeric = "export const total = (a, b) => Number(a) + Number(b);\n";
  const fixing = held(submit({ summary: "It converts.", replies: [{ thread: 1, text: "Both are numbers now." }] }));
  const thread = await issue(
    {
      review: [inOrder(concerns, pass)],
      fix: [write("src/total.js", numeric), fixing],
      "fix-ci": [write("LICENSE"), submit({ summary: "CI wanted a licence." })],
      resolve: [write("src/total.js", `// Sums.\n${numeric}`), submit({ summary: "Kept the comment and the sum." })],
    },
    { config: { ci: { settleSeconds: 0 } } },
  );
  const { repo } = thread;
  await thread.comment("@kody feature --approve-plan keep the signature");
  expect(await thread.nextReply()).toContain("## Research for issue #1");
  expect(await thread.nextReply()).toContain("## Plan for issue #1");
  expect(await thread.nextReply()).toContain("Approve the plan?");
  const parked = await thread.shows("Waiting for approval of the plan");
  expect(parked.text).toContain("- [x] Research\n- [x] Plan\n- [ ] **Plan-approval**\n- [ ] Implement\n- [ ] Review\n");
  expect((await repo.labels(1)).sort()).toEqual(["kody-flow:feature", "kody:waiting"]);
  expect(await repo.branches()).toEqual(["main"]);

  await thread.comment("@kody approve");
  await fixing.reached;
  await world.restart();
  fixing.release();
  const reviewed = await thread.ended();
  expect(actions(reviewed).slice(3)).toEqual([
    "RUN_COMPLETED",
    "REVIEW_CONCERNS",
    "FIX_COMPLETED",
    "REVIEW_PASS",
    "FEATURE_COMPLETED",
  ]);
  expect(promptOf(thread, "Follow it, and report")).toMatch(/1\. Make it add[\s\S]*keep the signature/);
  expect(promptOf(thread, "# The feedback")).toContain(finding.title);
  const { number, head, html_url } = await thread.pull();
  const pull = thread.at(number);
  expect(await thread.nextReply()).toContain(`\`feature\` is done.** The pull request is ${html_url}.`);
  expect(await kodyReviews(pull)).toHaveLength(2);
  expect(await inlineThreads(pull)).toMatchObject([
    { isResolved: true, byKody: [expect.stringContaining(finding.title), expect.stringContaining("numbers now")] },
  ]);

  await repo.setCheck(head.sha, { name: "lint", conclusion: "failure", log: "error: no licence" });
  expect((await thread.ended()).core.lastOutcome.type).toBe("FIX_CI_COMPLETED");
  expect(promptOf(thread, "# CI fails")).toContain("error: no licence");

  await repo.push("main", { "src/total.js": "// Sums.\nexport const total = (a, b) => b - a;\n" });
  expect((await thread.run("@kody resolve")).core.lastOutcome.type).toBe("RESOLVE_COMPLETED");

  await repo.setCheck(await repo.tip(head.ref), { name: "lint" });
  expect((await thread.run("@kody merge")).core).toMatchObject({
    phase: "shipped",
    lastOutcome: { type: "MERGE_COMPLETED" },
    attempts: { research: 1, plan: 1, implement: 1, review: 2, fix: 1, feature: 1, "fix-ci": 1, resolve: 1, merge: 1 },
  });
  expect([await repo.read("src/total.js"), await repo.read("LICENSE")]).toEqual([`// Sums.\n${numeric}`, "LICENSE\n"]);
  expect((await repo.issue(1)).state).toBe("closed");
  expect(await thread.stateComments()).toHaveLength(1);
}, 180_000);

test("bug commits the failing test first, and the plan and the fix build on it", async () => {
  const claim = submit({ summary: "2 and 3 make -1.", test_path: "test/total.test.js", failure: "-1 == 5" });
  const thread = await issue({ reproduce: [write("test/total.test.js", failingTest), claim] }, { files: untestedBug });
  const state = await thread.run("@kody bug");

  expect(rolesAsked(thread)).toEqual(["reproduce", "plan", "implement", "review"]);
  expect(state.core).toMatchObject({ status: "succeeded", lastOutcome: { type: "BUG_COMPLETED" } });
  expect(promptOf(thread, "# How to plan")).toMatch(/fail with `-1 == 5`[\s\S]*branch `1-totals-are-wrong`/);
  expect(promptOf(thread, "Follow it, and report")).toContain("Pushed a test in `test/total.test.js`");
  const { head, draft } = await thread.pull();
  const [{ sha: first }] = (await thread.repo.request("GET", `/git/commits/${head.sha}`)).parents;
  expect((await thread.repo.request("GET", `/git/commits/${first}`)).message).toMatch(/^test: reproduce/);
  expect([await thread.repo.read("src/total.js", head.ref), draft]).toEqual([fixed, false]);
  expect((await thread.repo.labels(1)).sort()).toEqual(["kody-flow:bug", "kody:done"]);
});

test("chore fixes twice at most, looks at each fix again, and then asks for a person", async () => {
  const thread = await issue({ review: [concerns] }, { config: { approvePlan: true } });
  const state = await thread.run("@kody chore");

  expect(rolesAsked(thread)).toEqual(["implement", "review", "fix", "review", "fix", "review"]);
  expect(state.core).toMatchObject({ status: "failed", lastOutcome: { type: "CHORE_FAILED" } });
  expect(await thread.nextReply()).toContain("`review` gave `REVIEW_CONCERNS`, and `fix` has had its 2 rounds.");
  expect((await thread.repo.labels(1)).sort()).toEqual(["kody-flow:chore", "kody:failed"]);
});

test("the config's approvePlan parks too, a denied plan can be redone, and the flag turns the wait off", async () => {
  const thread = await issue({}, { config: { approvePlan: true } });
  await thread.comment("@kody feature");
  await thread.shows("Waiting for approval");
  expect((await thread.run("@kody deny too vague")).core.status).toBe("cancelled");
  expect(await thread.repo.branches()).toEqual(["main"]);

  await thread.comment("@kody retry --from plan\nName the files.");
  await thread.shows("Waiting for approval");
  expect(rolesAsked(thread)).toEqual(["research", "plan", "plan"]);
  expect(JSON.stringify(thread.modelRequests.at(-1).messages)).toMatch(/denied the plan: too vague.*Name the files/);
  expect((await thread.run("@kody approve")).core.lastOutcome.type).toBe("FEATURE_COMPLETED");
  expect(promptOf(thread, "# How to work")).toContain("1. Make it add.");

  const unasked = await issue({}, { repo: thread.repo });
  expect((await unasked.run("@kody feature --approve-plan=false")).core.status).toBe("succeeded");
});

test("chore plans only when asked to wait for approval, and a denied plan is not followed", async () => {
  const thread = await issue();
  await thread.comment("@kody chore --approve-plan");
  await thread.shows("Waiting for approval of the plan");
  expect(rolesAsked(thread)).toEqual(["plan"]);

  await thread.run("@kody deny");
  await thread.run("@kody implement");
  expect(promptOf(thread, "# How to work")).not.toContain("# The plan");
});

test.each([
  ["feature", "research"],
  ["bug", "reproduce"],
  ["spec", "plan"],
])("%s stops when %s fails, and passes on what it said", async (flow, child) => {
  const thread = await issue({ [child]: [gaveUp] });
  const state = await thread.run(`@kody ${flow}`);

  expect(rolesAsked(thread).at(-1)).toBe(child);
  expect(state.core.status).toBe("failed");
  expect(state.text).not.toContain("Implement");
  expect((await thread.replies()).at(-1)).toMatch(new RegExp(`retry --from ${child}[\\s\\S]*names no product`));
});

test("a flow whose implement changes nothing reviews nothing", async () => {
  const thread = await issue({ implement: [submit({ summary: "It adds already." })] });
  expect((await thread.run("@kody chore")).core.status).toBe("failed");
  expect(await thread.nextReply()).toMatch(/this task has none[\s\S]*It adds already/);
});

test("a flow that would push is refused on a closed issue", async () => {
  const thread = await issue();
  await thread.repo.close(1);
  await thread.comment("@kody feature");
  expect(await thread.nextReply()).toContain("This issue is closed.");
  expect(thread.modelRequests).toEqual([]);
});

test("an outsider's issue on a public repository is pushed only on approval, also after classify", async () => {
  const thread = await issue({}, { by: "stranger", private: false });
  await thread.repo.label(1, "docs");
  await thread.comment("@kody classify");
  await thread.shows("Waiting for approval of the push");
  expect(await thread.repo.branches()).toEqual(["main"]);
});
