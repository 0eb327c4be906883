import { LRUCache } from "lru-cache";
import { z } from "zod";
import { describeIssues, KodyError, toFailure } from "../errors.ts";
import type { ToolCall, ToolSpec } from "../models/types.ts";
import { opensWithMarker } from "../profile/original/replies.ts";
import { parseArguments } from "./arguments.ts";
import { jsonObjectsIn } from "./json-in-text.ts";
import { toParameters } from "./tools/define-tool.ts";
import type { AgentEnd, AgentTask } from "./types.ts";

const MAX_PROBLEMS = 20;

const objectSchema = z.record(z.string(), z.unknown());
const questionSchema = z.object({ question: z.string().trim().min(1) });
/** How small models write a call when their server does not parse it for them. */
const writtenSubmitSchema = z.object({ name: z.literal("submit"), arguments: objectSchema });

const askSpec: ToolSpec = {
  name: "ask",
  description: "Ask the maintainer and wait. Only when you cannot go on without the answer.",
  parameters: toParameters(questionSchema),
};

/** By the schema's text, since each run loads its profile anew. */
const validators = new LRUCache<string, z.ZodType<Record<string, unknown>>>({
  max: 100,
  memoMethod: (schema) => z.fromJSONSchema(JSON.parse(schema)).pipe(objectSchema),
});

export type Verdict = { end: AgentEnd; problems?: undefined } | { end?: undefined; problems: string[] };

/** The ways in which the model can end the loop: `submit`, `ask`, or a result written as text. */
export class Endings {
  readonly specs: ToolSpec[];
  readonly #task: AgentTask;
  readonly #validator: z.ZodType<Record<string, unknown>>;

  constructor(task: AgentTask) {
    const { $schema: _, ...parameters } = task.resultSchema;
    const submitSpec = { name: "submit", description: "Finish, with your result.", parameters };
    this.specs = task.mayAsk ? [askSpec, submitSpec] : [submitSpec];
    this.#task = task;
    try {
      this.#validator = validators.memo(JSON.stringify(task.resultSchema));
    } catch (cause) {
      throw new KodyError("profile", `The profile's result schema cannot be used: ${toFailure(cause).message}`, {
        hint: "Correct the JSON Schema in the profile's `outputContract`.",
        cause,
      });
    }
  }

  includes(call: ToolCall): boolean {
    return this.specs.some(({ name }) => name === call.name);
  }

  judgeCall(call: ToolCall): Verdict {
    if (call.name === "submit") return this.#judgeResult(call.arguments);
    const parsed = parseArguments(questionSchema, call.arguments);
    return parsed.success ? { end: { kind: "asked", ...parsed.data } } : { problems: describeIssues(parsed.error) };
  }

  /** Undefined when nothing in the text is meant as a result. */
  judgeText(text: string): Verdict | undefined {
    const marked = this.#task.resultFromText?.(text);
    // A model that gives up must not be made to invent the fields of a result.
    if (marked?.blocked) return { end: { kind: "submitted", result: marked } };
    const result = marked ?? this.#jsonResultIn(text);
    return result && this.#judgeResult(result);
  }

  #jsonResultIn(text: string): Record<string, unknown> | undefined {
    const fields = Object.keys(objectSchema.safeParse(this.#task.resultSchema.properties).data ?? {});
    for (const value of jsonObjectsIn(text)) {
      const object = writtenSubmitSchema.safeParse(value).data?.arguments ?? objectSchema.parse(value);
      // An object with none of the result's fields is something that the model quotes.
      if (fields.length === 0 || fields.some((field) => field in object)) return object;
    }
    return undefined;
  }

  #judgeResult(input: Record<string, unknown>): Verdict {
    const parsed = parseArguments(this.#validator, input);
    if (parsed.success) return { end: { kind: "submitted", result: this.#withMarkersRead(parsed.data) } };
    return { problems: describeIssues(parsed.error).slice(0, MAX_PROBLEMS) };
  }

  /** Told both to end in the `DONE` or `FAILED:` form and to call `submit`, a model writes the form into the summary. */
  #withMarkersRead(result: Record<string, unknown>): Record<string, unknown> {
    const { summary } = result;
    const marked = typeof summary === "string" && opensWithMarker(summary) && this.#task.resultFromText?.(summary);
    return marked ? { ...marked, ...result, summary: marked.summary || summary } : result;
  }
}
