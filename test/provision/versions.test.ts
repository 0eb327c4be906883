import { expect, test } from "vitest";
import { lastWords } from "../../src/environment/provision/installer.ts";
import { candidates, widenings } from "../../src/environment/provision/versions.ts";

const versions = "3.8.20 3.9.9 3.9.23 3.10.4 3.12.1 3.12.11 3.14.0 3.15.0rc1 11.0.9 11.0.9.1".split(" ");

test.each([
  ["3.9", undefined, "3.9.23"],
  ["3.12.1", undefined, "3.12.1"],
  ["3", undefined, "3.14.0"],
  [">=3.9", "3.8 - 3.12", "3.12.11"],
  [">=3.13 <4", "3.8 - 3.12", "3.14.0"],
  ["11", undefined, "11.0.9.1"],
  ["3.15", undefined, undefined],
])("%s, preferring %s, gives %s", (range, settled, best) => {
  expect(candidates(versions, range, settled)[0]).toBe(best);
});

test.each([
  ["3.9.1", "3.9.23"],
  ["3.11", "3.12.11"],
  ["2.7", "3.8.20"],
  ["12", "11.0.9.1"],
])("the stand-in for %s is %s", (range, standIn) => {
  expect(widenings(range, versions).flatMap((wider) => candidates(versions, wider))[0]).toBe(standIn);
});

test("a failure's reason names no mirror and no login", () => {
  const output = "mise ERROR 503 for https://ann:secret@mirror.corp/t/token/linux-64/go.conda\n";
  expect(lastWords(output)).toBe("503 for go.conda");
});
