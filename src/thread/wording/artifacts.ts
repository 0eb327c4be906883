import { sections } from "./markdown.ts";

/** A comment that shows an artifact. `heading` and `note` are one line each. */
export function showArtifact(heading: string, content: string, note: string): string {
  return sections(`## ${heading}`, content, `<sub>${note}</sub>`);
}

/** The artifact in such a comment as GitHub has it, without what Kody put around it. */
export function readShownArtifact(body: string): string {
  const lines = body.replaceAll("\r\n", "\n").trim().split("\n");
  for (const closing of [/^<!-- kody:note:\w+ -->$/, /^<sub>.*<\/sub>$/]) {
    if (closing.test(lines.at(-1) ?? "")) lines.pop();
    if (lines.at(-1) === "") lines.pop();
  }
  return lines
    .slice(lines[0]?.startsWith("## ") ? 1 : 0)
    .join("\n")
    .trim();
}
