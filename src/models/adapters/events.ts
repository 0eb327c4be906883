import { createParser } from "eventsource-parser";
import { ProviderError } from "../classify.ts";

export const DONE = "[DONE]";
const MAX_ERROR_LENGTH = 8000;

/** A reply's events. The SDKs' own readers hide keep-alives, the last marker, and the usage that comes with an error. */
export async function* eventsOf(response: Response, on: { bytes(): void; event(): void }): AsyncGenerator<unknown> {
  const ready: string[] = [];
  const parser = createParser({ onEvent: ({ data }) => data.trim() && ready.push(data) });
  const decoder = new TextDecoder();
  let opening: string | undefined = "";
  function* feed(text: string) {
    parser.feed(text);
    for (const data of ready.splice(0)) {
      opening = undefined;
      on.event();
      yield data.startsWith(DONE) ? DONE : JSON.parse(data);
    }
  }
  for await (const bytes of response.body ?? []) {
    on.bytes();
    const text = decoder.decode(bytes, { stream: true });
    if (opening !== undefined && opening.length < MAX_ERROR_LENGTH) opening += text;
    yield* feed(text);
  }
  // Some servers leave out the blank line after their last event.
  yield* feed("\n\n");
  // Others answer 200 with an error in place of a stream.
  if (opening && /^\s*[[{]/.test(opening)) throw new ProviderError(JSON.parse(opening));
}
