import { join } from "node:path";
import { KodyError, toFailure } from "../errors.ts";
import { type Launcher, launch } from "./bubblewrap.ts";
import { Connection } from "./connection.ts";
import { makeDirectory, remove, SANDBOX_USER } from "./folders.ts";
import { type Call, SERVES_NAMES } from "./protocol.ts";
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
): Promise<{ connection: Connection; servesNames: boolean }> {
  const connection = new Connection(await launch(launcher, mounts));
  try {
    const { text } = await connection.call({ type: "start", ...settings }, { deadlineMs: START_DEADLINE_MS }).outcome;
    return { connection, servesNames: text === SERVES_NAMES };
  } catch (cause) {
    await connection.stop(toFailure(cause).message);
    throw new KodyError("sandbox", `The sandbox did not start: ${connection.stopReason}`, { retryable: true, cause });
  }
}

/** Finds the best way to start a sandbox here by starting one. On a current machine the first try succeeds. */
export async function probe(
  base: Pick<Launcher, "view" | "limits" | "hidden" | "cgroups">,
  folder: string,
): Promise<Launcher> {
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
  const failures = new Map<Launcher["stage"], string>();
  try {
    // Root's stage needs a root that may mount, which root in a container is not, and AppArmor may forbid a user's.
    // Overlays came with bubblewrap 0.11, and not every file system carries them; `--disable-userns` came with 0.8.
    for (const stage of [...(SANDBOX_USER ? ["root" as const] : []), "user" as const, undefined]) {
      for (const [overlay, disableUserns] of [
        [true, true],
        [false, true],
        [false, false],
      ] as const) {
        const launcher = { ...base, bwrap, stage, overlay, disableUserns, servesNames: false };
        try {
          return { ...launcher, servesNames: await tryWriting(launcher, view) };
        } catch (error) {
          failures.set(stage, toFailure(error).message);
        }
      }
    }
  } finally {
    await remove(folder);
  }
  throw new KodyError("sandbox", [...new Set(failures.values())].join("\n"), { hint: NAMESPACE_HINT });
}

/** Fails now, and not in each run, if one of the operator's folders cannot be shown. */
export async function tryMounts(launcher: Launcher, paths: readonly string[]): Promise<void> {
  const start = async (some: readonly string[]) => {
    const mounts = some.map((path): Mount => ({ mode: "read", source: path, target: path }));
    const { connection } = await startGuest(launcher, mounts, { env: {}, cwd: "/", proxy: false });
    await connection.stop("the probe is over");
  };
  if (paths.length === 0) return;
  await start(paths).catch(async () => {
    for (const path of paths) {
      await start([path]).catch((cause) => {
        throw new KodyError("settings", `KODY_SERVER_CONFIG: mounts: ${path}: ${toFailure(cause).message}`, {
          hint: "Name a folder that this worker has, by its real path, or take it out of `mounts`.",
          cause,
        });
      });
    }
  });
}

/** Gives whether the guest can serve names. */
async function tryWriting(launcher: Launcher, view: Mount): Promise<boolean> {
  const { connection, servesNames } = await startGuest(launcher, [view], { env: {}, cwd: view.target, proxy: true });
  try {
    const write = { type: "write", input: { path: "folder/file", content: "" } } as const;
    await connection.call(write, { deadlineMs: START_DEADLINE_MS }).outcome;
    return servesNames;
  } finally {
    await connection.stop("the probe is over");
  }
}
