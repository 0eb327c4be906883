import fc from "fast-check";
import { expect, test } from "vitest";
import { replaceText } from "../../src/sandbox/guest/replace.ts";

const edit = (file, old_string, new_string, replace_all = false) =>
  replaceText(Buffer.from(file), { old_string, new_string, replace_all }).bytes.toString();

test.each([
  ["CRLF", "x\r\ny\r\n", "x\ny", "x\nz", "x\r\nz\r\n"],
  ["CRLF in the call only", "x\ny\n", "x\r\ny", "x\r\nz", "x\nz\n"],
  ["a new line among CRLF", "a\r\nb", "b", "b\nc", "a\r\nb\r\nc"],
  ["mixed endings", "a\nb\r\nc\nd\r\n", "b\nc\n", "B\nC\n", "a\nB\r\nC\nd\r\n"],
  ["a byte order mark", "\ufeff  a\n", "\ta", "\tb", "\ufeff  b\n"],
  ["dollar signs", "a", "a", "$& $1 $$", "$& $1 $$"],
  [
    "spaces for a Makefile's tab",
    "all:\n\tcc a.c\n",
    "    cc a.c",
    "    cc b.c\n    strip b",
    "all:\n\tcc b.c\n\tstrip b\n",
  ],
  ["a deeper level in tabs", "{\n\tgo()\n}\n", "  go()", "  if x {\n    go()\n  }", "{\n\tif x {\n\t\tgo()\n\t}\n}\n"],
  ["tabs for spaces", "if a:\n    b\n", "if a:\n\tb", "if a:\n\tif c:\n\t\tb", "if a:\n    if c:\n        b\n"],
  [
    "a block sent without its indent",
    "    if a:\n        b\n",
    "if a:\n    b",
    "if a:\n    b\nc",
    "    if a:\n        b\n    c\n",
  ],
  ["a block sent too deep", "a\n  b\n", "    a\n      b", "    a\n      c", "a\n  c\n"],
  ["spaces at the end of a kept line", "a  \nb\n", "a\nb", "a\nc", "a  \nc\n"],
  ["no final newline", "a\n\tb", "  b\n", "  c\n", "a\n\tc"],
  ["an exact match beside a loose one", "\ta\n  a\n", "  a", "  b", "\ta\n  b\n"],
  ["a line that ends in the byte 0xA0", "\tvoilà\n", "  voilà", "  là", "\tlà\n"],
])("edits with %s", (_name, file, from, to, expected) => {
  expect(edit(file, from, to)).toBe(expected);
});

test.each([
  ["two matches", "a\nb\na\n", "a", "matches 2 places, at lines 1, 3"],
  ["overlapping matches", "aaa", "aa", "matches 2 places"],
  ["two loose matches", "\ta\n\t\ta\n", "  a", "matches 2 places"],
  [
    "a near miss",
    "one\ntwo\nconst total = 1;\nfour\nfive\n",
    "const totl = 1;",
    "2\ttwo\n3\tconst total = 1;\n4\tfour",
  ],
  ["another nesting", "if a:\n    b\nc\n", "if a:\n    b\n    c", "The nearest text is:\n1\tif a:"],
  ["nothing alike", "one\n", "zzzzzz", "Nothing there is close"],
  ["no text", "a", "", "use write"],
  ["bytes that are not UTF-8", Buffer.from([99, 0xe9]), "c\ufffd", "not UTF-8"],
])("refuses %s", (_name, file, from, message) => {
  expect(() => edit(file, from, "new")).toThrow(message);
});

test("replace_all takes every match once", () => {
  expect(edit("aaa\r\naa\r\n", "aa", "b\nc", true)).toBe("b\r\nca\r\nb\r\nc\r\n");
});

const seeded = { seed: 20_240_611, numRuns: 1000 };
const line = fc.string({ unit: fc.constantFrom(..."ab \t$\\éà😀"), maxLength: 6 });
const lines = fc.array(line, { minLength: 1, maxLength: 4 });

test("keeps every byte around the match, whatever the bytes are", () => {
  const bytes = fc
    .array(fc.oneof(fc.integer({ min: 128, max: 255 }), fc.constantFrom(0, 9, 10, 13, 32, 97)))
    .map(Buffer.from);
  const ending = fc.constantFrom("\n", "\r\n");
  fc.assert(
    fc.property(
      fc.constantFrom("", "\ufeff"),
      bytes,
      bytes,
      lines,
      lines,
      ending,
      (bom, before, after, from, to, eol) => {
        const file = (middle) => Buffer.concat([Buffer.from(bom), before, Buffer.from(middle.join(eol)), after]);
        const [old, replacement] = [
          ["<", ...from, ">"],
          ["[", ...to, "]"],
        ];
        const result = replaceText(file(old), { old_string: old.join("\n"), new_string: replacement.join("\n") });
        expect(result.bytes.toString("hex")).toBe(file(replacement).toString("hex"));
      },
    ),
    seeded,
  );
});

test("an edit sent in another indentation lands in the file's own", () => {
  const depths = fc.array(fc.nat(3), { maxLength: 5 });
  const styles = fc.constantFrom(["\t", "    "], ["\t", "  "], ["    ", "\t"], ["  ", "\t"]);
  fc.assert(
    fc.property(depths, depths, styles, (from, to, [own, sent]) => {
      const block = (levels, unit, word) =>
        [0, 1, ...levels].map((depth, index) => `${unit.repeat(depth)}${word}${index}`).join("\n");
      const file = (levels, word) => `start\n${block(levels, own, word)}\nend\n`;
      expect(edit(file(from, "old"), block(from, sent, "old"), block(to, sent, "new"))).toBe(file(to, "new"));
    }),
    seeded,
  );
});
