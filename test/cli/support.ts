import { mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { expect, onTestFinished } from "vitest";
import { startGitHub } from "../../sim/github/index.ts";
import { startModel } from "../../sim/model/index.ts";
import { packagePath } from "../../src/paths.ts";
import { remove } from "../../src/sandbox/folders.ts";
import { PATIENCE_MS } from "../support/patience.ts";
import { shortPath } from "../support/short-path.ts";

export const main = packagePath("dist/main.js");

const machine = { PATH: shortPath, HOME: process.env.HOME };
export const MODEL = "groq/llama-3.3-70b-versatile";

/** Asks until the probe passes, for what no event announces. */
export const eventually = (probe) => expect.poll(probe, { timeout: PATIENCE_MS, interval: 25 });

export async function tempFolder() {
  const folder = await mkdtemp(join(tmpdir(), "kody-cli-"));
  onTestFinished(() => remove(folder));
  return folder;
}

export async function outsideWorld() {
  const [github, model] = await Promise.all([startGitHub(), startModel()]);
  onTestFinished(() => Promise.all([github.close(), model.close()]).then(() => {}));
  return { github, model, modelEnv: { ...model.env("groq"), KODY_MODEL: MODEL } };
}

/** Runs the built command, with nothing of the test's own environment but its PATH. `prefix` is a program around it. */
export function kody(args, { cwd, env = {}, prefix = [] }) {
  const [program, ...rest] = [...prefix, process.execPath, main, ...args];
  const child = execa(program, rest, {
    cwd,
    env: { ...machine, HOST: "127.0.0.1", PORT: "0", ...env },
    extendEnv: false,
    reject: false,
    all: true,
    forceKillAfterDelay: 15_000,
  });
  let output = "";
  child.all.on("data", (chunk) => {
    output += chunk;
  });
  const stop = (signal: NodeJS.Signals = "SIGTERM") => {
    child.kill(signal);
    return child;
  };
  onTestFinished(async () => void (await stop()));

  /** Waits until it has printed this, and gives the pattern's group. */
  async function prints(pattern) {
    await eventually(() => output).toMatch(pattern);
    return output.match(pattern)[1];
  }

  async function ready() {
    const url = await prints(/"url":"([^"]+)"[^\n]*Kody is listening/);
    await eventually(async () => (await fetch(`${url}/readyz`)).status).toBe(200);
    return url;
  }

  return { child, ended: child.then((result) => result), output: () => output, prints, ready, stop };
}
