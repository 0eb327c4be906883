import { posix } from "node:path";
import { fenced } from "../github/safe-text.ts";
import type { CliTool, Profile } from "../profile/types.ts";
import type { Sandbox } from "../sandbox/types.ts";
import { sections } from "../thread/wording/markdown.ts";
import { scriptWords } from "../thread/wording/steps/scripts.ts";
import { checked } from "../workspace/clone.ts";
import { quote } from "../workspace/shell.ts";
import type { Work } from "./work.ts";

/** Gives a sandbox what a profile brings along: its files and its `cliTools`. */

const CHECK_MS = 30_000;
const INSTALL_MS = 120_000;
export const PLUMBING = { timeoutMs: 60_000, maxBytes: 1000 };
const OUTPUT_SHOWN = 800;

/** Where sandboxes find the profile's files. It lies outside the checkout, so no branch can replace them. */
export function profileFolder(profile: Profile): string {
  return `/tmp/kody-profiles/${profile.name}`;
}

/** Replaces whatever an agent or an earlier script left in the folder. Binary files are left out. */
export async function copyProfileFiles(sandbox: Sandbox, profile: Profile): Promise<void> {
  const folder = profileFolder(profile);
  const files = Object.entries(profile.files).filter(([, text]) => !text.includes("\0"));
  const folders = new Set(files.map(([path]) => posix.dirname(`${folder}/${path}`)));
  const script = [
    `set -e; rm -rf ${folder}; mkdir -p ${[...folders].map(quote).join(" ")}`,
    ...files.map(([path, text]) => `printf %s ${quote(text)} >${quote(`${folder}/${path}`)}`),
    `chmod -R u+x ${folder}`,
  ];
  checked(await sandbox.capture(script.join("\n"), PLUMBING));
}

export function getsGitHubToken({ grants }: Work, profile: Profile): boolean {
  return grants.githubToken && profile.cliTools.some(({ name }) => name === "gh");
}

interface ToolOptions {
  env?: Record<string, string>;
  redact?(text: string): string;
}

/** Checks, installs and verifies the profile's `cliTools`, once in each sandbox. Only a required one fails the run. */
export async function provideCliTools(
  work: Work,
  profile: Profile,
  sandbox: Sandbox,
  { env = {}, redact = work.attempt.services.redact }: ToolOptions = {},
): Promise<void> {
  if (profile.cliTools.length === 0) return;
  const done = `/tmp/kody-tools-${profile.name}`;
  if ((await sandbox.capture(`[ -e ${done} ]`, PLUMBING)).exitCode === 0) return;
  await copyProfileFiles(sandbox, profile);

  async function failureOf(command: string, timeoutMs: number): Promise<string | undefined> {
    const options = {
      timeoutMs,
      env: { ...env, KODY_PROFILE_DIR: profileFolder(profile) },
      signal: work.attempt.signal,
      onTail: work.attempt.progress.print,
    };
    const { exitCode, timedOut, output } = await sandbox.exec(command, options);
    if (exitCode === 0) return undefined;
    const tail = redact(output).trim().slice(-OUTPUT_SHOWN);
    return sections(`\`${command}\` ${timedOut ? "ran out of time" : "failed"}.`, tail && fenced(tail));
  }

  async function faultOf({ name, checkCommand, installCommand, verify }: CliTool): Promise<string | undefined> {
    let fault = await failureOf(checkCommand, CHECK_MS);
    if (fault && installCommand) {
      work.attempt.progress.activity(`Installing ${name}`, INSTALL_MS);
      const installFault = await failureOf(installCommand, INSTALL_MS);
      fault = await failureOf(checkCommand, CHECK_MS);
      if (fault) return installFault ?? fault;
    }
    // Kody signs `gh` in for the profile's scripts itself. The agent's sandbox has no token to check.
    const isSignedIn =
      verify?.startsWith("gh auth status") &&
      getsGitHubToken(work, profile) &&
      profile.steps.some(({ options }) => options.trusted);
    return fault ?? (verify && !isSignedIn ? failureOf(verify, CHECK_MS) : undefined);
  }

  for (const tool of profile.cliTools) {
    const fault = await faultOf(tool);
    if (!fault) continue;
    if (tool.required)
      throw scriptWords.toolMissing(profile.name, tool.name, fault, tool.name === "gh" && !env.KODY_GITHUB_TOKEN);
    work.attempt.progress.notice(scriptWords.optionalToolMissing(tool.name));
  }
  await sandbox.capture(`: >${done}`, PLUMBING);
}
