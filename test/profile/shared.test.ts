import { expect, test } from "vitest";
import { refuseSharedSetting } from "../../src/profile/shared.ts";
import { classifySteps } from "../../src/steps/flow/classify.ts";

const profileOf = (name, ...steps) => [name, { name, children: [], steps }];
const classify = profileOf("classify", ...classifySteps.map((step) => ({ step, options: {} })));
const chore = (trusted) => profileOf("chore", { step: { gives: {} }, options: { trusted } });

test.each([
  ["defaultImplementation", "classify"],
  ["classify.labelMap", { bug: "chore" }],
])("a shared %s cannot lead through classify to a flow with secrets", (key, value) => {
  const refusal = (trusted) =>
    refuseSharedSetting({ key, path: key.split("."), value }, new Map([classify, chore(trusted)]));
  expect(refusal(false)).toBeUndefined();
  expect(refusal(true)).toMatch(/"chore".* has a trusted step/);
});
