import { extname } from "node:path";
import { quote } from "../../src/shell.ts";

const slashes = (breaking: string) => ({ comment: "\n// NOTE\n", breaking: `\n${breaking}\n` });
const script = slashes('throw new Error("broken");');
const edits: Record<string, { comment: string; breaking: string }> = {
  ".js": script,
  ".mjs": script,
  ".ts": script,
  ".py": { comment: "\n\n# NOTE\n", breaking: '\n\nraise RuntimeError("broken")\n' },
  ".rb": { comment: "\n# NOTE\n", breaking: '\nraise "broken"\n' },
  ".go": slashes('func init() { panic("broken") }'),
  ".rs": slashes('compile_error!("broken");'),
  ".java": slashes("class Broken extends Missing {}"),
  ".php": slashes('throw new \\Exception("broken");'),
  ".cs": slashes("#error broken"),
  ...Object.fromEntries(
    [".c", ".h", ".cpp", ".hpp"].map((name) => [name, { ...slashes("#error broken"), comment: "\n/* NOTE */\n" }]),
  ),
};
const notTheProduct =
  /(^|[/_.-])(tests?|specs?|examples?|samples?|demos?|docs?|bench\w*|scripts?|tools?|dist|vendor|fixtures|fuzz\w*|config|setup|conftest|noxfile|cmd|bin|min|d|types?|typings)([/_.-]|$)|Tests?\.|(^|\/)\./i;

/** The largest source file of the language that has the most code. */
export function mainFile(listing: string): string {
  const files = [...listing.matchAll(/^100\d+ blob \w+ +(\d+)\t(.*)$/gm)]
    .map(([, size, path = ""]) => ({ size: Number(size), path }))
    .filter(({ path }) => extname(path) in edits && !notTheProduct.test(path));
  const total = ({ path }: { path: string }) =>
    files.reduce((sum, file) => sum + (extname(file.path) === extname(path) ? file.size : 0), 0);
  const [largest] = files.sort((a, b) => total(b) - total(a) || b.size - a.size);
  if (!largest) throw new Error("it has no source file to edit");
  return largest.path;
}

/** Adds a line to a file: one that breaks it, or for any other run a comment. */
export function editCommand(file: string, label: string): string {
  const { comment = "", breaking = "" } = edits[extname(file)] ?? {};
  const text = label === "breaking" ? breaking : comment.replace("NOTE", `Checked on a ${label} worker.`);
  return `printf %s ${quote(text)} >>${quote(file)}`;
}
