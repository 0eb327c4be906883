import { expect, test } from "vitest";
import { changedTests } from "../../src/workspace/test-changes.ts";
import { createOrigin } from "../git/origin.ts";

const django = `from django.test import TestCase

class Cart(TestCase):
    def setUp(self):
        self.price = 3

    def test_total(self):
        self.assertEqual(total(self.price), 3)
`;
const vitest = `import { test } from "vitest";

describe("add", () => {
  test("adds", () => {
    expect(add(1, 2)).toBe(3);
  });
});
`;
const go = `package shop\n\nimport (\n\t"testing"\n)\n\nfunc TestAdd(t *testing.T) {\n\tcheck(t, 3)\n}\n`;
const rust = `fn add() -> u8 { 2 }\n\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn adds() {\n        assert_eq!(add(), 3);\n    }\n}\n`;
const java = `class AddTest {\n  @Test\n  void adds() {\n    assertEquals(3, add());\n  }\n}\n`;

/** A file's name, its text, what is replaced in it by what, and how that is reported. */
const edits = [
  ["tests.py", django, "assertEqual(total(self.price), 3)", "assertTrue(total(self.price))", "changed"],
  ["tests.py", django, "price = 3", "price = 0", "changed"],
  ["tests.py", django, "    def test_total", "    @skip('slow')\n    def test_total", "skipped"],
  ["tests.py", django, "class Cart", "@unittest.skip('slow')\nclass Cart", "skipped"],
  ["tests.py", django, "def test_total", "def check_total", "lost"],
  ["tests.py", django, "        self.assertEqual", "        return\n        self.assertEqual", "changed"],
  ["tests.py", django, /$/, "\n    @skipIf(OLD, 'old')\n    def test_tax(self):\n        self.assertTrue(tax())\n"],
  ["tests.py", django, "import TestCase", "import Client, TestCase  # noqa\n# The cart."],
  ["a.test.js", vitest, '  test("adds"', '  test("can skip", () => {\n    add();\n  });\n\n  test("adds"'],
  ["a.test.js", vitest, '  test("adds"', '  test.only("new", () => {});\n  test("adds"', "skipped"],
  ["a.test.js", vitest, "describe(", "describe.skip(", "skipped"],
  ["a.test.js", vitest, / {2}test\([\s\S]*? {2}\}\);/, "  /*\n$&\n  */", "lost"],
  ["a.test.js", vitest, "expect(add(1, 2)).toBe(3);", "expect(\n      add(1, 2),\n    ).toBe(3)"],
  ["a.test.js", vitest, /\n/g, "\r\n"],
  ["a_test.go", go, '"testing"\n)', '"fmt"\n\t"testing"\n)\n\nfunc TestNew(t *testing.T) {\n\tfmt.Println()\n}'],
  ["a_test.go", go, "\tcheck", "\tverify(t, 4)\n\tcheck"],
  ["a_test.go", go, "\tcheck", "\twant = got\n\tcheck", "changed"],
  ["a_test.go", go, "\tcheck", "\tt.Skip()\n\tcheck", "skipped"],
  ["lib.rs", rust, "{ 2 }", "{ 3 }"],
  ["lib.rs", rust, "add(), 3", "add(), 2", "changed"],
  ["lib.rs", rust, "#[test]", "#[test]\n    #[ignore]", "skipped"],
  ["AddTest.java", java, "  @Test", "  @Disabled\n  @Test", "skipped"],
  ["AddTest.java", java, "  @Test", "  @Test\n  void more() {\n  }\n\n  @Test"],
  ["__snapshots__/a.snap", "exports[`a`] = `3`;\n", "3", "2", "changed"],
  ["contest.js", "one\n", "one", "two"],
];

async function report(before, after) {
  const { mirror, head, commit } = await createOrigin(before);
  const next = await commit(after);
  await mirror.ensure(next);
  return Object.fromEntries((await changedTests(mirror, head, next)).map(({ path, how }) => [path, how]));
}

test("a test is reported when it is lost, skipped or changed, and not when others are added", async () => {
  // Each case's text differs, since a test that turns up in another file has only moved.
  const own = (text, index) => text.replace(/\b(total|add|check)\(/g, `$1${index}(`);
  const each = (value) => Object.fromEntries(edits.map((edit, index) => [`${index}/${edit[0]}`, value(edit, index)]));
  const found = await report(
    each(([, text], index) => own(text, index).replace("price =", `price${index} =`)),
    each(([, text, old, now], index) => own(text.replace(old, now), index).replace("price =", `price${index} =`)),
  );
  expect(found).toEqual(each((edit) => edit[4]));
});

test("a test that moves is kept, unless no runner finds it there", async () => {
  const found = await report(
    { "test/a.test.js": vitest, "shop/tests.py": django, "a_test.go": go },
    {
      ...{ "test/a.test.js": null, "test/a.off.js": vitest },
      ...{ "shop/tests.py": null, "shop/tests/test_cart.py": django, "a_test.go": null },
    },
  );
  expect(found).toEqual({ "test/a.test.js": "lost", "a_test.go": "lost" });
});
