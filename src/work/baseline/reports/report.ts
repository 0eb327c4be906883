import { z } from "zod";

/** What a gate's output says, one test or finding at a time. A name is listed as often as it occurs. */
export const reportSchema = z.object({
  of: z.enum(["tests", "findings"]),
  /** The parsers that knew the output. */
  tools: z.array(z.string()),
  failed: z.array(z.string()),
  /** Fewer than `passedCount` if the runner only counts them. */
  passed: z.array(z.string()),
  passedCount: z.number(),
  /** False if the tool stopped early, or failed for a reason that `failed` does not hold. */
  isWhole: z.boolean(),
  /** For findings: the other lines that sound like trouble, which may be those of a tool that no parser knows. */
  otherTrouble: z.array(z.string()).optional(),
});

export const UNKNOWN_TOOL = "unknown";

export type Report = z.infer<typeof reportSchema>;
export type Tests = Pick<Report, "failed" | "passed" | "passedCount" | "isWhole">;

export interface Runner {
  name: string;
  /** Finds it in a command. */
  program: RegExp;
  /** Undefined if this is not its output. */
  parse(output: string): Tests | undefined;
}

/** The first group of every match. */
export const all = (text: string, pattern: RegExp) => [...text.matchAll(pattern)].map((match) => match[1] ?? "");

/** Adds up a figure that is printed once for each run of a tool. */
export const total = (text: string, pattern: RegExp) => all(text, pattern).reduce((sum, each) => sum + Number(each), 0);

/** Tests that are printed as an indented tree, under their suites. */
export class Outline {
  private readonly open: { indent: number; name: string }[] = [];

  /** Gives the full name of what stands at this indent. */
  add(indent: number, name: string): string {
    while ((this.open.at(-1)?.indent ?? -1) >= indent) this.open.pop();
    this.open.push({ indent, name });
    return this.open.map((each) => each.name).join(" > ");
  }
}
