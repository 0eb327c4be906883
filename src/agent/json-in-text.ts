export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** The outermost JSON objects in a text, the last one first. Prose, fences and stray braces around them do no harm. */
export function* jsonObjectsIn(text: string): Generator<unknown> {
  const opensObject = /\s*["}]/y;
  const open: number[] = [];
  const spans: { start: number; end: number }[] = [];
  let inString = false;

  for (let at = 0; at < text.length; at++) {
    const character = text[at];
    if (inString) {
      if (character === "\\") at++;
      // No JSON string spans lines, so a stray quote spoils only its own.
      else if (character === '"' || character === "\n") inString = false;
    } else if (character === '"') {
      inString = open.length > 0;
    } else if (character === "{") {
      opensObject.lastIndex = at + 1;
      if (opensObject.test(text)) open.push(at);
    } else if (character === "}") {
      const start = open.pop();
      if (start === undefined) continue;
      while ((spans.at(-1)?.start ?? -1) > start) spans.pop();
      spans.push({ start, end: at + 1 });
    }
  }

  for (const { start, end } of spans.reverse()) {
    const value = parseJson(text.slice(start, end));
    if (value !== undefined) yield value;
  }
}
