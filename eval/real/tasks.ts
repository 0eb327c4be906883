import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { z } from "zod";
import { KodyError, toFailure } from "../../src/errors.ts";

/** SWE-bench keeps its lists as JSON inside a string. */
const testNames = z.preprocess(
  (value) => (typeof value === "string" && value.startsWith("[") ? JSON.parse(value) : value),
  z.array(z.string()).default([]),
);

const common = {
  instance_id: z.string().regex(/^[\w.-]+$/, "use letters, digits, dots, dashes and underscores"),
  repo: z.string().regex(/^[\w.-]+\/[\w.-]+$/, "write owner/name"),
  base_commit: z.string().regex(/^[0-9a-f]{7,64}$/i, "give a commit's hash"),
  /** The first line is the title. */
  problem_statement: z.string().trim().min(1),
};

const fixTaskSchema = z.object({
  ...common,
  /** Files that the issue shows. */
  images: z.array(z.string()).default([]),
  /** The reference fix. */
  patch: z.string().optional(),
  test_patch: z.string().min(1),
  test_command: z.string().optional(),
  FAIL_TO_PASS: testNames,
  PASS_TO_PASS: testNames,
});

const reviewTaskSchema = z.object({
  ...common,
  /** The pull request's change. */
  patch: z.string().min(1),
  faults: z
    .array(z.object({ path: z.string(), line: z.int(), end_line: z.int().optional(), what: z.string().optional() }))
    .min(1),
});

export type FixTask = z.infer<typeof fixTaskSchema>;
export type ReviewTask = z.infer<typeof reviewTaskSchema>;
export type RealTask = FixTask | ReviewTask;

/** A JSON array, or one object on each line. A task with `faults` is a review. */
export async function readTasks(file: string): Promise<RealTask[]> {
  const within = <T>(place: string, read: () => T): T => {
    try {
      return read();
    } catch (error) {
      const problem = error instanceof z.ZodError ? z.prettifyError(error) : toFailure(error).message;
      throw new KodyError("input", `${file}${place}: ${problem}`);
    }
  };
  const saved = await readFile(file, "utf8").catch((cause) => {
    throw new KodyError("input", `The tasks in ${file} cannot be read (${cause.code}).`, { cause });
  });
  const text = saved.replace(/^\uFEFF/, "");
  const entries: [string, unknown][] = text.trimStart().startsWith("[")
    ? within("", () => z.array(z.unknown()).parse(JSON.parse(text))).map((entry, at) => [`, task ${at + 1}`, entry])
    : text.split("\n").flatMap((line, at) => {
        const place = `, line ${at + 1}`;
        return line.trim() ? [[place, within(place, () => JSON.parse(line))]] : [];
      });

  const names = new Set<string>();
  return entries.map(([place, entry]) =>
    within(place, () => {
      const task = (z.looseObject({}).parse(entry).faults ? reviewTaskSchema : fixTaskSchema).parse(entry);
      if (names.has(task.instance_id)) throw new KodyError("input", `${task.instance_id} is there twice.`);
      names.add(task.instance_id);
      if ("faults" in task) return task;
      const images = task.images.map((path) => resolve(dirname(file), path));
      const missing = images.find((path) => !existsSync(path));
      if (missing) throw new KodyError("input", `The image ${missing} is not there.`);
      return { ...task, images };
    }),
  );
}
