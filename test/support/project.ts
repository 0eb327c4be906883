import { call, submit } from "../../sim/model/index.ts";

export const buggy = "export const total = (a, b) => a - b;\n";
export const fixed = "export const total = (a, b) => a + b;\n";
export const TEST_COMMAND = "node test/total.test.js";

/** A project whose one test fails until `total` adds. */
export const project = {
  "package.json": JSON.stringify({
    name: "shop",
    version: "1.0.0",
    type: "module",
    scripts: { test: TEST_COMMAND },
  }),
  ".gitignore": "node_modules\n*.local\n",
  "src/total.js": buggy,
  "test/total.test.js":
    'import assert from "node:assert";\nimport { total } from "../src/total.js";\nassert.equal(total(2, 3), 5);\n',
};

/** The same project with its test passing. */
export const green = { "src/total.js": fixed };

export const fixBug = call("edit", { path: "src/total.js", old_string: "a - b", new_string: "a + b" });
export const done = submit({ summary: "`total` subtracted. Now it adds.", commit_message: "fix(cart): add up totals" });
export const write = (path, content = `${path}\n`) => call("write", { path, content });
export const bash = (command, timeout = undefined) => call("bash", { command, timeout });

/** A turn that the model keeps back until `release` is called. `reached` resolves with its first request. */
export function held(turn) {
  let arrive = (_request) => {};
  let release = () => {};
  const reached = new Promise((resolve) => {
    arrive = resolve;
  });
  const released = new Promise((resolve) => {
    release = resolve;
  });
  const wait = async (request) => {
    arrive(request);
    await released;
    return turn;
  };
  return Object.assign(wait, { reached, release });
}
