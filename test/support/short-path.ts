import { existsSync } from "node:fs";
import { chmod, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { findProgram } from "../../src/sandbox/toolchains.ts";
import { quote } from "../../src/workspace/shell.ts";

const needed = ["node", "npm", "git", "bash", "bwrap", "rg", "redis-server", "valkey-server", "setpriv"];
const folders = process.env.PATH.split(":")
  .filter((folder) => needed.some((program) => existsSync(join(folder, program))))
  .join(":");

const questions = { npm: ["config list --json", "config list --long"], pip3: ["config list"] };

/**
 * Kody asks each package manager that it finds for its settings, and the suite starts Kody a hundred times. So this
 * PATH has few managers, and they answer from a recording.
 */
export const shortPath = `${process.env.KODY_TEST_RECORDINGS}:${folders}`;

/** Any other command reaches the real program, and so does a Kody that a test gave settings of its own. */
export async function recordPackageManagers() {
  const { HOME } = process.env;
  const recordings = await mkdtemp(join(tmpdir(), "kody-recordings-"));
  await chmod(recordings, 0o755);
  process.env.KODY_TEST_RECORDINGS = recordings;
  for (const [name, asked] of Object.entries(questions)) {
    const program = await findProgram(folders, name);
    if (!program) continue;
    const answers = asked.map(async (question) => {
      const env = { HOME, PATH: folders };
      const { stdout } = await execa(program, question.split(" "), { cwd: "/", env, extendEnv: false });
      const withoutLogins = stdout.replaceAll(/\/\/[^\s/]*@/g, "//");
      return `${quote(question)}) printf '%s\\n' ${quote(withoutLogins)}; exit;;`;
    });
    const script = `#!/bin/sh
if [ "$HOME" = ${quote(HOME)} ] && ! env | grep -qiE '^(npm_config|pip|xdg)_'; then
  case "$*" in ${(await Promise.all(answers)).join(" ")} esac
fi
exec ${quote(program)} "$@"
`;
    await writeFile(join(recordings, name), script, { mode: 0o755 });
  }
  return () => rm(recordings, { recursive: true });
}
