import fc from "fast-check";
import { fromMarkdown } from "mdast-util-from-markdown";
import { expect, test } from "vitest";
import { findMention } from "../../src/command/mention.ts";
import {
  createRedactor,
  defuse,
  defuseCommitMessage,
  fenced,
  fitText,
  inlineCode,
  stripHiddenText,
} from "../../src/github/safe-text.ts";

const seeded = { seed: 1, numRuns: 1000 };
const pieces = ["@kody", "`", "```", "~~~", "\n", "\n\n", " ", "    ", "> ", "- ", "<div>", "<details>", "<!--", "-->"];
pieces.push("<img src=x>", "![a](b)", "\\", "😀", "a", "<!-- kody:state:v1:end -->", "[", "](", "<b>");
const markdown = fc.array(fc.constantFrom(...pieces), { maxLength: 16 }).map((all) => all.join(""));
const nodesOf = (node) => [node, ...(node.children ?? []).flatMap(nodesOf)];
const endsInParagraph = (text, value) =>
  expect(fromMarkdown(text).children.at(-1)).toMatchObject({ type: "paragraph", children: [{ value }] });

test("defused text mentions nobody, loads nothing, holds no marker and swallows nothing after it", () => {
  fc.assert(
    fc.property(markdown, (text) => {
      const safe = defuse(text);
      expect(findMention(safe, ["kody"])).toBeUndefined();
      expect(safe).not.toContain("<!-- kody");
      for (const { type, value } of nodesOf(fromMarkdown(safe))) {
        expect(type).not.toBe("image");
        if (type === "html") expect(value).not.toMatch(/<img|<!--/);
      }
      endsInParagraph(`${safe}\n\nfooter`, "footer");
    }),
    seeded,
  );
});

test.each([
  ["Fixes #1, **closes** a/b#2", "Fixes issue #1, **closes** issue a/b#2"],
  ["resolved: https://example.com/a/b/issues/3", "resolved: issue https://example.com/a/b/issues/3"],
  ["&#64;ana and ana@example.com", "&#64;\u200Bana and ana@example.com"],
  ["https://example.com/@scope/x", "https://example.com/%40scope/x"],
  ["Map<string> and a < b", "Map&lt;string> and a < b"],
  ["`@ana <img>`\n```\nfixes #1 @ana", "`@ana <img>`\n```\nfixes #1 @ana\n```"],
  ["a | b\n-|-\n`x | @ana`", "a | b\n-|-\n`x | @\u200Bana`"],
  ["```\nx\n    ```", "```\nx\n    ```\n```"],
])("defuses %j", (text, safe) => expect(defuse(text)).toBe(safe));

test("text too slow to parse is still defused", () => {
  const nested = `${"- ".repeat(32_000)}\`code\` `;
  expect([fenced(`${nested}@ana`), `${nested}@\u200Bana`]).toContain(defuse(`${nested}@ana`));
});

test("a long result is cut with its fence closed and its note last", () => {
  const fitted = fitText(`Result\n\n\`\`\`ts\n${"😀".repeat(45_000)}\n\`\`\``, 65_536, "See the log.");
  expect(fitted.length).toBeLessThanOrEqual(65_536);
  expect(fitted.length).toBeGreaterThan(65_400);
  expect(fitted.endsWith("😀\n```\n\nSee the log.")).toBe(true);
});

test("cutting defused text keeps it within the limit, whole and inert", () => {
  fc.assert(
    fc.property(markdown, fc.integer({ min: 10, max: 60 }), (text, max) => {
      const safe = defuse(text);
      const fitted = fitText(safe, max, "cut");
      expect(fitted.length).toBeLessThanOrEqual(max);
      expect(fitted.isWellFormed()).toBe(true);
      expect(findMention(fitted, ["kody"])).toBeUndefined();
      if (safe.length > max) endsInParagraph(fitted, "cut");
    }),
    seeded,
  );
});

test("any content stays inside its code", () => {
  fc.assert(
    fc.property(markdown, (text) => {
      const types = (source) => nodesOf(fromMarkdown(source)).map(({ type }) => type);
      expect(types(inlineCode(text))).toEqual(["root", "paragraph", "inlineCode"]);
      expect(types(fenced(text, "ts`\n"))).toEqual(["root", "code"]);
    }),
    seeded,
  );
  expect(fenced("\u001B[31mred\u001B[0m\r\n")).toBe("```\nred\n```");
});

test("secrets are masked as they are, encoded, overlapping, and by their shape", () => {
  const secret = "p@ss/word+with spaces?";
  const redact = createRedactor([secret, "spaces?-and-more", ""]);
  for (const form of [secret, encodeURIComponent(secret), btoa(secret), `${secret}-and-more`]) {
    expect(redact(`a ${form} b`)).toBe("a [redacted] b");
  }
  for (const user of ["a:", "ab:", "abc:"])
    expect(redact(btoa(`${user}${secret}!`))).toMatch(/^.{0,7}\[redacted\].{0,5}$/);
  expect(redact(`ghs_123_${"a.B-c".repeat(100)} task-list`)).toBe("[redacted] task-list");
});

test("hidden text is left out of prompts, and what was visible stays", () => {
  expect(stripHiddenText("a<!-- x -->b\u200B\u{E0041}c\n\n[//]: # (x)\n\n<!-- open")).toBe("abc\n\n\n\n");
  const visible = "`<!-- x -->` 👩‍💻 ❤️ [a]\n\n[a]: https://example.com";
  expect(stripHiddenText(visible)).toBe(visible);
});

test("a commit message has no side effects", () => {
  expect(defuseCommitMessage("fix: bump @types/node [skip ci]\n\nCloses #4 for @ana\nCo-authored-by: A <a@b.c>")).toBe(
    "fix: bump @types/node (skip ci)\n\nCloses issue #4 for @\u200Bana",
  );
});
