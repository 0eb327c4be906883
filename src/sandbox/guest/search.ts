import { spawn } from "node:child_process";
import { statSync } from "node:fs";
import { join } from "node:path";
import { type FileTools, WORKSPACE_PATH } from "../types.ts";
import { Transcript } from "./output.ts";
import type { Shell } from "./shell.ts";

const MAX_OUTPUT = 20_000;
const TIMEOUT_MS = 30_000;
/** Dotfiles are searched and what git ignores is not. Sorting makes the same search give the same answer. */
const COMMON_FLAGS = ["--no-config", "--hidden", "--no-require-git", "--sort=path"];
/** The last glob that fits a path decides, so this one comes after the caller's. */
const SKIP_GIT = "--glob=!.git";

const isFolder = (path: string) => statSync(path, { throwIfNoEntry: false })?.isDirectory() ?? false;
/** As a path from the workspace, if it lies there. */
const shorten = (path: string) => path.replace(new RegExp(`^(${WORKSPACE_PATH}|\\.)(/|$)`), "");

/**
 * The flags and the folder that search the files which fit a pattern. The folders that the pattern starts with are
 * taken literally, so they may be named `[id]`, be ignored by git, or lie outside the workspace.
 */
function select(pattern: string): { flags: string[]; folder: string } {
  const parts = shorten(pattern).split("/");
  let folder = "";
  while (parts.length > 1 && isFolder(`${folder}${parts[0]}/`)) folder += `${parts.shift()}/`;
  const rest = parts.join("/") || "**";
  const name = rest.replace(/^\*\*\//, "");
  // A `--glob` overrides `.gitignore`, while a file type respects it but sees only the name.
  if (/^!|[/:]/.test(name)) {
    // ripgrep reads a glob from the workspace, which a folder outside it cannot be reached from.
    const start = /^(\/|\.\.\/)/.test(folder) ? "**/" : folder.replace(/[\\*?[\]{}!]/g, "\\$&");
    return { flags: [`--glob=${start}${rest}`], folder };
  }
  const isFlat = folder !== "" && !rest.startsWith("**");
  return { flags: [`--type-add=wanted:${name}`, "--type=wanted", ...(isFlat ? ["--max-depth=1"] : [])], folder };
}

/** The arguments that say where to search. Given a path too, models write the glob from that path as often as from the workspace. */
function scope(pattern: string | undefined, path = "."): string[] {
  const only = (folder: string) => (folder ? ["--", folder] : []);
  const given = shorten(path);
  if (!pattern) return [SKIP_GIT, ...only(given)];
  const [first, ...others] = shorten(pattern).split("/");
  const isBelow = given !== "" && others.length > 0 && first !== "" && isFolder(join(given, first ?? ""));
  const { flags, folder } = select(isBelow ? join(given, pattern) : pattern);
  const isNarrower = given === "" || folder.startsWith(join(given, "/"));
  return [...flags, SKIP_GIT, ...only(isNarrower ? folder : given)];
}

export async function grep(shell: Shell, input: Parameters<FileTools["grep"]>[0]): Promise<string> {
  const found = await ripgrep(shell, [
    ...["--line-number", "--with-filename", "--no-heading", "--max-columns=300", "--max-columns-preview", "--crlf"],
    "--engine=auto",
    ...(input.pattern.includes("\n") ? ["--multiline"] : []),
    ...(input.ignore_case ? ["--ignore-case"] : []),
    ...(input.context ? [`--context=${input.context}`] : []),
    `--regexp=${input.pattern}`,
    ...scope(input.glob, input.path),
  ]);
  return found || "No matches.";
}

export async function glob(shell: Shell, { pattern }: Parameters<FileTools["glob"]>[0]): Promise<string> {
  return (await ripgrep(shell, ["--files", ...scope(pattern)])) || "No files match.";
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
