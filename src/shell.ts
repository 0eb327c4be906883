/** One word for bash, whatever it holds. */
export function quote(word: string): string {
  return /^[\w./:=@+-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** The words of a command that could name a file of the repository. */
export function pathsNamedIn(command: string): string[] {
  return command.split(/[\s"'=;&|<>()]+/).map((word) => word.replace(/^\.\//, ""));
}
