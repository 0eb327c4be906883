import { isNode, LineCounter, parseDocument } from "yaml";
import { z } from "zod";
import type { Files } from "./files.ts";
import type { Omission, Origin } from "./types.ts";

/** GitHub's own limit for a workflow is half of this. */
const MAX_LENGTH = 2 ** 20;

export type Path = (string | number)[];

export interface YamlFile {
  value: unknown;
  originOf(path: Path): Origin;
}

/** A value that YAML may have read as a number or a boolean. */
export const scalar = z.union([z.string(), z.number(), z.boolean(), z.null()]).transform((item) => String(item ?? ""));
export const scalars = z.record(z.string(), scalar.catch("")).catch({});
export const oneOrMore = z.union([z.array(scalar), scalar.transform((item) => [item])]);

export async function readYaml(files: Files, file: string): Promise<YamlFile | Omission> {
  const text = await files.read(file);
  const problem = (reason: string, line?: number) => ({ what: file, reason, origin: { file, line } });
  if (!files.has(file)) return problem("is not in the repository");
  if (text.length > MAX_LENGTH) return problem("is larger than 1 MB, the most that Kody reads");
  const lineCounter = new LineCounter();
  const lineAt = (offset: number) => lineCounter.linePos(offset).line;
  try {
    const document = parseDocument(text, { lineCounter, merge: true, prettyErrors: false, uniqueKeys: false });
    const [error] = document.errors;
    if (error) return problem(`is not valid YAML: ${error.message}`, lineAt(error.pos[0]));
    const value: unknown = document.toJS();
    // An alias inside its own anchor makes a cycle, on which this throws.
    JSON.stringify(value);
    const originOf = (path: Path): Origin => {
      const node = document.getIn(path, true);
      if (isNode(node) && node.range) return { file, line: lineAt(node.range[0]) };
      return path.length > 0 ? originOf(path.slice(0, -1)) : { file };
    };
    return { value, originOf };
  } catch (error) {
    return problem(`cannot be read: ${(error as Error).message.split("\n")[0]}`);
  }
}

/** Why the part of a file at `path` has the wrong shape. */
export function misshapen(what: string, source: YamlFile, path: Path, { issues: [issue] }: z.ZodError): Omission {
  const inner = (issue?.path ?? []) as Path;
  const key = inner.length > 0 ? `\`${inner.join(".")}\`: ` : "";
  return {
    what,
    reason: `cannot be understood: ${key}${issue?.message}`,
    origin: source.originOf([...path, ...inner]),
  };
}
