import { once } from "node:events";
import { rename, writeFile } from "node:fs/promises";
import { startGitHub } from "../../sim/github/index.ts";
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
  try {
    const stopped = Promise.race([once(process, "SIGINT"), once(process, "SIGTERM")]);
    if (writeEnv) await writeSettings(writeEnv, github.env);
    console.log(`A simulated GitHub is listening at ${github.url}`);
    if (writeEnv) console.log(`Its settings for kody serve are in ${writeEnv}`);
    await stopped;
  } finally {
    await github.close();
  }
}

/** The file appears whole, so a script can wait for it. */
async function writeSettings(path: string, env: Record<string, string>): Promise<void> {
  // Probot reads a key in base64 too, and then no value needs quotes, whatever reads the file.
  const values = { ...env, PRIVATE_KEY: Buffer.from(env.PRIVATE_KEY ?? "").toString("base64") };
  const text = Object.entries(values).map(([name, value]) => `${name}=${value}\n`);
  const draft = `${path}.${process.pid}`;
  try {
    await writeFile(draft, text.join(""), { mode: 0o600 });
    await rename(draft, path);
  } catch (cause) {
    throw new KodyError("input", `Could not write ${path}: ${toFailure(cause).message}`, {
      hint: "Give --write-env a file in a folder that exists and is writable.",
      cause,
    });
  }
}
