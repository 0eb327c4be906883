import { once } from "node:events";
import { describe, expect, test, vi } from "vitest";
import { KodyError } from "../../src/errors.ts";
import { call, limits, setUp, submit, submitted, TASK, tool } from "./support.ts";

const echo = tool("echo", async (input) => JSON.stringify(input));
const never = () => new Promise(() => {});
const counting = (make) => {
  let turn = 0;
  return () => make(turn++);
};

describe("calls", () => {
  test("neighbouring reads run together, and a write waits for them and for the journal", async () => {
    const events = [];
    const logged = async ({ n }) => {
      events.push(`start ${n}`);
      await new Promise(setImmediate);
      events.push(`end ${n}`);
      return `${n}`;
    };
    const turn = ["read", "read", "write", "read"].map((name, n) => call(name, { n }));
    const agent = setUp([turn, call("read", { n: 4 }), submit()], {
      tools: [tool("read", logged, true), tool("write", logged)],
      host: { recorded: async () => void events.push("stored") },
    });
    await agent.run();
    expect(events.slice(0, 9).join()).toBe("start 0,start 1,end 0,end 1,stored,start 2,end 2,start 3,end 3");
    expect(agent.stored[2].results.map(({ output }) => output)).toEqual(["0", "1", "2", "3"]);
    expect(agent.checkpoints).toEqual([3]);
  });

  test("broken and cut-off arguments never run", async () => {
    const written = [];
    const script = [
      call("write", {}, { broken: "Unterminated string" }),
      { calls: [call("write", { text: "whole" }), call("write", { text: "ha" })], finish: "length" },
      { calls: [submit("ha")], finish: "length" },
      submit(),
    ];
    const agent = setUp(script, { tools: [tool("write", async ({ text }) => `${written.push(text)}`)] });
    expect(await agent.run()).toEqual(submitted());
    expect(written).toEqual(["whole"]);
    expect(agent.results()[0].output).toContain("Unterminated string");
    expect(agent.results()[2].output).toContain("cut off");
  });

  test("a failure of the run is thrown after every call has its result", async () => {
    const broken = tool("broken", () => Promise.reject(new KodyError("sandbox", "Gone.")));
    const agent = setUp([[call("echo"), call("broken"), call("echo"), submit()]], { tools: [echo, broken] });
    await expect(agent.run()).rejects.toMatchObject({ code: "sandbox" });
    expect(agent.results().map(({ output }) => output.slice(0, 7))).toEqual(["{}", "Gone.", "Not run", "Not acc"]);
  });

  test("a pause stops between calls, and the run goes on with the note", async () => {
    let paused = false;
    const pause = tool("pause", async () => {
      paused = true;
      return "ok";
    });
    const agent = setUp([[call("pause"), call("echo")], submit()], {
      tools: [echo, pause],
      host: { shouldPause: () => paused },
    });
    expect(await agent.run()).toEqual({ kind: "paused" });
    expect(agent.results()[1].output).toMatch(/^Not run/);
    paused = false;
    expect(await agent.run([...TASK, { key: "resume", text: "I renamed it." }])).toEqual(submitted());
    expect(agent.requests[1].messages.at(-1).text).toBe("I renamed it.");
  });

  test("a cancellation rejects with its reason, even during a call that ignores it", async () => {
    const cancel = new AbortController();
    const stuck = tool("stuck", () => cancel.abort(new Error("Cancelled")) ?? never());
    const agent = setUp([call("stuck")], { tools: [stuck], signal: cancel.signal });
    await expect(agent.run()).rejects.toThrow("Cancelled");
    expect(agent.results()[0].output).toMatch(/^interrupted, outcome unknown/);
  });

  test("cooling models end the loop, which later sends the same request", async () => {
    const cooling = { kind: "cooling", until: 5, detail: "429" };
    const agent = setUp([call("echo"), cooling, submit()], { tools: [echo] });
    expect(await agent.run()).toEqual(cooling);
    expect(await agent.run()).toEqual(submitted());
    expect(agent.requests[2]).toEqual(agent.requests[1]);
  });
});

test("a run resumes from every prefix of its entries with the same history, and no call runs twice", async () => {
  const overflow = { kind: "overflow", detail: "too long" };
  const say = [...TASK, { key: "note", text: "Mind the tax." }];
  const first = [[call("echo", { n: 1 }), call("echo", { n: 2 })], "Hm.", call("submit"), overflow, "Notes."];
  const whole = setUp([...first, call("echo", { n: 3 }), [call("echo", { n: 4 }), submit()]], { tools: [echo] });
  await whole.run(say);
  expect(whole.restarts()).toHaveLength(1);

  for (let length = 0; length <= whole.stored.length; length++) {
    const entries = whole.stored.slice(0, length);
    let runs = 0;
    const resumed = setUp([submit()], { entries, tools: [tool("echo", async () => `${++runs}`)] });
    const before = JSON.stringify(resumed.conversation.messages).slice(0, -1);
    expect(await resumed.run(say)).toEqual(submitted());
    expect(runs).toBe(0);
    expect(resumed.requests).toHaveLength(length === whole.stored.length ? 0 : 1);
    expect(resumed.stored.filter(({ key }) => key === "task" || key === "note")).toHaveLength(2);
    expect(JSON.stringify(resumed.conversation.messages).startsWith(before)).toBe(true);

    const last = entries.at(-1);
    if (last?.message?.calls[0]?.name === "echo") {
      expect(resumed.stored[length].results[0].output).toMatch(/^interrupted, outcome unknown/);
    } else if (whole.stored[length]?.type === "replied") {
      expect(whole.requests.map((request) => JSON.stringify(request))).toContain(JSON.stringify(resumed.requests[0]));
    }
  }
});

test.each([
  ["a result in text", '{"summary":"done"}', 0],
  ["a submit whose answer was never stored", submit(), 1],
])("%s ends a resumed run with no request", async (_, step, lost) => {
  const first = setUp([step]);
  await first.run();
  expect(await setUp([], { entries: first.stored.slice(0, first.stored.length - lost) }).run()).toEqual(submitted());
});

describe("loops", () => {
  const timed = tool(
    "test",
    counting(async (turn) => `1 failed in ${turn}.5ms`),
  );

  test.each([
    ["the same call", () => call("echo"), 5],
    ["two calls in turn", (turn) => call("echo", { n: turn % 2 }), 10],
    ["a test that differs only in its duration", () => call("test"), 5],
    ["an unknown tool", () => call("nope"), 5],
    ["a submit that is always cut off", () => ({ calls: [submit()], finish: "length" }), 5],
  ])("%s is warned of, then stopped", async (_, step, turns) => {
    const agent = setUp(counting(step), { tools: [echo, timed] });
    expect(await agent.run()).toMatchObject({ kind: "limit", limit: "loop" });
    expect(agent.asides()).toEqual([expect.stringContaining("repeating")]);
    expect(agent.requests).toHaveLength(turns);
  });

  test.each([
    ["new edits between failing tests", (turn) => (turn % 2 ? call("test") : call("echo", { turn }))],
    ["one call with new results", () => call("poll")],
  ])("%s go on", async (_, step) => {
    const poll = tool(
      "poll",
      counting(async (turn) => `${turn}%`),
    );
    const agent = setUp(
      counting((turn) => (turn < 60 ? step(turn) : submit())),
      { tools: [echo, timed, poll] },
    );
    expect(await agent.run()).toEqual(submitted());
    expect(agent.asides()).toEqual([]);
  });
});

describe("limits", () => {
  const busy = () => counting((turn) => call("echo", { turn }));

  test("the turn limit is warned of and named, and a fresh allowance goes on from there", async () => {
    const script = [1, 2, 3, 4].map((n) => call("echo", { n }));
    const agent = setUp([...script, submit()], { tools: [echo], limits: limits({ turns: 3 }) });
    expect(await agent.run()).toEqual({ kind: "limit", limit: "turns", what: "the limit of 3 turns" });
    expect(agent.requests[2].messages.at(-1).text).toMatch(/^You have 1 turn left/);
    expect(await agent.run(TASK, { limits: limits({ turns: 3, turnsUsed: 3 }) })).toMatchObject({ limit: "turns" });
    expect(await agent.run()).toEqual(submitted());
  });

  test("a submit on the last turn counts", async () => {
    expect(await setUp([submit()], { limits: limits({ turns: 1 }) }).run()).toEqual(submitted());
  });

  test("the budget is warned of once, and stops the next request", async () => {
    const levels = ["ok", "ok", "near", "near", "reached"];
    const budget = () => ({ level: levels[agent.charges.length], what: "the run's budget of $5" });
    const agent = setUp(busy(), { tools: [echo], host: { budget } });
    expect(await agent.run()).toEqual({ kind: "limit", limit: "budget", what: "the run's budget of $5" });
    expect(agent.asides()).toEqual([expect.stringContaining("nearly used up the run's budget of $5")]);
    expect(agent.requests).toHaveLength(4);
  });

  test("the time limit is warned of once", async ({ onTestFinished }) => {
    vi.useFakeTimers({ toFake: ["Date"] });
    onTestFinished(() => vi.useRealTimers());
    const slow = tool("echo", async () => `${vi.setSystemTime(Date.now() + 120_000) && ""}`);
    const agent = setUp(busy(), { tools: [slow] });
    expect(await agent.run()).toMatchObject({ limit: "time" });
    expect(agent.asides()).toEqual([expect.stringMatching(/^You have 240 seconds left/)]);
  });

  test.for(["call", "request"])("the deadline cuts a running %s", async (what, { onTestFinished }) => {
    vi.useFakeTimers();
    onTestFinished(() => vi.useRealTimers());
    const hang = async (_, signal) => {
      const aborted = once(signal, "abort");
      vi.advanceTimersByTime(3_600_000);
      await aborted;
      throw signal.reason;
    };
    const agent = setUp([what === "call" ? call("hang") : hang], { tools: [tool("hang", hang)] });
    expect(await agent.run()).toMatchObject({ kind: "limit", limit: "time" });
    expect(agent.checkpoints).toHaveLength(what === "call" ? 1 : 0);
  });
});
