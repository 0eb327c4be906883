/** One word for bash, whatever it holds. */
export function quote(word: string): string {
  return /^[\w./:=@+-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** Paths as `git -z` and `xargs -0` read them. */
export function joinPaths(paths: readonly string[]): string {
  return paths.map((path) => `${path}\0`).join("");
}

export function splitPaths(output: Buffer): string[] {
  return output.toString().split("\0").slice(0, -1);
}

/** The words of a command that could name a file of the repository. */
export function pathsNamedIn(command: string): string[] {
  return command.split(/[\s"'=;&|<>()]+/).map((word) => word.replace(/^\.\//, ""));
}
