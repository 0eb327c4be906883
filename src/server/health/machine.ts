import { access, chmod, constants, mkdtemp, statfs } from "node:fs/promises";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { pino } from "pino";
import semver from "semver";
import { allMounts } from "../../config/server-config.ts";
import type { BaseSettings } from "../../config/settings.ts";
import { KodyError } from "../../errors.ts";
import { findChromium } from "../../sandbox/browser.ts";
import { remove } from "../../sandbox/folders.ts";
import { createSandboxHost } from "../../sandbox/index.ts";
import { type Finding, fail, failureOf, note, ok } from "./finding.ts";

const OLDEST = { node: "20.19.0", git: "2.38.0", redis: "6.2.0" };
const LEAST_FREE_GB = 1;

const silent = pino({ level: "silent" });

function checkVersion(program: string, printed: string, oldest: string): Finding {
  const version = semver.coerce(printed)?.version ?? "0.0.0";
  return semver.gte(version, oldest)
    ? ok(`version ${version}`)
    : fail(`Version ${version} is too old.`, `Install ${program} ${oldest} or later.`);
}

async function versionOf(program: string, { environment }: Pick<BaseSettings, "environment">) {
  const options = { env: { PATH: environment.PATH }, extendEnv: false, reject: false };
  const { failed, stdout } = await execa(program, ["--version"], options);
  return failed ? undefined : stdout;
}

export function checkNode(): Finding {
  return checkVersion("Node", process.versions.node, OLDEST.node);
}

export async function checkGit(settings: Pick<BaseSettings, "environment">): Promise<Finding> {
  const printed = await versionOf("git", settings);
  return printed
    ? checkVersion("git", printed, OLDEST.git)
    : fail("git is not on PATH.", "Run script/bootstrap, or install git.");
}

export async function checkBrowser({ serverConfig }: BaseSettings): Promise<Finding> {
  const without = "so the agent cannot open a project's web page.";
  const fix = "Install the package chromium. On Ubuntu, install Google Chrome and add /opt/google/chrome to `mounts`.";
  const program = findChromium(allMounts(serverConfig));
  if (!program) return note(`Sandboxes see no Chromium, ${without}`, fix);
  const printed = await versionOf(program, { environment: {} });
  return printed ? ok(`Chromium ${semver.coerce(printed)?.major}`) : note(`${program} does not run, ${without}`, fix);
}

/** The data folder, or the folder in which it will be made. */
async function nearestExisting(path: string): Promise<string> {
  return access(path).then(
    () => path,
    () => nearestExisting(dirname(path)),
  );
}

export async function checkDataFolder({ dataDir }: BaseSettings): Promise<Finding> {
  const fix = "Set KODY_DATA_DIR to a folder that this user may write to, on a disk with room.";
  try {
    const folder = await nearestExisting(dataDir);
    await access(`${folder}/`, constants.W_OK);
    const { bavail, bsize } = await statfs(folder);
    const gigabytes = (bavail * bsize) / 2 ** 30;
    const text = `${dataDir}, with ${gigabytes.toFixed(1)} GB free`;
    if (bavail === 0) return fail(`The disk of ${dataDir} is full.`, fix);
    return gigabytes < LEAST_FREE_GB ? note(text, fix) : ok(text);
  } catch (error) {
    return failureOf(error, fix);
  }
}

/** Starts a sandbox as a worker would, on the data folder's file system, and leaves nothing there. */
export async function trySandbox({ dataDir, environment, serverConfig }: BaseSettings) {
  const folder = await mkdtemp(join(await nearestExisting(dataDir), ".kody-probe-")).catch((cause: Error) => {
    throw new KodyError("settings", `KODY_DATA_DIR: cannot be written to (${cause.message}).`, { cause });
  });
  try {
    await chmod(folder, 0o711);
    const host = await createSandboxHost({
      environment,
      dataDir: folder,
      limits: serverConfig.sandbox,
      mounts: allMounts(serverConfig),
      log: silent,
    });
    await host.close();
    return { hasOverlay: host.hasOverlay };
  } finally {
    await remove(folder);
  }
}

export async function checkSandbox(settings: BaseSettings): Promise<Finding> {
  try {
    const { hasOverlay } = await trySandbox(settings);
    return hasOverlay
      ? ok("starts, with overlays")
      : note(
          "starts, but copies each run's dependencies, which is slower.",
          "Overlays need bubblewrap 0.11 or later, and a data folder that is not on an overlay itself.",
        );
  } catch (error) {
    return failureOf(error, "Set KODY_DATA_DIR to a folder that this user may write to.");
  }
}

export const checkRedisVersion = (printed: string) => checkVersion("Redis", printed, OLDEST.redis);

/** For a Kody that runs its own Redis. */
export async function checkRedisProgram(settings: BaseSettings): Promise<Finding> {
  const printed = (await versionOf("redis-server", settings)) ?? (await versionOf("valkey-server", settings));
  if (printed) return checkRedisVersion(printed);
  return fail(
    "REDIS_URL is not set, and neither redis-server nor valkey-server is on PATH.",
    "Run script/bootstrap, install Redis, or set REDIS_URL.",
  );
}
