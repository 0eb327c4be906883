import { z } from "zod";
import type { ExecOptions, Sandbox } from "../../sandbox/types.ts";
import type { Tool } from "../types.ts";
import { defineTool } from "./define-tool.ts";

const DEFAULT_TIMEOUT_SECONDS = 120;
const MAX_TIMEOUT_SECONDS = 1800;
/** Every later request pays for it again, and the rest is in a file. */
const MAX_COMMAND_OUTPUT = 10_000;
/** Left free for the exit code and for the line that says where the rest of the output is. */
const NOTES_LENGTH = 250;

const path = z.string().min(1);
const pattern = z.string().min(1);
/** Models send 0 for "not given". */
const optionalCount = z
  .int()
  .min(0)
  .transform((count) => count || undefined)
  .optional();

const readInput = z.object({ path, offset: optionalCount, limit: optionalCount });
const writeInput = z.object({ path, content: z.string() });
const editInput = z.object({
  path,
  old_string: z.string(),
  new_string: z.string(),
  replace_all: z.boolean().optional(),
});
const grepInput = z.object({
  pattern,
  path: z.string().optional(),
  glob: z.string().optional(),
  ignore_case: z.boolean().optional(),
  context: optionalCount,
});
const globInput = z.object({ pattern });
const bashInput = z.object({ command: z.string().min(1), timeout: z.number().min(0).optional() });

/** Those of read, write, edit, grep, glob and bash that are in `names`. The sandbox is asked for at the first call. */
export function sandboxTools(
  getSandbox: () => Promise<Sandbox>,
  names: readonly string[],
  onTail?: (tail: string) => void,
): Tool[] {
  /** A call that was given up on while the sandbox started must not run afterwards. */
  async function sandbox(signal: AbortSignal): Promise<Sandbox> {
    const started = await getSandbox();
    signal.throwIfAborted();
    return started;
  }

  const tools = [
    defineTool({
      name: "read",
      description: "Read a file. offset (from 1) and limit count lines.",
      input: readInput,
      readOnly: true,
      run: async (input, signal, maxOutput) => firstLines(await (await sandbox(signal)).read(input), maxOutput),
    }),
    defineTool({
      name: "write",
      description: "Create or overwrite a file.",
      input: writeInput,
      readOnly: false,
      run: async (input, signal) => (await sandbox(signal)).write(input),
    }),
    defineTool({
      name: "edit",
      description: "Replace exact text in a file. old_string must match once, unless replace_all.",
      input: editInput,
      readOnly: false,
      run: async (input, signal) => (await sandbox(signal)).edit(input),
    }),
    defineTool({
      name: "grep",
      description: "Search file contents by regex.",
      input: grepInput,
      readOnly: true,
      run: async (input, signal) =>
        (await sandbox(signal)).grep({ ...input, path: input.path || undefined, glob: input.glob || undefined }),
    }),
    defineTool({
      name: "glob",
      description: "List files by pattern, such as src/**/*.ts.",
      input: globInput,
      readOnly: true,
      run: async (input, signal) => (await sandbox(signal)).glob(input),
    }),
    defineTool({
      name: "bash",
      description: `Run a command in a new shell at the repository root. timeout: seconds, default ${DEFAULT_TIMEOUT_SECONDS}, max ${MAX_TIMEOUT_SECONDS}. Output over ${MAX_COMMAND_OUTPUT} characters loses its middle.`,
      input: bashInput,
      readOnly: false,
      run: async (input, signal, maxOutput) => bash(await sandbox(signal), input, { signal, onTail }, maxOutput),
    }),
  ];
  return tools.filter(({ spec }) => names.includes(spec.name));
}

/** Ends a numbered page early. Left to the loop, it would lose its middle and the model would not know where. */
function firstLines(page: string, maxOutput = Number.POSITIVE_INFINITY): string {
  if (Buffer.byteLength(page) <= maxOutput) return page;
  const fitting = Buffer.from(page).toString("utf8", 0, maxOutput - NOTES_LENGTH);
  const end = fitting.lastIndexOf("\n");
  const nextLine = /^\n(\d+)\t/.exec(page.slice(end))?.[1];
  return nextLine ? `${page.slice(0, end)}\n[More follows. Continue with offset ${nextLine}.]` : page;
}

async function bash(
  sandbox: Sandbox,
  { command, timeout }: z.infer<typeof bashInput>,
  options: Pick<ExecOptions, "signal" | "onTail">,
  maxOutput = MAX_COMMAND_OUTPUT,
): Promise<string> {
  const seconds = Math.min(timeout || DEFAULT_TIMEOUT_SECONDS, MAX_TIMEOUT_SECONDS);
  const { exitCode, timedOut, output } = await sandbox.exec(command, {
    timeoutMs: Math.ceil(seconds * 1000),
    maxOutput: Math.max(Math.min(maxOutput, MAX_COMMAND_OUTPUT) - NOTES_LENGTH, NOTES_LENGTH),
    tidy: true,
    ...options,
  });
  if (timedOut) {
    throw new Error(`Killed after ${seconds} s. Give a longer timeout, or start it in the background.\n${output}`);
  }
  if (exitCode !== 0) throw new Error(`Exit code ${exitCode}\n${output}`);
  return output;
}
