import fc from "fast-check";
import { expect, test } from "vitest";
import { addSection, addToNotes, extendSection, findNotes } from "../../src/steps/release/changelog.ts";
import { withChangelog, withPullMarker, withTrackingLine } from "../../src/steps/release/pulls.ts";

const commits = (...messages) =>
  messages.map((message, index) => ({ sha: `abc${1000 + index}`.padEnd(40, "0"), message }));
const release = { version: "1.3.0", tagPrefix: "v", date: "2027-01-02", commits: commits("fix: totals") };
const under = (heading) => `${heading}\n\n### Fixes\n\n- totals (abc1000)\n`;
const section = "## v1.3.0 — 2027-01-02\n\n### Fixes\n\n- totals (abc1000)\n";

test("commits are grouped by type, and releases are left out", () => {
  const notes = addToNotes(
    "",
    commits(
      "Tidy <!-- up ![x](y)",
      "chore: release v1.2.0 (#4)",
      "Fix(cart): keep `<b>` tags",
      "feat!: drop Node 18",
      "feat: new keys\r\n\r\nBREAKING CHANGE: old ones are gone",
      "ci: cache",
      "constructor: odd",
      "",
    ),
  );
  expect(notes.split("\n\n")).toEqual([
    "### Features",
    "- **Breaking:** drop Node 18 (abc1003)\n- **Breaking:** new keys (abc1004)",
    "### Fixes",
    "- cart: keep `<b>` tags (abc1002)",
    "### Chores",
    "- cache (abc1005)",
    "### Other",
    "- Tidy \\<!-- up \\![x](y) (abc1000)\n- constructor: odd (abc1006)\n- (no message) (abc1007)",
  ]);
  expect(addToNotes("", [])).toBe("No changes since the last release.");
});

test.each([
  "## [1.2.0] - 2026-05-01",
  "## 1.2.0 (2026-05-01)",
  "## v1.2.0 — 2026-05-01",
  "# [1.2.0](https://example.com/v1.1.0...v1.2.0) (2026-05-01)",
  "### [1.2.0](x)",
])("the section under %s is found, and no other", (heading) => {
  const notes = "### Fixes\n\n- a\n\n```sh\n# 1.0.0\n```";
  const others = "## 1.2.0-rc.1\n\n- rc\n\n## 11.2.0\n\n- far\n\n## 1.2.01\n\n- odd";
  const changelog = `# Changelog\n\n${others}\n\n${heading}\n\n${notes}\n\n### 1.1.0\n\n- old\n`;
  expect(findNotes(changelog, "1.2.0")).toBe(notes);
  expect(findNotes(`\uFEFF${heading}\n${notes}\n`.replaceAll("\n", "\r\n"), "1.2.0")).toBe(notes);
  expect(findNotes(changelog, "1.0.0")).toBeUndefined();
});

test.each([
  ["", `# Changelog\n\n${section}`],
  ["# Changelog", `# Changelog\n\n${section}`],
  [
    "# Log\n\nIntro.\n\n## Unreleased\n\n## [1.2.0]\n",
    `# Log\n\nIntro.\n\n## Unreleased\n\n${under("## [1.3.0]")}\n## [1.2.0]\n`,
  ],
  ["\uFEFF## 1.2.0\r\n- a\r\n", `\uFEFF${under("## 1.3.0").replaceAll("\n", "\r\n")}\r\n## 1.2.0\r\n- a\r\n`],
  ["## 1.3.0\n\nBy hand.\n", "## 1.3.0\n\nBy hand.\n"],
  ["## 1.3.0\n\n## 1.2.0\n", "## 1.3.0\n\n### Fixes\n\n- totals (abc1000)\n\n## 1.2.0\n"],
])("a section is added to %j", (before, after) => {
  expect(addSection(before, release)).toBe(after);
});

test.each([
  ["## [1.2.0] - 2026-05-01", "## [1.3.0] - 2027-01-02"],
  ["# Version 1.2.0 (2026-05-01)", "# Version 1.3.0 (2027-01-02)"],
  ["1.2.0 / 2026-05-01\n==================", "1.3.0 / 2027-01-02\n=================="],
  [
    "### [1.2.0](https://example.com/compare/v1.1.0...v1.2.0) (2026-05-01)",
    "## [1.3.0](https://example.com/compare/v1.2.0...v1.3.0) (2027-01-02)",
  ],
  ["## 1.2.0, the spring release", "## v1.3.0 — 2027-01-02"],
])("above %j, the new heading is %j", (newest, heading) => {
  const changelog = addSection(`${newest}\n\n- old\n`, release);
  expect(changelog).toBe(`${under(heading)}\n${newest}\n\n- old\n`);
  expect([findNotes(changelog, "1.3.0"), findNotes(changelog, "1.2.0")]).toEqual([
    "### Fixes\n\n- totals (abc1000)",
    "- old",
  ]);
});

test("later commits join their groups, around what a person wrote", () => {
  const edited = `${section}\nThanks, all.\n\n## 1.2.0\n`;
  expect(extendSection(edited, "1.3.0", commits("fix: totals", "fix: tax", "docs: guide"))).toBe(
    "## v1.3.0 — 2027-01-02\n\n### Fixes\n\n- tax (abc1001)\n- totals (abc1000)\n\nThanks, all.\n\n### Docs\n\n- guide (abc1002)\n\n## 1.2.0\n",
  );
});

test("whatever commits say, each gets one line, and earlier sections stay as they are", () => {
  const piece = fc.constantFrom(
    "feat: ",
    "fix(a)!: ",
    "## 1.2.0",
    "```",
    "\n",
    "\r",
    "\u2028",
    "<!--",
    "$&",
    "é",
    " ",
    "\\",
    "#",
  );
  const message = fc.oneof(
    fc.string(),
    fc.array(piece).map((pieces) => pieces.join("")),
  );
  const property = fc.property(fc.array(message, { minLength: 1 }), fc.constantFrom("\n", "\r\n"), (messages, eol) => {
    const [top, old] = [`# Changelog${eol}${eol}`, `## 1.2.0${eol}${eol}- old${eol}`];
    const all = commits(...messages);
    const changelog = extendSection(addSection(top + old, { ...release, commits: all.slice(1) }), "1.3.0", all);
    expect(changelog.startsWith(top) && changelog.endsWith(old)).toBe(true);
    expect(changelog.replaceAll(eol, "")).not.toMatch(/[\r\n]/);
    expect(findNotes(changelog, "1.2.0")).toBe("- old");
    expect(findNotes(changelog, "1.3.0").match(/^- .* \(abc\d{4}\)$/gm)).toHaveLength(messages.length);
    expect(extendSection(changelog, "1.3.0", all)).toBe(changelog);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test("markers are replaced in place, and the text around them stays", () => {
  const property = fc.property(fc.string(), fc.string(), (above, below) => {
    const mark = (body, number) =>
      withTrackingLine(withChangelog(withPullMarker(body, number), `$& ${number}`), number);
    expect(mark(above, 1).startsWith(above)).toBe(true);
    expect(mark(`${mark(above, 1)}\r\n${below}`, 2)).toBe(`${mark(above, 2)}\r\n${below}`);
  });
  fc.assert(property, { seed: 1 });
});
