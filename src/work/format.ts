import { posix } from "node:path";
import { filesAt, isWithin } from "../environment/files.ts";
import { type Formatter, findFormatters } from "../environment/formatters.ts";
import { scriptOf } from "../environment/script.ts";
import type { Command } from "../environment/types.ts";
import { WORKSPACE_PATH } from "../sandbox/types.ts";
import { quote } from "../shell.ts";
import type { Candidate } from "../workspace/types.ts";
import { chainOf, commandsOf } from "./baseline/commands.ts";
import type { Work } from "./work.ts";

const LIMITS = { files: 100, atOnce: 4, ms: 60_000 };
const formatScripts = ["format", "fmt", "prettier", "format:check"];
/** Text that is meant to be just as it is. */
const verbatim = /(^|\/)(_*fixtures?_*|testdata|__snapshots__|vendor)\/|[.-]lock\.\w+$|\.min\.\w+$/;

/**
 * Formats the files that the agent changed, in its workspace, and gives the work as it is then. A file that was not
 * formatted before stays as it is, since the diff would fill with lines that are not the task's. A formatter that fails
 * changes nothing, and the gates have the last word.
 */
export async function formatWork(work: Work): Promise<{ candidate: Candidate; formatted: string[] }> {
  const { checkout, attempt } = work;
  const candidate = await checkout.candidate();
  const { parents, tree, changes } = candidate;
  const changed = changes.filter(({ path, additions }) => additions > 0 && !verbatim.test(path));
  const untouched = { candidate, formatted: [] };
  if (parents.length > 1 || changed.length === 0 || changed.length > LIMITS.files) return untouched;
  const formatters = await formattersOf(work);
  if (formatters.length === 0) return untouched;

  const store = await work.store();
  const [before, now] = await Promise.all([store.entries(parents[0] ?? ""), store.entries(tree)]);
  const jobs = changed.flatMap(({ path, from = path }) => {
    const formatter = formatters.find(({ takes, dir = "" }) => takes.test(path) && isWithin(path, dir));
    return formatter && now.get(path)?.mode.startsWith("100") ? [formatOne(formatter, path, before.get(from)?.id)] : [];
  });
  if (jobs.length === 0) return untouched;
  const sandbox = await (await checkout.workspace()).sandbox();
  await sandbox.exec(`xargs -0 -n 1 -P ${LIMITS.atOnce} bash -c`, {
    stdin: jobs.join("\0"),
    timeoutMs: LIMITS.ms,
    signal: attempt.signal,
  });
  const after = await checkout.candidate();
  const formatted = after.tree === tree ? [] : await store.changes(tree, after.tree);
  return { candidate: after, formatted: formatted.map(({ path }) => path) };
}

/** As the default branch has them, the nearest first. */
async function formattersOf(work: Work): Promise<Formatter[]> {
  const { mirror, attempt } = work;
  const { commit } = attempt.catalog;
  const [{ gates }, files] = await Promise.all([work.project(), filesAt(mirror, commit)]);
  const scripts = files.has("package.json") ? formatScripts.map((name) => ({ name, command: `npm run ${name}` })) : [];
  const lines = await Promise.all(
    [...gates, ...scripts].map(async (gate): Promise<Command[]> => {
      const { dir, env, shell }: Command = gate;
      // A formatter may be called from a Makefile or a script, or be a script itself.
      const commands = new Set([...(await commandsOf(files, gate)), ...(await chainOf(files, gate))]);
      return [...commands].map((command) => ({ command, dir, env, shell }));
    }),
  );
  return (await findFormatters(files, lines.flat())).toSorted((a, b) => (b.dir?.length ?? 0) - (a.dir?.length ?? 0));
}

/** `oldBlob` is the file before the work, unless it is new. */
function formatOne(formatter: Formatter, path: string, oldBlob: string | undefined): string {
  const command = [
    "exec &>/dev/null",
    `PATH=$PWD/node_modules/.bin:${WORKSPACE_PATH}/node_modules/.bin:$PWD/.venv/bin:$PATH`,
    `file=${quote(`./${posix.relative(formatter.dir ?? "", path)}`)}`,
    `format() { ${formatter.command}; }`,
    `new=$(mktemp); trap 'rm -f "$new" "$new.old"' EXIT`,
    'format <"$file" >"$new" && [ -s "$new" ] && ! cmp -s "$new" "$file" || exit 0',
    oldBlob && `git cat-file blob ${oldBlob} >"$new.old" && format <"$new.old" | cmp -s - "$new.old" || exit 0`,
    'cat "$new" >"$file"',
  ];
  return scriptOf({ ...formatter, command: command.filter(Boolean).join("\n") });
}
