import { posix } from "node:path";
import { z } from "zod";
import { oneLine } from "../text.ts";
import type { Tool } from "../types.ts";
import { defineTool } from "./define-tool.ts";

const MAIN_FILE = "SKILL.md";
const MAX_DESCRIPTION_LENGTH = 1024;

interface Skill {
  name: string;
  description: string;
  /** The text of each file, by its path in the skill's folder. */
  files: Readonly<Record<string, string>>;
}

/** The list for the prompt. A skill costs one line there until the model reads it. */
export function describeSkills(skills: readonly Skill[]): string {
  if (skills.length === 0) return "";
  const lines = skills.map(({ name, description }) => `- ${name}: ${oneLine(description, MAX_DESCRIPTION_LENGTH)}`);
  return ["Skills. When one fits the task, read it with the skill tool first.", ...lines].join("\n");
}

export function skillTool(skills: readonly Skill[]): Tool {
  return defineTool({
    name: "skill",
    description: "Read a skill's instructions, or another of its files.",
    input: z.object({ name: z.enum(skills.map(({ name }) => name)), file: z.string().optional() }),
    readOnly: true,
    async run({ name, file }) {
      const files = new Map(Object.entries(skills.find((skill) => skill.name === name)?.files ?? {}));
      const paths = [...files.keys()];
      const wanted = posix.normalize(file || MAIN_FILE);
      const path = files.has(wanted) ? wanted : paths.find((each) => each.toLowerCase() === wanted.toLowerCase());
      if (!path) throw new Error(`The skill ${name} has no file ${wanted}. It has: ${paths.join(", ")}`);
      const others = paths.filter((each) => each !== path);
      return `${files.get(path)}${file || others.length === 0 ? "" : `\n\nIts other files: ${others.join(", ")}`}`;
    },
  });
}
