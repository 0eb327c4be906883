import type { ToolCall } from "../models/types.ts";

/** Low on purpose: code and logs take more tokens than prose, and guessing too few overflows the window. */
export const BYTES_PER_TOKEN = 3;

export function estimateTokens(text: string): number {
  return Math.ceil(Buffer.byteLength(text) / BYTES_PER_TOKEN);
}

/** Keeps the head and the tail of a text, within `maxBytes` of UTF-8. */
export function clip(text: string, maxBytes: number, note = "cut"): string {
  if (Buffer.byteLength(text) <= maxBytes) return text;
  const bytes = Buffer.from(text);
  const marker = `\n[… ${note} …]\n`;
  const half = Math.max(0, Math.floor((maxBytes - Buffer.byteLength(marker)) / 2));
  // A cut inside a character decodes to replacement characters.
  const head = bytes.toString("utf8", 0, half).replace(/\uFFFD$/, "");
  const tail = bytes.toString("utf8", bytes.length - half).replace(/^\uFFFD{1,3}/, "");
  return head + marker + tail;
}

export function oneLine(text: string, maxLength: number): string {
  const characters = [
    ...text
      .slice(0, maxLength * 4)
      .replace(/\s+/g, " ")
      .trim(),
  ];
  return characters.length > maxLength ? `${characters.slice(0, maxLength - 1).join("")}…` : characters.join("");
}

/** Such as `read src/cart.ts`. */
export function describeCall({ name, arguments: input }: ToolCall): string {
  const subject = [input.command, input.pattern, input.path, ...Object.values(input)].find(
    (value) => typeof value === "string",
  );
  return oneLine(`${name} ${subject ?? ""}`, 100);
}
