import { expect, test } from "vitest";
import { readCi } from "../../src/github/checks.ts";

// States that GitHub reports and the simulator has no way to reach.

const progress = (id, result, slug) => {
  const isOpen = ["queued", "in_progress", "waiting"].includes(result);
  return { id, app: { slug, name: slug }, status: isOpen ? result : "completed", conclusion: isOpen ? null : result };
};
const suite = (id, result, runs, slug = "github-actions") => ({
  ...progress(id, result, slug),
  latest_check_runs_count: runs,
});
const run = (id, result, slug = "github-actions") => ({
  ...progress(id, result, slug),
  name: "test",
  check_suite: { id },
  output: { annotations_count: 0 },
});

async function statesOf(check_runs, check_suites = [], required = []) {
  const api = {
    list: async (_path, page) => page.parse({ check_runs, check_suites, statuses: [] }),
    isKody: async ({ login }) => login === "kody[bot]",
  };
  return (await readCi(api, "sha", required)).checks.map(({ state }) => state);
}

test.each([
  ["a workflow between two jobs", [run(1, "success")], [suite(1, "in_progress", 1)], ["passed", "pending"]],
  ["a workflow that could not start", [], [suite(1, "startup_failure", 0)], ["failed"]],
  ["a workflow that awaits approval", [], [suite(1, "action_required", 0)], ["stopped"]],
  [
    "a cancelled run that a newer one replaced",
    [run(2, "success"), run(1, "cancelled")],
    [suite(1, "cancelled", 1)],
    ["passed"],
  ],
  ["two workflows with a job of one name", [run(2, "success"), run(1, "failure")], [], ["passed", "failed"]],
  ["a conclusion that Kody does not know", [run(1, "novel")], [], ["stopped"]],
  ["another App's empty suite", [], [suite(1, "queued", 0, "other")], []],
  ["Kody's own check", [run(1, "in_progress", "kody")], [suite(1, "in_progress", 1, "kody")], []],
])("reads %s", async (_name, runs, suites, states) => {
  expect(await statesOf(runs, suites)).toEqual(states);
});

test("Kody's own check counts if it has failed, or where the branch requires it", async () => {
  expect(await statesOf([run(1, "failure", "kody")], [])).toEqual(["failed"]);
  expect(await statesOf([run(1, "success", "kody")], [])).toEqual([]);
  expect(await statesOf([run(1, "success", "kody")], [], ["test"])).toEqual(["passed"]);
});
