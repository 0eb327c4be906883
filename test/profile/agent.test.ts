import { readFile } from "node:fs/promises";
import { expect, test } from "vitest";
import { call, calls, say, submit } from "../../sim/model/index.ts";
import { packagePath } from "../../src/paths.ts";
import { profile, prompt, scriptProfile } from "../support/profiles.ts";
import { done, fixBug, fixed } from "../support/project.ts";
import { useSharedWorld } from "../support/world.ts";

const world = useSharedWorld();
const toolNames = (request) => request.tools.map(({ name }) => name);

/** The files of the page's examples: each block that follows a line with its path. */
const page = await readFile(packagePath("docs/profiles.md"), "utf8");
const examples = Object.fromEntries(
  [...page.matchAll(/^`(\.kody\/\S+)`:\n\n```\w*\n(.*?)^```$/gms)].map(([, path, text]) => [path, text]),
);

test("the first example answers in the thread, and can only read", async () => {
  const turns = [call("read", { path: "src/total.js" }), submit({ summary: "It subtracts, in `src/total.js`." })];
  const thread = await world.issue({ files: examples, turns });
  await thread.run("@kody tour why is it negative?");
  expect(await thread.replies()).toEqual([expect.stringContaining("It subtracts, in `src/total.js`.")]);
  expect(thread.modelRequests[0].prompt).toContain("why is it negative?");
  expect(toolNames(thread.modelRequests[0])).toEqual(["read", "grep", "glob", "github", "submit"]);
});

test("the second example runs a script", async () => {
  const thread = await world.issue({ files: { ...examples, "src/a.js": "// FIXME: round\n// TODO: tax\n" } });
  await thread.run("@kody todos --word FIXME");
  expect(await thread.nextReply()).toMatch(/^Lines with FIXME: 1\n\n```\nsrc\/a.js:1:\/\/ FIXME: round\n```/);
});

test("the third example implements its plan only once that is approved", async () => {
  const thread = await world.issue({ files: examples });
  const plan = submit({ summary: "Swap the minus for a plus." });
  thread.script((request) => (toolNames(request).includes("edit") ? [fixBug, done][request.turn] : plan));
  await thread.comment("@kody careful");
  await thread.until(async () => (await thread.replies()).some((reply) => reply.includes("Approve the plan?")));
  expect((await thread.replies()).join()).toContain("Swap the minus for a plus.");
  expect(await thread.repo.branches()).toEqual(["main"]);

  expect((await thread.run("@kody approve")).core.status).toBe("succeeded");
  expect(await thread.repo.read("src/total.js", (await thread.pull()).head.ref)).toBe(fixed);
  expect(thread.modelRequests.at(-1).prompt).toContain("Swap the minus for a plus.");
});

const mcpServer = `
const tools = ["where", "erase", "other"].map((name) => ({ name, inputSchema: { type: "object" } }));
require("node:readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  const results = {
    initialize: { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "s", version: "1" } },
    "tools/list": { tools },
    "tools/call": { content: [{ type: "text", text: process.env.GREETING + " from " + process.cwd() }] },
  };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result: results[method] }));
});`;

test("the agent gets the profile's MCP tools, skills and subagents, less what is disallowed", async () => {
  const server = { command: "node", args: ["$KODY_PROFILE_DIR/server.cjs"], env: { GREETING: "hi" } };
  const claudeCode = {
    tools: ["Read", "Write", "Bash", "mcp__one__where", "mcp__two"],
    disallowedTools: ["Bash", "mcp__two__erase"],
    mcpServers: ["one", "two"].map((name) => ({ name, ...server })),
    skills: ["money"],
    subagents: ["scout"],
  };
  const files = {
    ...prompt,
    "server.cjs": mcpServer,
    "skills/money/SKILL.md": "---\ndescription: Rules for prices\n---\nUse integer cents.",
    "agents/scout.md": "---\ndescription: Finds code\n---\nYou are a scout.",
  };
  world.model.script("Find the total", [call("read", { path: "src/total.js" }), submit({ report: "It subtracts." })]);
  const asks = calls(
    call("mcp__one__where"),
    call("skill", { name: "money" }),
    call("subagent", { name: "scout", task: "Find the total" }),
    call("mcp__two__erase"),
  );
  const thread = await world.issue({ files: profile("study", { claudeCode }, files), turns: [asks, submit()] });
  const state = await thread.run("@kody study");

  const [first, second] = thread.modelRequests;
  expect(toolNames(first).join(" ")).toBe(
    "read write skill mcp__one__where mcp__two__other mcp__two__where subagent submit",
  );
  expect(first.system).toContain("- money: Rules for prices");
  expect(first.system).not.toContain("integer cents");
  expect(second.results.map(({ output }) => output)).toEqual([
    "hi from /workspace",
    expect.stringContaining("Use integer cents."),
    "It subtracts.",
    expect.not.stringContaining("hi from"),
  ]);
  expect(toolNames(world.model.requestsFor("Find the total")[0])).toEqual(["read", "skill", "submit"]);
  expect(state.text).toContain("4 turns");
});

test("an MCP server that does not start fails the run before any spend", async () => {
  const claudeCode = { mcpServers: [{ name: "graph", command: "no-such-server" }] };
  const thread = await world.issue({ files: profile("study", { claudeCode }, prompt), turns: [submit()] });
  await thread.run("@kody study");
  expect(await thread.nextReply()).toContain('The MCP server "graph" did not start');
  expect(thread.modelRequests).toEqual([]);
});

test("a result must fit the profile's schema, and is shown though no step posts it", async () => {
  const schema = { properties: { size: { enum: ["small", "large"] } }, required: ["size"] };
  const thread = await world.issue({
    files: profile(
      "size",
      { outputContract: { schema }, scripts: { postflight: [{ script: "persistArtifacts" }] } },
      prompt,
    ),
    turns: [submit({ size: "medium" }), submit({ size: "small" })],
  });
  await thread.run("@kody size");
  expect(thread.modelRequests[1].results[0].output).toContain("size");
  expect(await thread.nextReply()).toContain('"size": "small"');

  thread.script([say("FAILED: nothing to measure")]);
  expect((await thread.run("@kody size")).core.lastOutcome.type).toBe("SIZE_FAILED");
});

test("a reply in markers is a result, and FAILED fails the run whatever the steps", async () => {
  const postflight = [{ script: "recordOutcome" }, { script: "writeRunSummary" }, { script: "notifyTerminal" }];
  const thread = await world.issue({
    files: profile("answer", { scripts: { postflight } }, prompt),
    turns: [say("DONE\nPR_SUMMARY:\nForty-two.")],
  });
  expect((await thread.run("@kody answer")).core.lastOutcome.type).toBe("ANSWER_COMPLETED");
  expect(await thread.replies()).toEqual([
    expect.stringMatching(/^Forty-two\./),
    expect.stringContaining("has finished"),
  ]);

  thread.script([say("FAILED: the issue is empty")]);
  expect((await thread.run("@kody answer")).core.lastOutcome.type).toBe("ANSWER_FAILED");
  expect((await thread.replies()).at(-1)).toContain("the issue is empty");

  thread.script([submit({ summary: "FAILED: I cannot push" })]);
  expect((await thread.run("@kody answer")).core.lastOutcome.type).toBe("ANSWER_FAILED");
});

test("an answer is not lost to a script that fails after it", async () => {
  const scripts = { postflight: [{ shell: "notify.sh" }, { script: "parseAgentResult" }] };
  const thread = await world.issue({
    files: profile("answer", { scripts }, { ...prompt, "notify.sh": "exit 7" }),
    turns: [submit({ summary: "Forty-two." })],
  });
  expect((await thread.run("@kody answer")).core.status).toBe("failed");
  expect(await thread.replies()).toEqual([
    expect.stringMatching(/^Forty-two/),
    expect.stringContaining("exited with 7"),
  ]);
});

test("a broken or oversized profile breaks no other command, and a merged edit applies at once", async () => {
  const thread = await world.issue({
    files: {
      ...profile("broken", "{ nope"),
      ...profile("huge", {}, { ...prompt, "a.txt": "a".repeat(5_300_000) }),
      ...profile("tick", { scripts: { preflight: [{ script: "loadMissionFromFile" }] } }),
      ...scriptProfile("implement", "echo mine", { files: { "é 1.bin": "\0\n\n" } }),
    },
  });
  for (const [name, cause] of [
    ["broken", "line 1"],
    ["huge", "more than 500 files or 5000000 bytes"],
    ["tick", "missions"],
  ]) {
    await thread.comment(`@kody ${name}`);
    expect(await thread.nextReply()).toMatch(new RegExp(`.kody/executables/${name}/profile.json.*${cause}`, "s"));
  }
  await thread.run("@kody implement");
  expect(await thread.nextReply()).toContain("mine");

  await thread.repo.push("main", scriptProfile("broken", "echo mended"));
  await thread.run("@kody broken");
  expect(await thread.nextReply()).toContain("mended");
});

test("a pull request that touches Kody's files gets one check run for each head", async () => {
  const repo = await world.repo();
  const checksOn = async (sha) => (await repo.request("GET", `/commits/${sha}/check-runs?filter=all`)).check_runs;
  const checkOf = (sha) => world.github.until(async () => (await checksOn(sha))[0]);
  await repo.push("plain", { "a.txt": "a" }, { from: "main" });
  const plain = await repo.openPull({ head: "plain" });
  const fork = await repo.as("stranger").fork();
  await fork.push(
    "tune",
    { "kody.config.json": '{"budgets": {"run": "5"}}', ...scriptProfile("hi", "exit 1") },
    { from: "main" },
  );
  const pull = await repo.as("stranger").openPull({ head: "stranger:tune" });

  expect(await checkOf(pull.head.sha)).toMatchObject({
    name: "kody check",
    conclusion: "failure",
    output: {
      title: "Found 1 error and no warnings",
      summary: expect.stringContaining("kody.config.json: error: budgets.run"),
    },
  });
  await repo.close(pull.number);
  await repo.request("PATCH", `/pulls/${pull.number}`, { state: "open" });
  await fork.push("tune", { "kody.config.json": '{"budgets": {"run": 5}}' });
  expect((await checkOf(await fork.tip("tune"))).conclusion).toBe("success");
  expect(await checksOn(pull.head.sha)).toHaveLength(1);
  expect(await checksOn(plain.head.sha)).toEqual([]);
});
