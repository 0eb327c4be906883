import { z } from "zod";
import { KodyError } from "../../src/errors.ts";
import type { RelayTool } from "./request.ts";

export interface RelayReply {
  text: string;
  calls: { name: string; json: string }[];
}

const CALL = /^\s*@call\b\s*(\S*)\s*(.*)$/i;
const ARGUMENT = /^\s*([\w.-]+)\s*:[ \t]?(.*)$/;
const BLOCK = /^\s*<<\s*['"]?(\w+)['"]?\s*$/;

const parametersSchema = z.object({ properties: z.record(z.string(), z.object({ type: z.unknown().optional() })) });

const refuse = (line: number, problem: string) => new KodyError("input", `Line ${line + 1}: ${problem}`);

/**
 * Reads the format that `folder/README.md` describes. It refuses only what it cannot read: an unknown tool or a missing
 * argument goes on to Kody, whose answer to it is part of what is being tried.
 */
export function parseReply(written: string, tools: RelayTool[]): RelayReply {
  const lines = written.replace(/^\uFEFF/, "").split(/\r?\n/);
  const first = lines.findIndex((line) => CALL.test(line));
  const text = (first < 0 ? lines : lines.slice(0, first)).join("\n").trim();
  if (first < 0 && !text) throw new KodyError("input", "The reply is empty. Write text, or a line `@call TOOL`.");

  const calls: RelayReply["calls"] = [];
  for (let at = first; at >= 0 && at < lines.length; ) {
    const [, name = "", rest = ""] = CALL.exec(lines[at] ?? "") ?? [];
    if (!name) throw refuse(at, `name a tool after @call: ${tools.map((tool) => tool.name).join(", ")}.`);
    const isJson = [rest, ...lines.slice(at + 1)].find((line) => line.trim())?.trim()[0] === "{";
    if (rest && !isJson) throw refuse(at, "put each argument on a line of its own, as `name: value`.");
    const tool = tools.find((each) => each.name === name);
    const { args, end } = isJson ? readJson(lines, at, rest) : readArguments(lines, at + 1, tool);
    calls.push({ name, json: JSON.stringify(args) });
    at = end;
  }
  return { text, calls };
}

function readJson(lines: string[], start: number, rest: string) {
  const next = lines.findIndex((line, at) => at > start && CALL.test(line));
  const end = next < 0 ? lines.length : next;
  return { args: parseJson([rest, ...lines.slice(start + 1, end)].join("\n"), start, "the arguments are"), end };
}

function readArguments(lines: string[], start: number, tool: RelayTool | undefined) {
  const properties = parametersSchema.safeParse(tool?.parameters).data?.properties ?? {};
  const args = new Map<string, unknown>();
  let at = start;
  for (; at < lines.length && !CALL.test(lines[at] ?? ""); at++) {
    if (!lines[at]?.trim()) continue;
    const opening = at;
    const [, name, inline = ""] = ARGUMENT.exec(lines[at] ?? "") ?? [];
    if (!name) throw refuse(at, "expected `name: value`. Start a value of several lines with `name: <<END`.");
    if (args.has(name)) throw refuse(at, `\`${name}\` is given twice. Start each call with a line \`@call TOOL\`.`);
    const marker = BLOCK.exec(inline)?.[1];
    if (marker) at = lines.findIndex((line, index) => index > opening && line.trimEnd() === marker);
    if (at < 0) throw refuse(opening, `no line that is just ${marker} ends this value.`);
    const value = marker ? lines.slice(opening + 1, at).join("\n") : inline.trim();
    const isText = !Object.hasOwn(properties, name) || properties[name]?.type === "string";
    args.set(name, isText ? value : parseJson(value, opening, `\`${name}\` is not text, and its value is`));
  }
  return { args: Object.fromEntries(args), end: at };
}

function parseJson(text: string, line: number, subject: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw refuse(line, `${subject} not valid JSON (${(error as Error).message}).`);
  }
}
