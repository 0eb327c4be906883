#!/usr/bin/env node
import { readFile } from "node:fs/promises";
import module from "node:module";
import { Command, InvalidArgumentError, Option } from "commander";
import { parse } from "dotenv";
import type { Environment } from "../config/environment.ts";
import { KodyError } from "../errors.ts";
import { COMPILE_CACHE } from "../paths.ts";
import { followProxy } from "./proxy.ts";

(module as { enableCompileCache?(folder: string): void }).enableCompileCache?.(COMPILE_CACHE);

/** As in Probot, a variable that is set wins over the same one in `.env`. An empty one is not set. */
async function readEnvironment(): Promise<Environment> {
  const file = await readFile(".env").catch((error: NodeJS.ErrnoException) => {
    // A folder of that name is someone's Python environment.
    if (error.code === "ENOENT" || error.code === "EISDIR") return "";
    throw new KodyError("settings", `.env cannot be read: ${error.message}`);
  });
  const unset = Object.entries(parse(file)).filter(([name]) => !process.env[name]?.trim());
  const environment = { ...process.env, ...Object.fromEntries(unset) };
  await followProxy(environment);
  return environment;
}

function port(text: string): number {
  if (/^\d{1,5}$/.test(text) && Number(text) < 65_536) return Number(text);
  throw new InvalidArgumentError("A port is a number from 0 to 65535.");
}

// Each command imports its own code, so that none pays for another's.
const program = new Command("kody").description(
  "A self-hosted GitHub App that turns a comment into a checked pull request",
);

program
  .command("serve")
  .description("run the service")
  .addOption(new Option("--role <role>", "which part to run").choices(["all", "web", "worker"]).default("all"))
  .action(async ({ role }) => (await import("./serve.ts")).serve(await readEnvironment(), role));

program
  .command("demo")
  .description("watch Kody fix a bug on a simulated GitHub, with no account and no key")
  .option("--repo <path>", "work on a copy of this git checkout instead, and leave a patch")
  .option("--task <text>", "what to do in that repository")
  .action(async (options) => {
    process.exitCode = await (await import("./demo/index.ts")).demo(process.env, await readEnvironment(), options);
  });

program
  .command("check")
  .description("check a checkout's kody.config.json and profiles, and show its environment")
  .argument("[dir]", "the repository's root", ".")
  .option("--run", "also build the environment in a sandbox, and run the gates")
  .option("--shared <dir>", "a checkout of the owner's .github repository, whose shared files go under these")
  .action(async (dir, { run, shared }) =>
    (await import("./check.ts")).check(dir, { shared, runWith: run && process.env }),
  );

program
  .command("doctor")
  .description("check the running service, its GitHub App and its models, and name the fix for each failure")
  .option("--live <owner/repo>", "try Kody on the real GitHub, in this scratch repository, and on the real models")
  .option("--yes", "with --live, do not ask first")
  .action(async (options) => {
    if (!process.env.KODY_DATA_DIR) process.chdir((await import("./doctor/home.ts")).findHome(process.cwd()) ?? ".");
    const environment = await readEnvironment();
    process.exitCode =
      options.live === undefined
        ? await (await import("./doctor/index.ts")).doctor(environment)
        : await (await import("./doctor/live/index.ts")).liveDoctor(environment, options);
  });

program
  .command("sim")
  .description("run a simulated GitHub")
  .option("--port <number>", "the port to listen on", port)
  .option("--webhook-url <url>", "where to send webhooks")
  .option("--write-env <path>", "write the settings that `kody serve` needs to this file")
  .action(async (options) => (await import("./sim.ts")).runSim(options));

try {
  await program.parseAsync();
} catch (error) {
  if (!(error instanceof KodyError)) throw error;
  console.error([error.message, error.hint].filter(Boolean).join("\n"));
  process.exitCode = 1;
}
// A connection that is still being retried must not keep a finished command alive.
process.stdout.write("", () => process.exit());
