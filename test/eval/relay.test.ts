import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { startRelay } from "../../eval/relay/index.ts";
import { parseReply } from "../../eval/relay/reply.ts";

const properties = { command: { type: "string" }, timeout: { type: "number" } };
const bash = { name: "bash", description: "Run a command.", parameters: { type: "object", properties } };
const callsIn = (text) => parseReply(text, [bash]).calls.map(({ name, json }) => [name, JSON.parse(json)]);

test("a reply has text and calls, whose values are typed by the tool's schema", () => {
  const reply =
    '\uFEFFLooking.\r\n\r\n@call bash\r\ncommand: 42 \r\ntimeout: 5\r\n@call other {\n"a": [1]\n}\n@call verify';
  expect(parseReply(reply, [bash]).text).toBe("Looking.");
  expect(callsIn(reply)).toEqual([
    ["bash", { command: "42", timeout: 5 }],
    ["other", { a: [1] }],
    ["verify", {}],
  ]);
});

test("a block keeps any lines as they are", () => {
  const line = fc.oneof(fc.string(), fc.constantFrom("@call bash", "timeout: 1", "  END", "{"));
  const kept = fc.property(fc.array(line.filter((text) => text.trimEnd() !== "END")), (lines) => {
    expect(callsIn(["@call bash", "command: <<END", ...lines, "END"].join("\n"))).toEqual([
      ["bash", { command: lines.join("\n") }],
    ]);
  });
  fc.assert(kept, { seed: 1 });
});

test.each([
  [" \n", "The reply is empty"],
  ["@call", "Line 1: name a tool after @call: bash."],
  ["@call bash ls", "Line 1: put each argument on a line of its own"],
  ["@call bash\ncommand: cd src\nls -l", "Line 3: expected `name: value`"],
  ["@call bash\ncommand: <<END\nls", "Line 2: no line that is just END"],
  ["@call bash\ncommand: a\ncommand: b", "Line 3: `command` is given twice"],
  ["@call bash\ntimeout: soon", "Line 2: `timeout` is not text, and its value is not valid JSON"],
  ['@call bash {"command": ', "Line 1: the arguments are not valid JSON"],
])("%j is refused with its cause", (reply, message) => {
  expect(() => callsIn(reply)).toThrow(message);
});

test("the folder's scripts show what is new, refuse a bad reply, and pass a good one on", async () => {
  const folder = await mkdtemp(join(tmpdir(), "kody-relay-"));
  onTestFinished(() => rm(folder, { recursive: true }));
  const relay = await startRelay(folder);
  const script = (name, args = [], input = "") => execa(join(folder, name), args, { input, reject: false, all: true });
  const ask = async (messages) => {
    const body = JSON.stringify({ model: "model", messages, tools: [{ function: bash }] });
    return (await fetch(`${relay.env.RELAY_BASE_URL}/chat/completions`, { method: "POST", body })).text();
  };

  const picture = { image_url: { url: `data:image/png;base64,${btoa("pixels")}` } };
  const opening = [{ role: "user", content: [{ text: "Fix this." }, picture] }];
  const first = ask(opening);
  expect((await script("next")).all).toMatch(/01\/001 opens.*bash: Run a command.*Fix this.*001\.image-1\.png/s);
  expect(await readFile(join(folder, "01/001.image-1.png"), "utf8")).toBe("pixels");
  expect(await script("reply", ["01/001"], "@call bash\nls")).toMatchObject({
    exitCode: 1,
    all: expect.stringContaining("Line 2"),
  });
  const replied = script("reply", ["01/001"], "@call bash\ncommand: ls");
  expect(await first).toContain('"finish_reason":"tool_calls"');

  const call = { role: "assistant", tool_calls: [{ id: "a", function: { name: "bash", arguments: "{}" } }] };
  const second = ask([...opening, call, { role: "tool", tool_call_id: "a", content: "src" }]);
  expect((await replied).all).toMatchInlineSnapshot(`
    "Request 01/002, as far as it is new.

    ======== result of bash ========
    src

    ======== end of request 01/002 ========"
  `);
  await writeFile(join(folder, "01/002.reply.txt"), "Done.");
  expect(await second).toContain('"finish_reason":"stop"');

  await relay.close();
  expect((await script("next")).all).toBe("No more requests will come.");
  await expect(startRelay(folder)).rejects.toThrow("is not empty");
});
