import { quote } from "../shell.ts";
import type { Files } from "./files.ts";
import type { Command } from "./types.ts";

/** A command that reads a file's text from its input and prints it formatted. The file's path is in `$file`. */
export interface Formatter extends Command {
  name: string;
  takes: RegExp;
}

const web = /\.([cm]?[jt]sx?|jsonc?|css|graphql)$/;

/** Each is known by how a repository calls it. It works on one text, so that no other file can change. */
const known = [
  {
    name: "prettier",
    call: /\bprettier(?:@\S+)?(?= |$)/,
    takes: /\.([cm]?[jt]sx?|jsonc?|css|graphql|scss|less|vue|svelte|astro|html|mdx?|ya?ml)$/,
    options: '--stdin-filepath "$file"',
  },
  {
    name: "biome",
    call: /\bbiome(?:@\S+)?(?= (?:format|check|ci)\b)/,
    takes: web,
    options: 'format --stdin-file-path "$file"',
  },
  {
    name: "ruff",
    call: /\bruff(?:@\S+)?(?= format\b)/,
    takes: /\.pyi?$/,
    options: 'format --force-exclude --stdin-filename "$file"',
  },
  { name: "black", call: /(?<!\S)(?:\S*\/)?black(?= |$)/, takes: /\.pyi?$/, options: '-q --stdin-filename "$file" -' },
];

/** What may stand before the program's name. */
const launcher =
  /^(?:(?:npx|bunx|uvx|(?:pnpm|yarn|npm)(?: exec)?|(?:uv|poetry|pdm) run)(?: --?[\w-]+)* |\S*python3? -m )?[\w@./-]*$/;
/** The options that decide the style or which files are left alone. */
const styleOption =
  / (?:(?:-l|-t|--(?:config(?:-path)?|ignore-path|plugin|line-length|target-version|print-width|tab-width|trailing-comma|arrow-parens|prose-wrap|end-of-line))[ =](?!-)[\w@./-]+|-S|-C|--(?:single-quote|no-semi|use-tabs|no-bracket-spacing|preview|skip-[a-z-]+))(?= |$)/g;

const preCommitHooks = { prettier: "prettier", "ruff-format": "ruff format", black: "black" };

/** The formatters that a repository uses: by what its gates and scripts call, then by its hooks and its language. */
export async function findFormatters(files: Files, lines: Command[]): Promise<Formatter[]> {
  const hooks = await files.read(".pre-commit-config.yaml");
  const hooked = Object.entries(preCommitHooks).flatMap(([id, command]): Command[] =>
    // A hook's own arguments are not read, so one that has any is left to the gates.
    new RegExp(String.raw`id: ${id}\s*\n(?!\s+args:)`).test(`${hooks}\n`) ? [{ command }] : [],
  );
  const called = [...lines, ...hooked].flatMap((line) =>
    known.flatMap(({ name, call, takes, options }) => {
      const match = call.exec(line.command.slice(0, 1000));
      if (!match) return [];
      const [before, rest] = [line.command.slice(0, match.index), line.command.slice(match.index + match[0].length)];
      if (!launcher.test(before)) return [];
      // To Prettier, `-l` means "list the files that differ".
      const style = (rest.match(styleOption) ?? []).filter(
        (option) => name !== "prettier" || !option.startsWith(" -l"),
      );
      const command = `${before}${match[0]} ${options}${style.join("")}`;
      return [{ ...line, name, command, takes: limitedTo(rest, takes) }];
    }),
  );
  const usesRustfmt =
    lines.some(({ command }) => /\bcargo (\+\S+ )?fmt\b|\brustfmt\b/.test(command)) ||
    ["rustfmt.toml", ".rustfmt.toml"].some(files.has);
  const edition = usesRustfmt && (/^edition\s*=\s*"(\d+)"/m.exec(await files.read("Cargo.toml"))?.[1] ?? "2021");
  return [
    ...called,
    ...(edition ? [{ name: "rustfmt", takes: /\.rs$/, command: `rustfmt --edition ${quote(edition)}` }] : []),
    ...(files.paths.some((path) => /(^|\/)go\.mod$/.test(path))
      ? [{ name: "gofmt", takes: /\.go$/, command: "gofmt" }]
      : []),
  ];
}

/** A call such as `prettier "src/*.{js,ts}"` leaves every other kind of file alone. */
function limitedTo(args: string, takes: RegExp): RegExp {
  const kinds = [...args.matchAll(/\*\.(?:\{([\w,]+)\}|(\w+))/g)].flatMap(([, many, one]) =>
    (many ?? one ?? "").split(","),
  );
  return kinds.length > 0 ? new RegExp(`\\.(${kinds.join("|")})$`) : takes;
}
