import { HOME_PATH } from "./types.ts";

/** Last on a sandbox's PATH, so that the machine's own programs, and those that set-up installs, come first. */
export const STAND_IN_FOLDER = "kody/bin";

/** Corepack runs the version that package.json pins. With no pin, its bundled choice suits its Node; the latest may not. */
const throughCorepack = (name: string) => ({
  name,
  needs: "corepack",
  script: `#!/bin/sh
export COREPACK_ENABLE_AUTO_PIN=0 COREPACK_DEFAULT_TO_LATEST=0 COREPACK_ENABLE_DOWNLOAD_PROMPT=0
exec corepack ${name} "$@"
`,
});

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

const throughPip = (name: string) =>
  installed(name, { needs: "python3", install: `python3 -m venv $tool && $tool/bin/pip install --quiet ${name}` });

const partOfBun = (name: string) =>
  installed(name, { tool: "bun", needs: "npm", install: "npm install --global --prefix $tool --loglevel error bun" });

/**
 * Package managers that projects need and that machines often lack. Each is fetched from its registry on first use,
 * into the home folder's cache, which set-up's snapshot keeps.
 */
export const standIns = [
  ...["pnpm", "yarn"].map(throughCorepack),
  ...["uv", "poetry"].map(throughPip),
  ...["bun", "bunx"].map(partOfBun),
];
