import { spawn } from "node:child_process";
import type { FileTools } from "../types.ts";
import { Transcript } from "./output.ts";
import type { Shell } from "./shell.ts";

const MAX_OUTPUT = 20_000;
const TIMEOUT_MS = 30_000;
/** Dotfiles are searched and what git ignores is not. Sorting makes the same search give the same answer. */
const COMMON_FLAGS = ["--no-config", "--hidden", "--no-require-git", "--sort=path"];
/** The last glob that fits a path decides, so this one comes after the caller's. */
const SKIP_GIT = "--glob=!.git";

/** A `--glob` that names files overrides `.gitignore`, while a file type respects it but sees only the name. */
function globFlags(pattern: string): string[] {
  const relative = pattern.replace(`${process.cwd()}/`, "").replace(/^\.\//, "");
  const name = relative.replace(/^\*\*\//, "");
  if (!/^!|[/:]/.test(name)) return [`--type-add=wanted:${name}`, "--type=wanted"];
  return [`--glob=${relative}`];
}

export async function grep(shell: Shell, input: Parameters<FileTools["grep"]>[0]): Promise<string> {
  const found = await ripgrep(shell, [
    ...["--line-number", "--with-filename", "--no-heading", "--max-columns=300", "--max-columns-preview", "--crlf"],
    "--engine=auto",
    ...(input.pattern.includes("\n") ? ["--multiline"] : []),
    ...(input.ignore_case ? ["--ignore-case"] : []),
    ...(input.context ? [`--context=${input.context}`] : []),
    ...(input.glob ? globFlags(input.glob) : []),
    SKIP_GIT,
    `--regexp=${input.pattern}`,
    ...(input.path && input.path !== "." ? ["--", input.path] : []),
  ]);
  return found || "No matches.";
}

export async function glob(shell: Shell, { pattern }: Parameters<FileTools["glob"]>[0]): Promise<string> {
  return (await ripgrep(shell, ["--files", ...globFlags(pattern), SKIP_GIT])) || "No files match.";
}

function ripgrep({ env }: Shell, args: string[]): Promise<string> {
  const child = spawn("rg", [...COMMON_FLAGS, ...args], {
    env,
    stdio: ["ignore", "pipe", "pipe"],
    timeout: TIMEOUT_MS,
  });
  const [output, errors] = [new Transcript(MAX_OUTPUT), new Transcript(2000)];
  child.stdout.on("data", (chunk: Buffer) => output.add(chunk));
  child.stderr.on("data", (chunk: Buffer) => errors.add(chunk));
  return new Promise((resolve, reject) => {
    child.on("error", reject).on("close", (code) => {
      const [found, problem] = [output.finish().replaceAll("\r\n", "\n").trimEnd(), errors.finish().trim()];
      if (code === null) reject(new Error(`The search took over ${TIMEOUT_MS / 1000} s. Narrow it to a path.`));
      else if (code > 1 && !found && !problem.includes("No files were searched")) reject(new Error(problem));
      else resolve(found);
    });
  });
}
