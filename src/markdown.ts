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
