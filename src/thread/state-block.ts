import { describeIssues, KodyError } from "../errors.ts";
import { type Action, type Artifact, type TaskState, taskStateSchema } from "./task-state.ts";

const begin = "<!-- kody:state:v1:begin -->";
const end = "<!-- kody:state:v1:end -->";
const anyMarker = /<!-- kody:state:v(\d+):(?:begin|end) -->/;
const maxDepth = 64;

export type StateReading =
  { kind: "absent" } | { kind: "corrupt"; reason: string } | { kind: "state"; state: TaskState };

/** True for a damaged block too, and for one of another version: neither may be taken for no state at all. */
export function hasStateBlock(body: string): boolean {
  return anyMarker.test(body);
}

export function readStateBlock(body: string): StateReading {
  const corrupt = (reason: string) => ({ kind: "corrupt", reason }) as const;
  const version = anyMarker.exec(body)?.[1];
  if (version === undefined) return { kind: "absent" };

  // First begin to last end, and the fence by position: other writers leave markers and fences in artifacts.
  const from = body.indexOf(begin);
  const to = body.lastIndexOf(end);
  if (from < 0 && version !== "1") return corrupt(`it has version ${version}, and this Kody reads version 1`);
  if (from < 0 || to < from) return corrupt("one of its two markers is missing");
  const fence = body.slice(from + begin.length, to).trim();
  if (!fence.startsWith("```json") || !fence.endsWith("```")) return corrupt("its JSON is not in a code fence");

  let value: unknown;
  try {
    value = JSON.parse(fence.slice("```json".length, -"```".length));
  } catch {
    return corrupt("it is not valid JSON");
  }
  if (nestsBeyond(value, maxDepth)) return corrupt(`it nests more than ${maxDepth} levels deep`);
  const parsed = taskStateSchema.safeParse(value);
  if (!parsed.success) return corrupt(describeIssues(parsed.error).slice(0, 3).join("; "));
  return { kind: "state", state: parsed.data };
}

function nestsBeyond(value: unknown, depth: number): boolean {
  if (typeof value !== "object" || value === null) return false;
  return depth === 0 || Object.values(value).some((item) => nestsBeyond(item, depth - 1));
}

/** Ways to make a state smaller, the least missed first. None touches what a follow-up needs: PR, branch and flow. */
const economies: ((state: TaskState) => TaskState)[] = [
  (state) => mapArtifacts(state, ({ content, ...rest }) => (rest.commentId ? rest : { ...rest, content })),
  (state) => keepPayloadValues(state, 500),
  (state) => ({ ...state, history: state.history.slice(-5) }),
  (state) => ({ ...keepPayloadValues(state, 100), history: [] }),
  ...[16_000, 4000, 1000, 0].map((length) => (state: TaskState) => cutArtifacts(state, length)),
  (state) => keepPayloadValues(state, 0),
  ({ schemaVersion, core, artifacts, history, flow }) => ({
    schemaVersion,
    core,
    artifacts,
    history,
    flow,
    executables: {},
  }),
];

/** The machine part of the state comment, at most `maxLength` long. A cut artifact says so and has `truncated`. */
export function renderStateBlock(state: TaskState, maxLength: number): string {
  let smaller = state;
  let block = render(smaller);
  for (const economise of economies) {
    if (block.length <= maxLength) break;
    smaller = economise(smaller);
    block = render(smaller);
  }
  if (block.length <= maxLength) return block;
  throw new KodyError("state", `The task's state needs ${block.length} characters, and ${maxLength} are left for it.`, {
    hint: "Store fewer artifacts on this task.",
  });
}

function render(state: TaskState): string {
  // These occur only inside JSON strings, where an escape reads back as the same text.
  const json = JSON.stringify(state).replace(
    /[<`@\u2028\u2029]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
  return ["<details>\n<summary>Task state</summary>", begin, `\`\`\`json\n${json}\n\`\`\``, end, "</details>"].join(
    "\n\n",
  );
}

function mapValues<Value>(record: Record<string, Value>, change: (value: Value) => Value): Record<string, Value> {
  return Object.fromEntries(Object.entries(record).map(([key, value]) => [key, change(value)]));
}

function mapArtifacts(state: TaskState, change: (artifact: Artifact) => Artifact): TaskState {
  return { ...state, artifacts: mapValues(state.artifacts, change) };
}

function cutArtifacts(state: TaskState, length: number): TaskState {
  const note = "\n\n[The rest did not fit in the state comment.]";
  return mapArtifacts(state, (artifact) => {
    if (artifact.content === undefined || artifact.content.length <= length + note.length) return artifact;
    return { ...artifact, content: artifact.content.slice(0, length) + note, truncated: true };
  });
}

/** Cuts each payload's text to `length` and drops its other values beyond that size. */
function keepPayloadValues(state: TaskState, length: number): TaskState {
  const shorten = (action: Action | null) => {
    if (!action) return null;
    const kept = Object.entries(action.payload).flatMap(([key, value]): [string, unknown][] => {
      if (typeof value === "string") return length > 0 ? [[key, value.slice(0, length)]] : [];
      return JSON.stringify(value ?? null).length <= length ? [[key, value]] : [];
    });
    return { ...action, payload: Object.fromEntries(kept) };
  };
  return {
    ...state,
    core: { ...state.core, lastOutcome: shorten(state.core.lastOutcome) },
    executables: mapValues(state.executables, (entry) => ({ ...entry, lastAction: shorten(entry.lastAction) })),
  };
}
