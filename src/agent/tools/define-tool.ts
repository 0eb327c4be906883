import { z } from "zod";
import { describeIssues } from "../../errors.ts";
import { parseArguments } from "../arguments.ts";
import type { Shown, Tool } from "../types.ts";

interface ToolDefinition<Input> {
  name: string;
  description: string;
  input: z.ZodType<Input>;
  readOnly: boolean;
  run(input: Input, signal: AbortSignal, maxOutput?: number): Promise<string | Shown>;
}

export function defineTool<Input>({ name, description, input, readOnly, run }: ToolDefinition<Input>): Tool {
  return {
    spec: { name, description, parameters: toParameters(input) },
    readOnly,
    async run(given, signal, maxOutput) {
      const parsed = parseArguments(input, given);
      if (!parsed.success) throw new Error(`Wrong arguments for ${name}:\n${describeIssues(parsed.error).join("\n")}`);
      return run(parsed.data, signal, maxOutput);
    },
  };
}

/** A tool's output in its longer form. */
export function asShown(output: string | Shown): Shown {
  return typeof output === "string" ? { text: output, images: [] } : output;
}

/** The JSON Schema that the model sees. It is sent with every request, so bounds are left to the error messages. */
export function toParameters(input: z.ZodType): Record<string, unknown> {
  const { $schema: _, ...parameters } = z.toJSONSchema(input, {
    io: "input",
    override({ jsonSchema }) {
      for (const bound of ["minimum", "exclusiveMinimum", "maximum", "minLength"]) delete jsonSchema[bound];
    },
  });
  return parameters;
}
