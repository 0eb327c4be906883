import { describe, expect, test } from "vitest";
import { call, submit } from "../../sim/model/index.ts";
import { inHouseStyle } from "../../src/steps/implement/house-style.ts";
import { untickUnproven } from "../../src/steps/implement/pull-request-body.ts";
import { useEngine } from "../support/engine.ts";
import { done, fixBug } from "../support/project.ts";

const engine = useEngine();

async function tell(thread, text, ...turns) {
  thread.script(turns);
  await thread.comment(text);
  await engine.idle();
  return thread.pull();
}

/** A turn that keeps what the model was sent. */
const heard = (texts, turn) => (request) => {
  texts.push(JSON.stringify(request));
  return turn;
};

describe("titles", () => {
  const plain = ["Add a cart", "Fix the tax", "Speed up search", "Drop the cache", "Show the total"];
  const typed = plain.map((title) => `feat: ${title.toLowerCase()}`);

  test.each([
    ["fix(cart): add up totals", plain, "Add up totals"],
    ["fix: parseArgs drops flags", plain, "parseArgs drops flags"],
    ["Add up totals", typed, "chore: add up totals"],
    ["fix(cart)!: Add up totals", typed, "fix(cart)!: add up totals"],
    ["URL of the cart", typed, "chore: URL of the cart"],
    ["fix: add up totals", plain.slice(0, 2), "fix: add up totals"],
  ])("%s follows the house", (subject, titles, expected) => {
    expect(inHouseStyle(subject, titles)).toBe(expected);
  });
});

test.each([
  ["I have signed the CLA", "src/a.test.js", true, false],
  ["I have added tests", "src/a.js", true, false],
  ["I have added tests", "src/a.test.js", true, true],
  ["All tests pass", "src/a.js", false, false],
  ["All tests pass", "src/a.js", true, true],
  ["Updated the changelog", "src/a.js", true, false],
  ["Bug fix", "src/a.js", false, true],
])("the box “%s”, with %s changed and gates passed: %s, keeps its tick: %s", (claim, path, hasPassed, isKept) => {
  expect(untickUnproven(`- [x] ${claim}`, [{ path }], hasPassed)).toBe(`- [${isKept ? "x" : " "}] ${claim}`);
});

test("the agent gets the template and the rules, and those of a folder when it goes there", async () => {
  const thread = await engine.issue({
    files: {
      "CLAUDE.md": "\uFEFFSee @docs/money.md\r\n",
      "docs/money.md": "Use integer cents.",
      "src/AGENTS.md": "No default exports.",
      "web/AGENTS.md": "No inline styles.",
      ".cursor/rules/js.mdc": "---\nglobs: *.js\n---\nNo var.",
      ".github/copilot-instructions.md": "Be brief.",
      ".github/pull_request_template.md": "## Motive\n\n- [ ] I have added tests",
    },
  });
  const sent = [];
  const pull = await tell(
    thread,
    "@kody implement",
    heard(sent, call("read", { path: "src/total.js" })),
    heard(sent, fixBug),
    submit({ title: "Add up totals", summary: "## Motive\n\nIt subtracted.\n\n- [x] I have added tests" }),
  );

  for (const text of ["Use integer cents.", "Be brief.", "## Motive"]) expect(sent[0]).toContain(text);
  for (const text of ["No default exports.", "No var."]) {
    expect(sent[0]).not.toContain(text);
    expect(sent[1]).toContain(text);
  }
  expect(sent[1]).not.toContain("No inline styles.");
  expect(pull.title).toBe("Add up totals");
  expect(pull.body).toContain("## Motive\n\nIt subtracted.\n\n- [ ] I have added tests");
});

test("a pull request is reworded on request and keeps its gates, but a person's title stays", async () => {
  const thread = await engine.issue();
  await tell(thread, "@kody implement", fixBug, done);

  const reword = (title) => submit({ summary: "Reworded.", title, description: `About: ${title}` });
  const pull = await tell(thread, "@kody implement: reword it", reword("Sum the cart"));
  expect(pull).toMatchObject({ title: "Sum the cart", draft: false });
  expect(pull.body).toMatch(/About: Sum the cart[\s\S]*✅ \*\*test\*\* passed/);
  expect(pull.body).not.toContain("Now it adds.");

  await thread.repo.request("PATCH", "/pulls/2", { title: "Ann's title" });
  const later = await tell(thread, "@kody implement: reword it", reword("Total it"));
  expect(later.title).toBe("Ann's title");
  expect(later.body).toContain("About: Total it");
});
