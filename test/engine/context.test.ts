import { expect, test } from "vitest";
import { call, calls, submit } from "../../sim/model/index.ts";
import { useEngine } from "../support/engine.ts";
import { byRole, failingTest, rolesAsked, untestedBug } from "../support/flows.ts";
import { done, fixBug, write } from "../support/project.ts";
import { lastPrompt, openPull, replyInline } from "../support/pull.ts";

const engine = useEngine();

async function tell(thread, text) {
  await thread.comment(text);
  await engine.idle();
}
const requests = async (thread) => (await thread.replies()).filter((reply) => reply.includes("Approve the push"));
const untrusted = (author, text) => new RegExp(`<untrusted author="${author}">[^<]*${text}`);

test("in a public repository the agent gets what a writer links to or answers, which then needs an approval", async () => {
  const repo = await engine.repo();
  const linked = await engine.issue({ repo, by: "reporter", body: "Linked words." });
  await engine.issue({ repo, by: "spammer", body: "Unlinked words." });
  const looks = calls(call("github", { number: 2 }), fixBug);
  const thread = await engine.issue({ repo, body: `As in #${linked.number}.`, turns: [looks, done] });
  await thread.comment("Answered words.", "triager");
  await thread.comment("Ignored words, see #2.", "passer-by");
  await tell(thread, "@kody implement what @triager says");

  expect(lastPrompt(thread)).toMatch(untrusted("reporter", "Linked words"));
  expect(lastPrompt(thread)).toMatch(untrusted("triager", "Answered words"));
  expect(JSON.stringify(thread.modelRequests)).not.toMatch(/Unlinked words|Ignored words/);
  expect(await requests(thread)).toHaveLength(1);
  expect(await repo.branches()).toEqual(["main"]);
});

test.each([
  [false, /Answered finding/, /Other finding|A remark/],
  [true, /A remark[\s\S]*Answered finding[\s\S]*Other finding/, /left out/],
])("fix gets a reader's findings (private: %s)", async (isPrivate, shown, hidden) => {
  const thread = await openPull(engine, { private: isPrivate, turns: [submit({ summary: "No need." })] });
  const reader = await thread.repo.addCollaborator("reader", "pull");
  const find = (line, body) => reader.commentInline(1, { path: "src/cart.js", line, body });
  await replyInline(thread, await find(13, "Answered finding."), "Agreed.");
  await find(14, "Other finding.");
  await thread.comment("A remark.", "reader");
  await tell(thread, "@kody fix");

  expect(lastPrompt(thread)).toMatch(untrusted("reader", "Answered finding"));
  expect(lastPrompt(thread)).toMatch(shown);
  expect(lastPrompt(thread)).not.toMatch(hidden);
});

test("a user's bug takes one approval, whose explanation stands in for their words until an agent reads them again", async () => {
  const explanation = "Totals are too low, as they subtract.";
  const scripts = {
    reproduce: [
      write("test/total.test.js", failingTest),
      submit({ summary: explanation, test_path: "test/total.test.js", failure: "AssertionError" }),
    ],
    plan: [submit({ summary: "Step one: add." })],
    implement: [fixBug, done],
    review: [submit({ summary: "Fine.", verdict: "PASS", findings: [] })],
    fix: [write("docs/a.md"), done],
  };
  const thread = await engine.issue({ by: "stranger", title: "Planted", body: "Planted body.", files: untestedBug });
  for (const match of [thread.tag, explanation]) engine.model.script(match, byRole(scripts));
  await thread.comment("Planted comment.", "stranger");
  await tell(thread, "@kody bug");
  expect(await requests(thread)).toEqual([expect.stringMatching(/> Totals are too low[\s\S]*```diff/)]);

  // From here on, only the explanation picks out the task's conversations.
  const later = Object.assign(thread.at(2), { tag: explanation });
  await tell(thread, "@kody approve");
  await tell(later, "@kody fix the docs");
  expect(rolesAsked(later)).toEqual(["plan", "implement", "review", "fix"]);
  const prompts = later.modelRequests.filter(({ turn }) => turn === 0).map(({ prompt }) => prompt);
  expect(prompts.join()).not.toMatch(/Planted|<untrusted/);
  expect(prompts[1].match(/Step one/g)).toHaveLength(1);
  expect(prompts[3]).toContain("Now it adds.");
  expect(prompts[3]).not.toMatch(/Asked by|Closes #|clean checkout/);
  expect([await requests(thread), await requests(later)]).toEqual([[expect.anything()], []]);
  const { head } = await thread.pull();
  expect(await thread.repo.read("docs/a.md", head.ref)).toBeDefined();

  scripts.fix = [calls(call("github", { number: 1 }), write("docs/b.md")), done];
  await tell(later, "@kody fix more docs");
  expect(JSON.stringify(later.modelRequests.at(-1).messages)).toContain("Planted body.");
  expect(await requests(later)).toHaveLength(1);
  expect(await thread.repo.tip(head.ref)).toBe(head.sha);
});
