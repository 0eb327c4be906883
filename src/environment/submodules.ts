import { quote } from "../workspace/shell.ts";
import type { Files, Stack } from "./stack.ts";

/** Holds the repository's own address, with no credential, in every view. */
export const REMOTE_VARIABLE = "KODY_REMOTE_URL";

const relativeUrl = /^[ \t]*url\s*=\s*"?\.\.?\//im;
const sshUrl = /^[ \t]*url\s*=\s*"?((?:ssh:\/\/)?git@([\w.-]+)[:/]|git:\/\/([\w.-]+)\/)/gim;

/** A private submodule cannot be fetched without a credential, and most tasks can do without it. */
export async function detectSubmodules(files: Files): Promise<Stack | undefined> {
  if (!files.has(".gitmodules")) return undefined;
  const text = await files.read(".gitmodules");
  // A sandbox has no SSH key, and its proxy speaks HTTP.
  const overHttps = [...text.matchAll(sshUrl)].map(
    ([, prefix, sshHost, gitHost]) => `-c ${quote(`url.https://${sshHost ?? gitHost}/.insteadOf=${prefix}`)} `,
  );
  const origin = relativeUrl.test(text) ? `git config remote.origin.url "$${REMOTE_VARIABLE}"; ` : "";
  const update = `git ${[...new Set(overHttps)].join("")}submodule update --init --recursive --depth 1`;
  return { setup: `{ ${origin}${update} || true; }` };
}
