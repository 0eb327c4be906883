import fc from "fast-check";
import { expect, test } from "vitest";
import { reduce } from "../../src/thread/reducer.ts";
import { hasStateBlock, readStateBlock, renderStateBlock } from "../../src/thread/state-block.ts";
import { emptyState } from "../../src/thread/task-state.ts";

const seeded = { seed: 1, numRuns: 200 };
const timestamp = "2026-05-01T10:00:00.000Z";
const block = (json) =>
  `<!-- kody:state:v1:begin -->\r\n\r\n\`\`\`json\r\n${json}\r\n\`\`\`\r\n<!-- kody:state:v1:end -->`;
const text = fc.string({
  unit: fc.constantFrom("<!-- kody:state:v1:end -->", "```", "@ana", "\n", "\\", "😀", "</details>"),
});
const outcomes = fc.array(
  fc.record({
    profile: fc.constantFrom("plan", "review", "constructor"),
    status: fc.constantFrom("succeeded", "failed", "cancelled"),
    action: text.map((reason) => ({ type: "REVIEW_FAIL", payload: { reason }, timestamp })),
  }),
  { minLength: 1, maxLength: 30, size: "max" },
);

test("the reducer counts every run, ends in the given status, bounds history and changes nothing in place", () => {
  fc.assert(
    fc.property(outcomes, (all) => {
      const start = emptyState();
      const { core, history } = all.reduce(reduce, start);
      expect(start).toEqual(emptyState());
      expect(core.status).toBe(all.at(-1).status);
      expect(Object.values(core.attempts).reduce((a, b) => a + b)).toBe(all.length);
      expect(history.map(({ executable }) => executable)).toEqual(all.slice(-20).map(({ profile }) => profile));
    }),
    seeded,
  );
});

test("a run takes its profile's phase only if it succeeds, and notes its pull request first", () => {
  const action = { type: "X", payload: { prUrl: "url", reason: "why" }, timestamp };
  const after = (status) => reduce(emptyState(), { profile: "plan", action, status, phase: "planning" });
  expect(["succeeded", "failed", "cancelled"].map((status) => after(status).core.phase)).toEqual([
    "planning",
    "failed",
    "idle",
  ]);
  expect(after("failed").history[0].note).toBe("url");
});

test("a state reads back the same, and no text in it acts as Markdown", () => {
  fc.assert(
    fc.property(outcomes, (all) => {
      const state = all.reduce(reduce, emptyState());
      const rendered = renderStateBlock(state, 65_000);
      expect(JSON.stringify(readStateBlock(`Status\n\n${rendered}`))).toBe(
        JSON.stringify(readStateBlock(block(JSON.stringify(state)))),
      );
      expect(readStateBlock(rendered).state.history).toEqual(state.history);
      expect(rendered.match(/<!--|```|@|<\/details>/g)).toEqual(["<!--", "```", "```", "<!--", "</details>"]);
    }),
    seeded,
  );
});

test("both namings are read and unknown fields are kept", () => {
  const history = [{ timestamp, implementation: "plan", action: "PLAN_COMPLETED", jobId: "j" }];
  const written = {
    schemaVersion: 1,
    core: { currentImplementation: "plan" },
    implementations: { plan: {} },
    history,
    jobs: {},
  };
  expect(readStateBlock(block(JSON.stringify(written))).state).toMatchObject({
    core: { currentExecutable: "plan", status: "pending" },
    executables: { plan: { lastAction: null } },
    history: [{ executable: "plan", jobId: "j" }],
    jobs: {},
  });
});

test.each([
  [block("{"), "not valid JSON"],
  [block('{"schemaVersion":2}'), "schemaVersion"],
  [block('{"schemaVersion":1,"core":{"prUrl":7}}'), "core.prUrl"],
  [block("[".repeat(9000) + "]".repeat(9000)), "nests"],
  ["<!-- kody:state:v1:begin -->", "missing"],
  ["<!-- kody:state:v2:begin -->", "version 2"],
])("damaged block %# is corrupt, never absent", (body, reason) => {
  expect(hasStateBlock(body)).toBe(true);
  expect(readStateBlock(body)).toEqual({ kind: "corrupt", reason: expect.stringContaining(reason) });
});

test("a comment without markers has no state", () => expect(readStateBlock("Hello")).toEqual({ kind: "absent" }));

test("a large state shrinks to fit, keeps its branch, and says what it cut", () => {
  const long = "x".repeat(90_000);
  const state = reduce(emptyState(), {
    profile: "plan",
    status: "failed",
    action: { type: "X", payload: { long }, timestamp },
  });
  const artifact = { format: "text", producedBy: "plan", createdAt: timestamp };
  state.core.branch = "7-fix";
  state.artifacts = { plan: { ...artifact, content: long, commentId: 5 }, log: { ...artifact, content: long } };
  const rendered = renderStateBlock(state, 8000);
  const { core, artifacts } = readStateBlock(rendered).state;
  expect(rendered.length).toBeLessThanOrEqual(8000);
  expect([core.branch, artifacts.plan, artifacts.log.truncated]).toEqual([
    "7-fix",
    { ...artifact, commentId: 5 },
    true,
  ]);
  expect(() => renderStateBlock(state, 100)).toThrow("100 are left");
});
