import { readFile, realpath, rename, stat, writeFile } from "node:fs/promises";
import { parse } from "dotenv";
import { type SimulatedGitHub, startGitHub } from "../../sim/github/index.ts";
import { KodyError, toFailure } from "../errors.ts";

interface SimOptions {
  port?: number;
  webhookUrl?: string;
  /** Where to write the settings that `kody serve` needs, as dotenv lines. */
  writeEnv?: string;
}

/** `kody sim`: serves a simulated GitHub until SIGINT or SIGTERM. */
export async function runSim({ port, webhookUrl, writeEnv }: SimOptions): Promise<void> {
  if (webhookUrl !== undefined && !(/^https?:\/\//i.test(webhookUrl) && URL.canParse(webhookUrl))) {
    throw new KodyError("input", `--webhook-url is not an HTTP URL: ${webhookUrl}`, {
      hint: "Give one such as http://127.0.0.1:3000/api/github/webhooks.",
    });
  }
  const github = await startGitHub({ port, webhookUrl }).catch((cause) => {
    const message = `The simulator could not start: ${toFailure(cause).message}`;
    throw new KodyError("input", message, { hint: "Choose a free port with --port.", cause });
  });
  let stop = () => {};
  const stopped = new Promise<void>((resolve) => {
    stop = resolve;
  });
  process.once("SIGINT", stop).once("SIGTERM", stop);
  try {
    if (writeEnv) await writeSettings(writeEnv, github.env);
    console.log(`A simulated GitHub is listening at ${github.url}`);
    if (writeEnv) console.log(`Its settings for kody serve are in ${writeEnv}`);
    await stopped;
  } finally {
    process.off("SIGINT", stop).off("SIGTERM", stop);
    await github.close();
  }
}

/** Keeps the file's other lines, such as a model's key. The file appears whole, so a script can wait for it. */
export async function writeSettings(path: string, env: SimulatedGitHub["env"]): Promise<void> {
  // In base64, which Kody and Probot read too, the key needs no quotes, whatever reads the file.
  const values = { ...env, PRIVATE_KEY: Buffer.from(env.PRIVATE_KEY).toString("base64") };
  const hint = "Give --write-env another file, in a folder that exists and is writable.";
  try {
    const existing = await stat(path).catch(() => undefined);
    if (existing && !existing.isFile()) throw new Error("it is not a file");
    const text = existing ? await readFile(path, "utf8") : "";
    const before = parse(text);
    const isOurs = before.APP_ID === env.APP_ID;
    const taken = Object.keys(values).find((name) => before[name]);
    if (taken && !isOurs) throw new Error(`it already sets ${taken}, and not for the simulator`);

    const kept = (text ? text.trimEnd().split("\n") : []).filter(
      (line) => !Object.hasOwn(values, line.replace(/=.*/s, "")),
    );
    const lines = [...kept, ...Object.entries(values).map(([name, value]) => `${name}=${value}`)];
    const target = existing ? await realpath(path) : path;
    await writeFile(`${target}.${process.pid}`, `${lines.join("\n")}\n`, { mode: 0o600 });
    await rename(`${target}.${process.pid}`, target);
  } catch (cause) {
    throw new KodyError("input", `Could not write ${path}: ${toFailure(cause).message}`, { hint, cause });
  }
}
