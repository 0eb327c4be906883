import { packagePath } from "../paths.ts";
import type { Sandbox, SandboxHost } from "./types.ts";

const INSIDE = "/run/kody/alone";

interface Job extends Omit<Parameters<Sandbox["capture"]>[1], "onOutput"> {
  /** A program of Kody's own, by its name in dist/. */
  script: string;
  /** A library's main file on the host, if the program needs one that cannot be bundled. */
  library?: string;
}

/** Runs a program on a stranger's bytes in a sandbox of its own, with no network and none of a repository's files. */
export async function runAlone(host: SandboxHost, { script, library = "", ...job }: Job) {
  // From the outermost such folder, the library finds its own parts however they were installed.
  const [, libraries, below = ""] = /^(.*?\/node_modules)(.*\/node_modules)?\//.exec(library) ?? [];
  const sandbox = await host.open({
    mounts: [
      { mode: "read", source: packagePath(`dist/${script}`), target: `${INSIDE}/${script}` },
      ...(libraries ? [{ mode: "read", source: libraries, target: `${INSIDE}/node_modules` } as const] : []),
    ],
  });
  const env = {
    ...job.env,
    node: process.execPath,
    script: `${INSIDE}/${script}`,
    NODE_PATH: `${INSIDE}/node_modules${below}`,
  };
  return sandbox.capture('"$node" "$script"', { ...job, env }).finally(() => sandbox.close());
}
