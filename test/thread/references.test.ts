import { expect, test } from "vitest";
import { answeredBy, linksIn } from "../../src/thread/references.ts";
import { quoteInFull } from "../../src/thread/wording/approval.ts";

const home = "https://github.example/Ann/shop";

test.each([
  ["Like #4, and ann/shop#5.", [{ number: 4 }, { number: 5 }]],
  [`[this](${home}/issues/6#issuecomment-77)`, [{ number: 6, post: { kind: "issuecomment-", id: 77 } }]],
  [`${home}/pull/7/files#r88\r\n`, [{ number: 7, post: { kind: "discussion_r", id: 88 } }]],
  ["bob/shop#4 https://github.example/bob/shop/issues/4 [#4](https://elsewhere.example) &#39; #12ab", []],
  ["`#1`\n```\n#2 0x0 in main\n```\n> #3\n\n    #4 0x0", []],
])("the links in %j", (text, links) => {
  expect(linksIn(text, home)).toEqual(links);
});

test.each([
  ["@Rabbit is right", true],
  ["> the total is negative   for any cart\r\n\r\nIndeed.", true],
  ["> total\n\n@rabbit-two, `@rabbit`, me@rabbit", false],
])("%j answers the post: %s", (reply, isAnswer) => {
  const post = { user: { login: "rabbit[bot]" }, body: "I think the total is negative\nfor any cart." };
  expect(answeredBy(reply)(post)).toBe(isAnswer);
});

test("an explanation can hide nothing from its approver, nor the diff after it", () => {
  expect(quoteInFull('`a<b>` <details>\r[x](y "z")\n\n```z')).toBe(
    '> `a<b>` \\<details>\n> \\[x](y "z")\n>\n> \\`\\`\\`z',
  );
});
