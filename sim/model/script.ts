export interface ScriptedCall {
  name: string;
  /** A string goes out as it is, valid JSON or not. */
  arguments: Record<string, unknown> | string;
}

export interface Answer {
  text?: string;
  calls?: ScriptedCall[];
  /** Sent in the provider's own form, by providers that have one. */
  thinking?: string;
  /** Default: `calls` when there are any, else `stop`. */
  finish?: "stop" | "calls" | "length" | "refusal";
  /** Default: a token for every four characters. Null: no usage is reported. */
  usage?: { input?: number; cached?: number; output?: number } | null;
  /** The model that the reply names, as behind an alias. Default: the one that was asked for. */
  servedBy?: string;
  /** For this long the model thinks unseen, and only keep-alives are sent. */
  thinksMs?: number;
  /** The stream waits half-way, within its last call's arguments, until this resolves. */
  goesOnAfter?: Promise<unknown>;
  /** The stream breaks off half-way. */
  breaks?: "stall" | "close" | "reset" | "error";
  /** What `breaks: "error"` sends. Default: the provider's overload error. */
  error?: object;
}

export interface HttpError {
  status: number;
  /** A string is a message, which is wrapped as the provider would. An object goes out as it is. */
  body?: string | object;
  headers?: Record<string, string>;
}

/** A stream that goes out as it is written, for one provider's quirk. */
export interface RawStream {
  events: (Record<string, unknown> | "[DONE]")[];
}

export type Outcome = Answer | HttpError | RawStream;
export type Turn = Outcome | ((request: SeenRequest) => Turn | Promise<Turn>);

export interface SeenResult {
  id: string;
  output: string;
  /** Only the Messages protocol carries this. */
  isError: boolean;
}

export type SeenMessage =
  | { role: "user"; text: string }
  | { role: "assistant"; text: string; calls: { id: string; name: string; arguments: Record<string, unknown> }[] }
  | { role: "tool"; results: SeenResult[] };

export interface SeenImage {
  type: string;
  bytes: Buffer;
}

/** A request, the same whichever protocol carried it. */
export interface Conversation {
  system: string;
  tools: { name: string; description: string; parameters: unknown }[];
  messages: SeenMessage[];
  /** The most output tokens asked for. */
  cap: number | undefined;
}

export interface SeenRequest extends Conversation {
  provider: string;
  protocol: "chat" | "responses" | "messages";
  /** As sent, without the provider. */
  model: string;
  /** The user's text before the first assistant turn. */
  prompt: string;
  /** How many assistant turns the history holds. */
  turn: number;
  /** Those of the whole history, in order. */
  images: SeenImage[];
  /** The results of the latest calls. */
  results: SeenResult[];
  url: string;
  body: Record<string, unknown>;
  headers: Record<string, string | string[] | undefined>;
  /** When it arrived, in epoch milliseconds with a fraction. */
  time: number;
  /** Why the server refused it, as the real provider would have. */
  rejected?: string;
}

export const say = (text: string): Answer => ({ text });

export const call = (name: string, args: ScriptedCall["arguments"] = {}): Answer => ({
  calls: [{ name, arguments: args }],
});

/** Several calls, and any text, in one turn. */
export const calls = (...parts: Answer[]): Answer => ({
  text: parts.map(({ text }) => text ?? "").join(""),
  calls: parts.flatMap((part) => part.calls ?? []),
});

export const submit = (result: ScriptedCall["arguments"] = { summary: "Done." }): Answer => call("submit", result);

export const brokenCall = (name: string, json = '{"path":"a.ts","content":"ab'): Answer => call(name, json);

export const rawStream = (...events: RawStream["events"]): RawStream => ({ events });

export const httpError = (status: number, body?: HttpError["body"], headers?: HttpError["headers"]): HttpError => ({
  status,
  body,
  headers,
});

export const rateLimited = (seconds: number): HttpError =>
  httpError(429, "Rate limit reached.", { "retry-after": String(seconds) });

export const outOfQuota = (): HttpError =>
  httpError(429, {
    error: { message: "You exceeded your current quota.", type: "insufficient_quota", code: "insufficient_quota" },
  });

const unfinished: Answer = {
  text: "Half a thought",
  ...call("write", { path: "partial.txt", content: "never whole" }),
};

/** Half a tool call, then silence. */
export const stall = (answer = unfinished): Answer => ({ ...answer, breaks: "stall" });

/** Half a tool call, then a clean end of the stream or a dropped connection. */
export const cutOff = (how: "close" | "reset" = "close", answer = unfinished): Answer => ({ ...answer, breaks: how });

/** Half a tool call, then an error event inside the 200. */
export const streamError = (error?: object, answer = unfinished): Answer => ({ ...answer, breaks: "error", error });

/** A retry repeats its turn, so this gives each attempt the next outcome. The last one stays. */
export function inOrder(first: Turn, ...rest: Turn[]): Turn {
  let attempt = 0;
  return () => [first, ...rest][Math.min(attempt++, rest.length)] ?? first;
}
