import { readFile } from "node:fs/promises";
import { execa } from "execa";
import { expect } from "vitest";
import { packagePath } from "../../src/paths.ts";

const END = "<!-- /generated -->";

/**
 * Checks that a page holds each text between `<!-- generated:NAME -->` and `<!-- /generated -->`.
 * `npx vitest run test/docs -u` rewrites those parts and leaves the rest of the page alone.
 */
export async function expectGenerated(page: string, parts: Record<string, string>) {
  const path = packagePath(page);
  let text = await readFile(path, "utf8");
  for (const [name, content] of Object.entries(parts)) {
    const begin = `<!-- generated:${name} -->`;
    const from = text.indexOf(begin);
    const to = text.indexOf(END, from);
    if (from < 0 || to < 0) throw new Error(`${page} lacks ${begin} with ${END} after it.`);
    text = `${text.slice(0, from)}${begin}\n\n${content.trim()}\n\n${text.slice(to)}`;
  }
  // The formatter aligns tables, and must find nothing to change afterwards.
  const biome = packagePath("node_modules/.bin/biome");
  const options = { input: text, cwd: packagePath("."), stripFinalNewline: false };
  const formatted = await execa(biome, ["format", `--stdin-file-path=${page}`], options);
  await expect(formatted.stdout).toMatchFileSnapshot(path);
}
