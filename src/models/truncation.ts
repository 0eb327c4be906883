import type { Fault } from "./classify.ts";
import type { Message, ModelRequest } from "./types.ts";

/** Code and prose have three to five characters to a token, once runs of one character are taken as one. */
const MOST_CHARACTERS_PER_TOKEN = 7;
const SLACK = 64;

function textOf(message: Message): string {
  if (message.role === "tool") return message.results.map(({ output }) => output).join("");
  return message.role === "user"
    ? message.text
    : message.text + JSON.stringify(message.calls.map((it) => it.arguments));
}

function fewestTokens(texts: string[]): number {
  return Math.floor(texts.join("").replace(/(.)\1+/gs, "$1").length / MOST_CHARACTERS_PER_TOKEN);
}

/** Notices, from its counts, that Ollama has dropped the start of a conversation or the middle of a prompt. */
export class Truncation {
  private readonly previous = new Map<string, { messages: number; tokens: number }>();

  check(conversation: string, { system, messages }: ModelRequest, tokens: number): Fault | undefined {
    const before = this.previous.get(conversation);
    const added = messages.slice(before?.messages);
    // After a user's message, a chat template may rightly drop the earlier reasoning.
    const grew = before && added.length > 0 && added.every(({ role }) => role !== "user");
    const fewest = grew
      ? before.tokens + fewestTokens(added.map(textOf))
      : fewestTokens([system, ...messages.map(textOf)]);
    if (tokens + SLACK >= fewest) {
      this.previous.set(conversation, { messages: messages.length, tokens });
      return undefined;
    }
    return {
      kind: "overflow",
      window: Math.max(tokens, before?.tokens ?? 0),
      detail: `Ollama read only ${tokens} of at least ${fewest} tokens. Start it with OLLAMA_CONTEXT_LENGTH=64000 or more.`,
    };
  }
}
