import { readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { execa } from "execa";
import type { Environment } from "../../config/environment.ts";
import { findProgram, resolvePath } from "../toolchains.ts";
import type { Machine } from "./manager.ts";

const ASK_TIMEOUT_MS = 30_000;

/** This machine, with the programs on `path`. */
export function createMachine(environment: Environment, path: string, cancelSignal: AbortSignal): Machine {
  // Wide enough for each line of help text, and with no download of a manager that is only a Corepack shim.
  const env = { ...environment, PATH: path, COLUMNS: "1000", NO_COLOR: "1", COREPACK_ENABLE_NETWORK: "0" };
  // At the root, where no project's settings apply.
  const options = { cwd: "/", env, extendEnv: false, stdin: "ignore", timeout: ASK_TIMEOUT_MS, cancelSignal } as const;
  return {
    environment,
    home: environment.HOME ?? homedir(),
    find: (program) => findProgram(path, program).then((file) => file && resolvePath(file)),
    read: (file) =>
      readFile(file).then(
        (bytes) => new TextDecoder().decode(bytes),
        () => "",
      ),
    run: async (program, args) => {
      const file = await findProgram(path, program);
      return file && (await execa(file, args, options)).stdout;
    },
  };
}
