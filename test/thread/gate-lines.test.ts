import { expect, test } from "vitest";
import { describeGates } from "../../src/thread/wording/pull-request.ts";

test.each([
  ["npm ci\nnpm test\n", "npm ci; npm test"],
  ["# why\nif ! make; then\n  exit 1\nfi", "if ! make; then exit 1; fi"],
  ["pytest \\\n  -x &&\n  echo to do\nls", "pytest -x && echo to do; ls"],
])("a gate of several lines is shown as one that bash would take: %j", (command, shown) => {
  const gates = [{ name: "test", command, passed: true, ms: 2000 }];
  expect(describeGates({ gates, redOnBase: [] }).split(": ").at(-1)).toBe(`\`${shown}\``);
});
