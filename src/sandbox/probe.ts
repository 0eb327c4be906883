import { join } from "node:path";
import { KodyError, toFailure } from "../errors.ts";
import { type Launcher, launch } from "./bubblewrap.ts";
import { Connection } from "./connection.ts";
import { makeDirectory, remove, SANDBOX_USER } from "./folders.ts";
import type { Call } from "./protocol.ts";
import { findProgram } from "./toolchains.ts";
import type { Mount } from "./types.ts";

const START_DEADLINE_MS = 60_000;

const NAMESPACE_HINT = [
  "Kody needs Linux with unprivileged user namespaces.",
  "On Ubuntu 23.10 and later, AppArmor restricts them: give /usr/bin/bwrap a profile with the `userns` rule, or run `sysctl kernel.apparmor_restrict_unprivileged_userns=0`.",
  "In Docker, pass `--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined` and run Kody as an ordinary user.",
  "Elsewhere, check that `user.max_user_namespaces` is above 0 and that `kernel.unprivileged_userns_clone`, if present, is 1.",
].join(" ");

export async function startGuest(
  launcher: Launcher,
  mounts: readonly Mount[],
  settings: Omit<Extract<Call, { type: "start" }>, "type">,
): Promise<Connection> {
  const connection = new Connection(await launch(launcher, mounts));
  try {
    await connection.call({ type: "start", ...settings }, { deadlineMs: START_DEADLINE_MS }).outcome;
    return connection;
  } catch (cause) {
    await connection.stop(toFailure(cause).message);
    throw new KodyError("sandbox", `The sandbox did not start: ${connection.stopReason}`, { retryable: true, cause });
  }
}

/** Finds the best way to start a sandbox here by starting one. On a current machine the first try succeeds. */
export async function probe(base: Pick<Launcher, "view" | "limits" | "hidden">, folder: string): Promise<Launcher> {
  const find = async (program: string, debianPackage: string) => {
    const path = await findProgram(base.view.env.PATH ?? "", program);
    if (path) return path;
    throw new KodyError("sandbox", `Sandboxes need \`${program}\`, which is not on PATH.`, {
      hint: `Install it on Linux, for example with \`apt-get install ${debianPackage}\`, or use Kody's Docker image.`,
    });
  };
  const [bwrap] = await Promise.all([find("bwrap", "bubblewrap"), find("rg", "ripgrep"), find("bash", "bash")]);

  const view = {
    mode: "copy-on-write",
    source: join(folder, "base"),
    scratch: join(folder, "scratch"),
    target: "/probe",
  } as const;
  await makeDirectory(view.source);
  const failures = new Map<boolean, string>();
  try {
    // Staging needs a root that may mount, which root in a container is not. Overlays came with bubblewrap 0.11,
    // and not every file system carries them; `--disable-userns` came with 0.8.
    for (const staged of SANDBOX_USER ? [true, false] : [false]) {
      for (const [overlay, disableUserns] of [
        [true, true],
        [false, true],
        [false, false],
      ] as const) {
        const launcher = { ...base, bwrap, staged, overlay, disableUserns };
        try {
          await tryWriting(launcher, view);
          return launcher;
        } catch (error) {
          failures.set(staged, toFailure(error).message);
        }
      }
    }
  } finally {
    await remove(folder);
  }
  throw new KodyError("sandbox", [...new Set(failures.values())].join("\n"), { hint: NAMESPACE_HINT });
}

async function tryWriting(launcher: Launcher, view: Mount): Promise<void> {
  const connection = await startGuest(launcher, [view], { env: {}, cwd: view.target, proxy: false });
  try {
    const write = { type: "write", input: { path: "folder/file", content: "" } } as const;
    await connection.call(write, { deadlineMs: START_DEADLINE_MS }).outcome;
  } finally {
    await connection.stop("the probe is over");
  }
}
