import { randomUUID } from "node:crypto";
import type { SandboxHost } from "../src/sandbox/types.ts";
import { modulePath, type Task } from "./tasks.ts";

const TIMEOUT_MS = 60_000;

/** Runs a model's code in a sandbox with no network: the repository's own tests, and then the hidden one. */
export async function judge(host: SandboxHost, task: Task, files: Record<string, string>) {
  const sandbox = await host.open({ mounts: [] });
  try {
    for (const [path, content] of Object.entries(files)) await sandbox.write({ path, content });
    const own = await sandbox.exec("node --test", { timeoutMs: TIMEOUT_MS });
    // An exit code alone would let a module pass by ending the process.
    const proof = randomUUID();
    const stdin = `import assert from "node:assert/strict";
      import * as m from "./${modulePath(task)}";
      { ${task.shown} }
      { ${task.hidden} }
      console.log("${proof}");`;
    const hidden = await sandbox.exec("node --input-type=module", { stdin, timeoutMs: TIMEOUT_MS });
    return { ownTestsPass: own.exitCode === 0, resolved: hidden.exitCode === 0 && hidden.output.includes(proof) };
  } finally {
    await sandbox.close();
  }
}
