import fc from "fast-check";
import { expect, test } from "vitest";
import { Standing } from "../../src/runner/standing.ts";
import { bestByGates, bestByTests } from "../../src/steps/attempts/rank.ts";
import { Compactor } from "../../src/work/compact.ts";
import { planRewind } from "../../src/work/rewind.ts";

const entrant = (number, outcome, fails = [], red = 0) => ({
  number,
  outcome,
  gates: Array(red).fill({ passed: false }),
  tests: fails.map((of) => ({ of, verdict: "fails" })),
});

test.each([
  ["gates come first", [entrant(1, "passed", [2], 2), entrant(2, "failed", [], 1), entrant(3, "unchanged")], [1]],
  [
    "fewer red gates are better",
    [entrant(1, "failed", [], 1), entrant(2, "failed", [], 2), entrant(3, "blocked")],
    [1],
  ],
  ["tests decide among the green", [entrant(1, "passed"), entrant(2, "passed", [1]), entrant(3, "passed", [1])], [1]],
  [
    "no majority settles a dispute",
    [entrant(1, "passed", [2, 3]), entrant(2, "passed", [1]), entrant(3, "passed", [1])],
    [1, 2, 3],
  ],
  [
    "a circle leaves all in",
    [entrant(1, "passed", [2]), entrant(2, "passed", [3]), entrant(3, "passed", [1])],
    [1, 2, 3],
  ],
])("in any order, %s", (_, entrants, best) => {
  const holds = fc.property(fc.shuffledSubarray(entrants, { minLength: 3 }), (shuffled) => {
    expect(
      bestByTests(bestByGates(shuffled))
        .map(({ number }) => number)
        .sort(),
    ).toEqual(best);
  });
  fc.assert(holds, { seed: 1 });
});

const checkout = { type: "checkout", branch: "work", commit: "base", remote: null };
const reply = (track = undefined) => ({ type: "agent", scope: "", entry: { type: "replied" }, track });
const saved = (tree, track = undefined) => ({
  type: "checkpoint",
  saved: true,
  checkpoint: { tree, parents: ["base"], packBytes: 3 * 2 ** 20 },
  track,
});
const [pack, emptied] = [Buffer.from("pack"), Buffer.alloc(0)];

test("after any rewinds, the turns that count are those that led to the last one gone back to", () => {
  const holds = fc.property(fc.array(fc.option(fc.nat(), { freq: 2 }), { maxLength: 60 }), (moves) => {
    const [stored, before] = [[], []];
    let line = [];
    for (const move of moves) {
      if (move === null || before.length === 0) {
        before.push(line);
        stored.push({ ...reply(), at: before.length });
        line = [...line, before.length];
      } else {
        stored.push({ type: "turned-back", turn: (move % before.length) + 1 });
        line = before[move % before.length];
      }
    }
    expect(new Standing(stored).seenFrom(undefined, ["agent"]).map(({ at }) => at)).toEqual(line);
  });
  fc.assert(holds, { seed: 1 });
});

test("a rewind is refused where files are gone, or where it could undo a person's commits", () => {
  const stored = [checkout, reply(), saved("one"), reply(), saved("two"), reply(), saved("three"), reply()];
  expect(planRewind(stored, [pack, pack, pack], 3)).toEqual({ turn: 3, tree: "two" });
  expect(() => planRewind(stored, [emptied, emptied, pack], 3)).toThrow(
    expect.objectContaining({ hint: "The nearest that can be gone back to: turn 1 and turn 4." }),
  );
  const pushed = { type: "pushed", commit: "mine" };
  expect(planRewind([...stored, pushed], [], 1)).toEqual({ turn: 1, tree: "base" });
  expect(() => planRewind([...stored, { type: "fetched", commit: "theirs" }, pushed], [], 1)).toThrow(
    "could undo them",
  );
  expect(() => planRewind([checkout, reply(0)], [], 1)).toThrow("compared the attempts");
});

test("compaction keeps the last files of every attempt, and those that the run has gone back to", async () => {
  const stored = [
    ...[saved("a1", 1), saved("b1", 2), saved("a2", 1), saved("b2", 2), saved("a3", 1), saved("a4", 1)],
    { type: "turned-back", tree: "a2" },
  ];
  const packs = [];
  const attempt = { journal: { stored, flush() {} }, replacePacks: (given) => packs.push(...given) };
  await new Compactor(attempt, async () => ({
    treeOf() {},
    exportPack: (wanted) => Buffer.from(wanted.at(-1)),
  })).compact("stopped");
  expect(packs.map(String)).toEqual(["", "", "a2", "b2", "", "a4"]);
});
