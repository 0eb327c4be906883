import { inlineCode } from "../../github/safe-text.ts";

type Optional = string | false | 0 | null | undefined;

/** Paragraphs of Markdown. Absent ones are left out. */
export function sections(...parts: Optional[]): string {
  return parts.filter(Boolean).join("\n\n");
}

export function bullets(items: Optional[]): string {
  return items.flatMap((item) => (item ? [`- ${item}`] : [])).join("\n");
}

export function collapsed(summary: string, body: string): string {
  return `<details><summary>${summary}</summary>\n\n${body}\n\n</details>`;
}

const NAMES_SHOWN = 10;

/** Checks or files, for a sentence of Markdown. */
export function listNames(names: string[]): string {
  const shown = names.slice(0, NAMES_SHOWN).map(inlineCode).join(", ");
  return names.length > NAMES_SHOWN ? `${shown} and ${names.length - NAMES_SHOWN} more` : shown;
}

export function shortSha(sha: string): string {
  return inlineCode(sha.slice(0, 7));
}
