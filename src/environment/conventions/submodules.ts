import { quote } from "../../shell.ts";
import type { Files } from "../files.ts";

const PROBE_SECONDS = 15;
const sshUrl = /^[ \t]*url\s*=\s*"?((?:ssh:\/\/)?git@([\w.-]+)[:/]|git:\/\/([\w.-]+)\/)/gim;

/** A private submodule cannot be fetched without a credential, and most tasks can do without it. */
export async function detectSubmodules(files: Files): Promise<string | undefined> {
  if (!files.has(".gitmodules")) return undefined;
  const text = await files.read(".gitmodules");
  // A sandbox has no SSH key, and its proxy speaks HTTP.
  const overHttps = [...text.matchAll(sshUrl)].map(
    ([, prefix, sshHost, gitHost]) => `-c ${quote(`url.https://${sshHost ?? gitHost}/.insteadOf=${prefix}`)} `,
  );
  const git = `git ${[...new Set(overHttps)].join("")}`;
  // Git would wait for ever on a silent server, and check out no submodule if one cannot be cloned.
  const probe = `timeout ${PROBE_SECONDS} ${git}ls-remote -- "$url" HEAD &>/dev/null || echo "\${key%url}update"`;
  const skipUnreachable = `git submodule init; git config -z --get-regexp '^submodule\\..*\\.url$' | while read -r key && read -rd '' url; do { ${probe}; } & done | xargs -rd '\\n' -I{} git config {} none`;
  const update = `GIT_HTTP_LOW_SPEED_LIMIT=1 GIT_HTTP_LOW_SPEED_TIME=60 ${git}submodule update --init --recursive --depth 1`;
  return `{ ${skipUnreachable}; ${update} || true; }`;
}
