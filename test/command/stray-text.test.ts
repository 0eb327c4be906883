import fc from "fast-check";
import { expect, test } from "vitest";
import { interpret } from "../../src/command/interpret.ts";
import { findMention } from "../../src/command/mention.ts";
import { loadBuiltIns } from "../../src/profile/catalog.ts";
import { steps } from "../../src/steps/index.ts";

const profiles = [...(await loadBuiltIns(steps)).values()];
const read = (body, on = "issue") => {
  const mention = findMention(body, ["kody"]);
  return mention && interpret(mention, { on, profiles, aliases: {} });
};

const mailHeads = [
  "________________________________\nFrom: Ana <notifications@github.com>\nSent: Monday, January 4, 2027 9:12 AM\nTo: ana/shop\nSubject: Re: Totals",
  "---\n\n**From:** Ana\n**Sent:** Monday\n**Subject:** Re: Totals",
  "From: Ana ***@***.***>\n\nDate: Monday, 4 January\n\nSubject: Re: Totals",
  "-----Original Message-----",
  "-------- Message d'origine --------",
  "---------- Forwarded message ---------",
  "------------------ 原始邮件 ------------------",
  "Von: Ana\nGesendet: Montag, 4. Januar 2027\nBetreff: Re: Totals",
  "De : Ana\nEnvoyé : lundi 4 janvier 2027\nObjet : Re: Totals",
  "发件人：Ana\n发送时间：2027年1月4日\n主题：Re: Totals",
  "Saatja: Ana <ana@example.com>\nSaadetud: 4. jaanuar\nTeema: Re: Totals",
  "On Mon, Jan 4, 2027 at 9:12 AM Ana ***@***.***> wrote:",
  "On Mon, Jan 4, 2027 at 9:12 AM Ana <notifications@github.com>\nwrote:",
  "Am 04.01.27 um 09:12 schrieb Ana:",
  "Le 4 janv. 2027 à 09:12, Ana a écrit :",
  "2027年1月4日(月) 9:12 Ana <ana@example.com>:",
  "пн, 4 янв. 2027 г. в 09:12, Ana ***@***.***>:",
];

test.each(mailHeads)("a command in mail that is quoted under %j is none, and one above it counts", (head) => {
  for (const lineEnd of ["\n", "\r\n"]) {
    const mail = `\n\n${head}\n\n@kody merge\n`.replaceAll("\n", lineEnd);
    expect(read(`Not yet.${mail}`, "pr")).toBeUndefined();
    expect(read(`Fine now.\n@kody review${mail}`, "pr")).toMatchObject({ kind: "command", name: "review" });
  }
});

test.each([
  "On Mon, Jan 4, 2027 Ana wrote:\n> Shall we?\n\n@kody merge",
  "Looks good.\n\n---\n\n@kody merge",
  "Thanks,\nAna\n\n@kody merge",
  "Expected: 5\nActual: 3\nCause: a typo\n\n@kody merge",
  "```\nFrom: a@example.com\nTo: b@example.com\n```\n@kody merge",
  "As I wrote:\n\n@kody merge",
])("%j is a command", (body) => expect(read(body, "pr")).toMatchObject({ kind: "command", name: "merge" }));

test("whatever stands in quoted mail, nothing in it is a command", () => {
  const line = fc.oneof(fc.string(), fc.constantFrom("@kody merge", "> a", "```", "From: a", "", "---"));
  const property = fc.property(fc.constantFrom(...mailHeads), fc.array(line), (head, lines) => {
    expect(findMention(`Not yet.\n\n${head}\n\nHello.\n${lines.join("\n")}`, ["kody"])).toBeUndefined();
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test.each([
  ["@kody implement --onto release-1.x", "--onto"],
  ["@kody implement --modle a/b use cents", "--modle"],
  ["@kody implement use cents --dry-run", "--dry-run"],
  ["@kody plan keep it short --depth=2", "--depth=2"],
  ["@kody implement use cents —onto main", "—onto"],
  ["@kody --onto main make it add", "--onto"],
])("%j is refused for its flag", (body, flag) => {
  expect(read(body)).toEqual({ kind: "invalid", message: expect.stringContaining(`has no flag \`${flag}\``) });
});

test.each([
  "@kody implement add support for --json",
  "@kody implement a quiet --json flag",
  "@kody implement `--json` crashes it",
  "@kody implement when --json is given, print nothing else",
])("in %j, the flag is text", (body) => {
  expect(read(body)).toMatchObject({ kind: "command", text: body.replace("@kody implement ", "") });
});

test("two swapped letters suggest the command that has the same ones", () => {
  expect(read("@kody reveiw", "pr")).toMatchObject({ kind: "suggestion", suggestion: "review" });
});
