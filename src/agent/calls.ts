import { unlessAborted } from "../deadline.ts";
import { KodyError } from "../errors.ts";
import type { ToolCall, ToolResult } from "../models/types.ts";
import { clip, describeCall } from "./text.ts";
import { asShown } from "./tools/define-tool.ts";
import type { AgentTask, Tool } from "./types.ts";

export const INTERRUPTED = "interrupted, outcome unknown";
const MIN_OUTPUT = 300;
const MOST_IMAGES_IN_TURN = 10;

export function failed({ id }: ToolCall, output: string): ToolResult {
  return { id, output, isError: true };
}

/** For a call that was stored without its result. It may have run, so it never runs again. */
export function lostInCrash(call: ToolCall): ToolResult {
  const state = "The run was restarted: files are as they were before this turn, and background processes are gone.";
  return failed(call, `${INTERRUPTED}. ${state}`);
}

interface Turn {
  task: AgentTask;
  /** Every name that the model may call. */
  toolNames: string[];
  signal: AbortSignal;
  /** For all the results together. */
  maxOutput: number;
}

export interface Outcome {
  results: Map<ToolCall, ToolResult>;
  touchedFiles: boolean;
  /** Ends the run, once the results are recorded. */
  failure?: KodyError;
}

/** Runs a turn's calls in order, neighbours that only read together. Whatever happens, each gets a result. */
export async function runCalls(calls: ToolCall[], { task, toolNames, signal, maxOutput }: Turn): Promise<Outcome> {
  const { host, tools } = task;
  const outcome: Outcome = { results: new Map(), touchedFiles: false };
  const evenShare = Math.max(MIN_OUTPUT, Math.floor(maxOutput / calls.length));
  const stopped = () => signal.aborted || outcome.failure !== undefined || host.shouldPause();

  async function run(call: ToolCall, tool: Tool | undefined): Promise<ToolResult> {
    if (call.broken) return failed(call, brokenCallAdvice(call.broken));
    if (!tool) return failed(call, `There is no tool "${call.name}". The tools are: ${toolNames.join(", ")}.`);
    try {
      // The call must be on record before it has effects, and the last checkpoint taken before files change.
      if (!tool.readOnly && !stopped()) await unlessAborted(host.recorded(describeCall(call)), signal);
      if (stopped()) return failed(call, "Not run: the run was stopped first.");
      outcome.touchedFiles ||= !tool.readOnly;
      host.activity(describeCall(call));
      const { text, images } = asShown(await unlessAborted(tool.run(call.arguments, signal, evenShare), signal));
      return { id: call.id, output: text || "(no output)", ...(images.length > 0 && { images }), isError: false };
    } catch (error) {
      if (signal.aborted) return failed(call, `${INTERRUPTED}. The run was stopped during this call.`);
      if (error instanceof KodyError && error.code !== "input") outcome.failure ??= error;
      return failed(call, (error instanceof Error && error.message) || String(error));
    }
  }

  let reading: Promise<unknown>[] = [];
  for (const call of calls) {
    const tool = tools.find(({ spec }) => spec.name === call.name);
    const start = async () => outcome.results.set(call, await run(call, tool));
    if (tool?.readOnly) {
      reading.push(start());
    } else {
      await Promise.all(reading);
      reading = [];
      await start();
    }
  }
  await Promise.all(reading);
  fitOutputs([...outcome.results.values()], maxOutput);
  fitImages(calls.flatMap((call) => outcome.results.get(call) ?? []));
  return outcome;
}

export function brokenCallAdvice(why: string): string {
  return `Not run: ${clip(why, MIN_OUTPUT)}\nSend the call again with complete JSON arguments. Split long content over several calls.`;
}

function fitImages(results: ToolResult[]): void {
  let room = MOST_IMAGES_IN_TURN;
  for (const result of results) {
    if (!result.images) continue;
    if (result.images.length > room)
      result.output += `\n[Images left out: a turn shows at most ${MOST_IMAGES_IN_TURN}.]`;
    result.images = result.images.slice(0, room);
    room -= result.images.length;
  }
}

/** Short outputs stay whole, and the long ones share what those leave. */
function fitOutputs(results: ToolResult[], maxOutput: number): void {
  let room = maxOutput;
  for (const [index, result] of results.sort((a, b) => a.output.length - b.output.length).entries()) {
    const share = Math.max(MIN_OUTPUT, room / (results.length - index));
    result.output = clip(result.output, share, "cut to fit your context; ask for a smaller part to see this");
    room -= Buffer.byteLength(result.output);
  }
}
