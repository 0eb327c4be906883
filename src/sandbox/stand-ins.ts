import { HOME_PATH } from "./types.ts";

/** Last on a sandbox's PATH, so that the machine's own programs, and those that set-up installs, come first. */
export const STAND_IN_FOLDER = "kody/bin";

/** Corepack runs the version that package.json pins. With no pin, its bundled choice suits its Node; the latest may not. */
const throughCorepack = (name: string, first = "") => ({
  name,
  needs: "corepack",
  script: `#!/bin/sh
${first}
export NODE_USE_ENV_PROXY=1 COREPACK_ENABLE_AUTO_PIN=0 COREPACK_DEFAULT_TO_LATEST=0 COREPACK_ENABLE_DOWNLOAD_PROMPT=0
exec corepack ${name} "$@"
`,
});

/** A project that commits its own Yarn needs no download, and the registry need not have that version. */
const committedYarn = `folder=$PWD
while [ -n "$folder" ] && [ ! -f "$folder/.yarnrc.yml" ]; do folder=\${folder%/*}; done
own=$(sed -nE "s/^yarnPath: *[\\"']?([^\\"' \\r]+).*/\\1/p" "$folder/.yarnrc.yml" 2>/dev/null)
if [ -f "$folder/$own" ]; then exec node "$folder/$own" "$@"; fi`;

/** Installed into `$tool` from outside the project, whose own pins and modules must not decide what runs the tool. */
const installed = (name: string, { tool = name, needs, install }: Recipe) => ({
  name,
  needs,
  script: `#!/bin/sh
tool=${HOME_PATH}/.cache/kody/${tool}
[ -x $tool/bin/${name} ] || (cd / && ${install}) >&2 || exit
exec $tool/bin/${name} "$@"
`,
});

interface Recipe {
  tool?: string;
  needs: string;
  install: string;
}

const throughPip = (name: string, tool = name) =>
  installed(name, {
    tool,
    needs: "python3",
    install: `python3 -m venv $tool && $tool/bin/pip install --quiet ${tool}`,
  });

/** Bun's install script puts the program in place, and newer versions of npm ask that it be allowed. */
const partOfBun = (name: string) =>
  installed(name, {
    tool: "bun",
    needs: "npm",
    install: "npm install --global --prefix $tool --loglevel error --allow-scripts=bun bun",
  });

/**
 * Package managers that projects need and that machines often lack. Each is fetched from its registry on first use,
 * into the home folder's cache, which set-up's snapshot keeps.
 */
export const standIns = [
  throughCorepack("pnpm"),
  throughCorepack("yarn", committedYarn),
  throughPip("uv"),
  throughPip("uvx", "uv"),
  throughPip("poetry"),
  ...["bun", "bunx"].map(partOfBun),
];
