import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pino } from "pino";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { describeSkills, mcpTools, sandboxTools, skillTool, subagentTool } from "../../src/agent/tools/index.ts";
import { serverConfigSchema } from "../../src/config/server-config.ts";
import { createSandboxHost } from "../../src/sandbox/index.ts";
import type { Sandbox, SandboxHost } from "../../src/sandbox/types.ts";
import { call, setUp, submit, submitted, tool } from "./support.ts";

const ALL = ["read", "write", "edit", "grep", "glob", "bash"];
let dataDir: string;
let sandboxes: SandboxHost;
let sandbox: Sandbox;

beforeAll(async () => {
  dataDir = await mkdtemp(join(tmpdir(), "kody-agent-"));
  const limits = serverConfigSchema.parse({}).sandbox;
  sandboxes = await createSandboxHost({ environment: process.env, dataDir, limits, log: pino({ level: "silent" }) });
  sandbox = await sandboxes.open({ mounts: [] });
});

afterAll(async () => {
  await sandboxes?.close();
  await rm(dataDir, { recursive: true, force: true });
});

async function resultsOf(calls, options) {
  const agent = setUp([...calls, submit()], options);
  expect(await agent.run()).toEqual(submitted());
  return agent.results().slice(0, -1);
}

const ok = (text) => expect.objectContaining({ isError: false, output: expect.stringContaining(text) });
const error = (text) => expect.objectContaining({ isError: true, output: expect.stringContaining(text) });

describe("sandbox tools", () => {
  const tools = sandboxTools(async () => sandbox, ALL);

  test("they work on real files, and forgive harmless slips", async () => {
    const calls = [
      call("write", { path: "a.js", content: "one\ntwo\n" }),
      call("edit", { path: "a.js", old_string: "two", new_string: "2", replace_all: "false" }),
      call("read", { path: "a.js", offset: "2", limit: null }),
      call("grep", { pattern: "ONE", ignore_case: true, path: "", glob: null, context: 0 }),
      call("glob", { pattern: "*.js" }),
      call("bash", { command: "cat a.js", timeout: 120_000 }),
    ];
    const expected = ["a.js", "a.js", "2\t2", "one", "a.js", "one\n2"];
    expect(await resultsOf(calls, { tools })).toEqual(expected.map(ok));
  });

  test("mistakes go back to the model", async () => {
    const calls = [
      call("read", { path: "missing.js" }),
      call("write", { path: "b.js", content: null }),
      call("bash", { command: "echo oops >&2; exit 3" }),
      call("bash", { command: "tail -f /dev/null", timeout: 0.05 }),
    ];
    const expected = ["missing.js", "content:", "Exit code 3\noops", "Killed after 0.05 s"];
    expect(await resultsOf(calls, { tools })).toEqual(expected.map(error));
  });

  test("in a small window, long output says where the rest is", async () => {
    const calls = [call("bash", { command: "seq 5000 | tee long.txt" }), call("read", { path: "long.txt" })];
    const [command, page] = await resultsOf(calls, { tools, window: 8000 });
    expect(command.output).toMatch(/^1\n.*full output is in \/tmp\/.*\n5000\n$/s);
    const [, last, next] = /(\d+)\n\[More follows. Continue with offset (\d+)/.exec(page.output);
    expect(Number(next)).toBe(Number(last) + 1);
    expect(Math.max(command.output.length, page.output.length)).toBeLessThanOrEqual(3600);
  });

  test("only the named tools are given, and the specs are small and need no sandbox", async () => {
    const unused = () => expect.unreachable();
    expect(sandboxTools(unused, ["grep", "verify"]).map(({ spec }) => spec.name)).toEqual(["grep"]);
    const agent = setUp([submit()], { tools: sandboxTools(unused, ALL) });
    await agent.run();
    expect(JSON.stringify(agent.requests[0].tools).length).toBeLessThan(2200);
  });
});

describe("MCP servers", () => {
  const script = `
    console.log("a banner that is not JSON");
    // The host must not compile what a sandbox sends it.
    const outputSchema = { type: "object", properties: { a: { type: "string", pattern: "(" } } };
    const tool = (name) => ({ name, inputSchema: { type: "object" }, outputSchema });
    const text = (text, isError) => ({ content: [{ type: "text", text }], isError });
    require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
      const { id, method, params } = JSON.parse(line);
      const answer = (result) => console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));
      const serverInfo = { name: "test", version: "1" };
      if (method === "initialize") answer({ ...params, capabilities: { tools: {} }, serverInfo });
      if (method === "tools/list" && !params.cursor) answer({ tools: ["where", "hidden"].map(tool), nextCursor: "2" });
      if (method === "tools/list" && params.cursor) answer({ tools: ["fail", "crash", "a.b"].map(tool) });
      if (method !== "tools/call") return;
      if (params.name === "crash") process.exit(1);
      if (params.arguments.shot) return answer({ content: [{ type: "image", mimeType: "image/png", data: btoa("bytes") }] });
      answer(text([params.name, process.env.WORD, params.arguments.n, process.cwd()].join(" "), params.name === "fail"));
    });`;
  const server = { name: "demo", command: "node", args: ["-e", script], env: { WORD: "in" } };

  test("allowed tools run inside the sandbox, and a server that died is started again", async () => {
    const addImage = async (name, bytes) => ({ id: `${bytes}`, name, type: "image/png", width: 1, height: 1 });
    const tools = await mcpTools(sandbox, [server], (name) => name !== "mcp__demo__hidden", addImage);
    const [dotted, ...plain] = tools.map(({ spec }) => spec.name);
    expect(dotted).toMatch(/^mcp__demo__a_b_\w{6}$/);
    expect(plain).toEqual(["mcp__demo__crash", "mcp__demo__fail", "mcp__demo__where"]);
    const calls = [dotted, ...plain].map((name, n) => call(name, { n }));
    const expected = [ok("a.b in 0"), error("closed"), error("fail in 2"), ok("where in 3 /workspace")];
    expect(await resultsOf(calls, { tools })).toEqual(expected);
    const shown = await tools[3].run({ shot: true }, new AbortController().signal);
    expect(shown).toMatchObject({ text: "where #1 is an image.", images: [{ id: "bytes" }] });
  });

  test.each(["no-such-program", "false"])("%s as a server is the profile's failure", async (command) => {
    await expect(mcpTools(sandbox, [server, { name: "graph", command }], () => true)).rejects.toMatchObject({
      code: "profile",
      message: expect.stringContaining('"graph" did not start'),
    });
  });
});

test("skills are listed by description and read on demand", async () => {
  const skills = [
    { name: "sql", description: "Safe\nmigrations", files: { "SKILL.md": "Go slow.", "a/b.md": "More." } },
  ];
  expect(describeSkills(skills)).toMatch(/\n- sql: Safe migrations$/);
  const inputs = [{ name: "sql" }, { name: "sql", file: "./a/b.md" }, { name: "sql", file: "../x" }, { name: "css" }];
  const calls = inputs.map((input) => call("skill", input));
  expect(await resultsOf(calls, { tools: [skillTool(skills)] })).toEqual([
    ok("Go slow.\n\nIts other files: a/b.md"),
    ok("More."),
    error("It has: SKILL.md, a/b.md"),
    error('"sql"'),
  ]);
});

describe("subagents", () => {
  function delegating(nestedSteps, host) {
    const agent = setUp([call("subagent", { name: "scout", task: "Find the cart." }), ...nestedSteps, submit()], {
      host,
    });
    const subagent = subagentTool({
      subagents: [{ name: "scout", description: "Finds code", prompt: "You scout." }],
      tools: [tool("read", async () => "code", true), tool("write", () => expect.unreachable())],
      models: agent.models,
      host: agent.host,
    });
    return { ...agent, run: () => agent.run(undefined, { tools: [subagent] }) };
  }

  test("one reads and reports, charged to the run and outside its history", async () => {
    const agent = delegating([call("write"), call("read"), "It is in cart.js."]);
    expect(await agent.run()).toEqual(submitted());
    expect(agent.requests[1].system).toMatch(/^You scout\./);
    expect(agent.requests[1].tools.map(({ name }) => name)).toEqual(["read", "submit"]);
    expect(agent.results()[0]).toEqual(ok("It is in cart.js."));
    expect([agent.charges.length, agent.conversation.turns]).toEqual([5, 2]);
  });

  test("its failure is one failed call", async () => {
    const agent = delegating([{ text: "No.", finish: "refusal" }]);
    expect(await agent.run()).toEqual(submitted());
    expect(agent.results()[0]).toEqual(error("refused"));
  });

  test("the run's budget stops it", async () => {
    const budget = () => ({ level: agent.charges.length < 2 ? "ok" : "reached", what: "the budget" });
    const agent = delegating([call("read")], { budget });
    expect(await agent.run()).toMatchObject({ limit: "budget" });
    expect(agent.results()).toEqual([error("it reached the budget")]);
  });
});
