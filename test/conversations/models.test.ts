import { expect, test } from "vitest";
import { call, cutOff, httpError, outOfQuota, rateLimited, say, submit } from "../../sim/model/index.ts";
import { withinOneDay } from "../support/midnight.ts";
import { bash, done, fixBug, fixed, green, write } from "../support/project.ts";
import { useWorld } from "../support/world.ts";

const providers = { chat: "deepseek", responses: "openai", messages: "anthropic" };
const world = useWorld({
  directGate: true,
  env: ({ model }) =>
    Object.assign({}, ...[...Object.values(providers), "local"].map((provider) => model.env(provider))),
  serverConfig: {
    budgets: { run: 8 },
    prices: {
      "local/dear": { input: 1_000_000, output: 0 },
      "local/small": { input: 0, output: 0, contextWindow: 32_000 },
    },
  },
});
const branch = "1-totals-are-wrong";

const automatic = (...specs) => ({
  agent: {
    model: "automatic",
    automaticModels: specs.map((spec) => ({ spec, provider: spec.split("/")[0], modelName: spec.split("/")[1] })),
  },
});
const costing = (dollars, turn) => ({ ...turn, usage: { input: dollars, cached: 0, output: 0 } });

test.each(Object.entries(providers))("the %s protocol completes implement", async (protocol, provider) => {
  const thread = await world.issue({ turns: [call("read", { path: "src/total.js" }), fixBug, done] });
  expect((await thread.run(`@kody implement --model ${provider}/some-model`)).core.status).toBe("succeeded");
  expect(thread.modelRequests.map((request) => [request.protocol, request.rejected])).toEqual(
    Array(3).fill([protocol, undefined]),
  );
});

const pairs = Object.values(providers).flatMap((first) =>
  Object.values(providers).flatMap((second) => (first === second ? [] : [[first, second]])),
);

test.each(pairs)("when %s fails for good after an edit, %s finishes", async (first, second) => {
  const [from, to] = [`${first}/before-${second}`, `${second}/after-${first}`];
  const last = ({ provider }) => (provider === first ? outOfQuota() : done);
  const thread = await world.issue({
    config: automatic(from, to),
    turns: [fixBug, bash("echo ran >> count.txt"), last],
  });
  const state = await thread.run();

  expect(state.text).toContain(`Switched from \`${from}\` to \`${to}\``);
  expect(await thread.repo.read("src/total.js", (await thread.pull()).head.ref)).toBe(fixed);
  expect(await thread.repo.read("count.txt", branch)).toBe("ran\n");
});

test("of four runs during a cool-down, only the first asks the model that is cooling", async () => {
  world.model.fail("local/busy", rateLimited(500_000));
  for (let run = 0; run < 4; run++) {
    const thread = await world.issue({ config: automatic("local/busy", "local/spare"), turns: [submit()] });
    expect((await thread.run("@kody any news?")).core.status).toBe("succeeded");
  }
  expect(world.model.requests.filter(({ model }) => model === "busy")).toHaveLength(1);
});

test("with every model cooling down, the run parks, says until when, and goes on by itself after a restart", async () => {
  world.model.fail("local/resting", rateLimited(500_000));
  const long = await world.issue({ config: { agent: { model: "local/resting" } }, turns: [done] });
  await long.comment("@kody implement");
  expect((await long.shows("cooling down until")).text).toMatch(/until 20\d\d-\d\d-\d\d [\d:]+ UTC/);

  let limited = false;
  const once = () => {
    if (limited) return done;
    limited = true;
    return httpError(429, "Rate limit reached.", { "retry-after": "4" });
  };
  const brief = await world.issue({ config: { agent: { model: "local/napping" } }, turns: [fixBug, once] });
  await brief.comment("@kody implement");
  await expect.poll(() => limited).toBe(true);
  await world.restart({ signal: "SIGTERM" });
  expect((await brief.ended()).core.status).toBe("succeeded");
  expect((await long.run("@kody cancel")).core.status).toBe("cancelled");
});

test("a model that can never work fails at once and names the setting", async () => {
  world.model.fail("local/locked", httpError(401, "Incorrect API key provided."));
  const thread = await world.issue({ config: { agent: { model: "local/locked" } }, turns: [done] });
  expect((await thread.run()).core.status).toBe("failed");
  expect(await thread.nextReply()).toContain("LOCAL_API_KEY");
});

test("a reasoning field goes back unchanged after a resume", async () => {
  const thread = await world.issue({
    turns: [{ ...fixBug, thinking: "Minus is wrong." }, call("ask", { question: "Sure?" }), done],
  });
  await thread.comment("@kody implement --model deepseek/deepseek-reasoner");
  await thread.nextReply();
  expect((await thread.run("@kody yes, sure")).core.status).toBe("succeeded");
  expect(thread.modelRequests[2].body.messages.map((message) => message.reasoning_content)).toContain(
    "Minus is wrong.",
  );
});

test("each request extends the last one unchanged", async () => {
  const thread = await world.issue({ files: green, turns: [write("a.md"), say("Thinking."), write("b.md"), done] });
  await thread.run();
  const bodies = thread.modelRequests.map(({ body }) => body);
  expect(bodies).toHaveLength(4);
  for (const [index, body] of bodies.slice(1).entries()) {
    expect(JSON.stringify({ ...body, messages: body.messages.slice(0, bodies[index].messages.length) })).toBe(
      JSON.stringify(bodies[index]),
    );
  }
});

test("at its budget a run warns the model, stops, keeps the work, and goes on with retry", async () => {
  const turns = [costing(4, write("a.md")), costing(2, fixBug), costing(1, done)];
  const thread = await world.issue({ config: { agent: { model: "local/dear" } }, turns });
  await thread.run();
  expect(thread.modelRequests[1].messages.at(-1).text).toMatch(/budget of \$5\.00/);
  expect(await thread.nextReply()).toMatch(/budget of \$5\.00[\s\S]*@kody retry[\s\S]*\+a\.md[\s\S]*\$6\.00/);

  const state = await thread.run("@kody retry --budget 100");
  expect(state.text).toMatch(/Succeeded[\s\S]*\$7\.00[\s\S]*operator caps a run's budget at \$8\.00/);
});

test("a repository's daily budget counts all its runs", async () => {
  await withinOneDay();
  const config = { agent: { model: "local/dear" }, budgets: { day: 3 } };
  const first = await world.issue({ config, turns: [costing(3, submit())] });
  await first.run("@kody any news?");
  const second = await world.issue({ repo: first.repo, turns: [done] });
  await second.run();
  expect(await second.nextReply()).toContain("daily budget of $3.00");
  expect(second.modelRequests).toEqual([]);
});

test("a monthly budget warns at 80%, stops the run, and lets it go on once it is raised", async () => {
  await withinOneDay();
  const config = (month) => ({ agent: { model: "local/dear" }, budgets: { run: 8, month } });
  const turns = [costing(4, write("a.md")), costing(1, fixBug), costing(1, done)];
  const thread = await world.issue({ config: config(5), turns });
  expect((await thread.run()).text).toContain("80% of this repository's monthly budget of $5.00");
  expect(thread.modelRequests[1].messages.at(-1).text).toContain("nearly used up this repository's monthly budget");
  expect(await thread.nextReply()).toMatch(/reached .*monthly budget of \$5\.00[\s\S]*raised in kody\.config\.json/);
  await thread.repo.push("main", { "kody.config.json": JSON.stringify(config(50)) });
  expect((await thread.run("@kody retry")).core.status).toBe("succeeded");
});

test("an unknown price is assumed, says so, and counts towards the day", async () => {
  await withinOneDay();
  const heavy = { ...write("a.md"), usage: { input: 300_000, cached: 0, output: 0 } };
  const thread = await world.issue({ config: { budgets: { day: 1 } }, turns: [heavy, done] });
  expect((await thread.run("@kody implement --model local/mystery")).text).toContain("$1.50 at an assumed price");
  expect(await thread.nextReply()).toContain("daily budget of $1.00");
});

test("replies that keep breaking off are not paid for past the budget", async () => {
  const thread = await world.issue({ turns: cutOff() });
  await thread.run("@kody implement --model local/dear");
  expect([await thread.nextReply(), thread.modelRequests.length]).toEqual([expect.stringContaining("budget of $5"), 1]);
});

test("a 300-turn run in a 32,000-token window finishes", async () => {
  world.model.limit("local/small", { contextWindow: 32_000 });
  let turn = 0;
  const next = ({ messages }) => {
    if (/summar/i.test(messages.at(-1).text ?? "") && messages.length > 2) return say("Counting on.");
    turn++;
    return turn < 299 ? call("read", { path: "long.txt", offset: turn, limit: 40 }) : turn === 299 ? fixBug : done;
  };
  const files = {
    "long.txt": Array.from({ length: 400 }, (_, line) => `line ${line} of a long and dull file`).join("\n"),
  };
  const thread = await world.issue({ files, config: { agent: { model: "local/small", maxTurns: 400 } }, turns: next });
  expect((await thread.run()).core.status).toBe("succeeded");
  expect(turn).toBe(300);
  expect(thread.modelRequests.filter(({ rejected }) => rejected)).toEqual([]);
});
