/** What Kody takes for a toolchain. Anything else on PATH may be a person's own script, with a token in it. */

/** The programs whose versions decide what an install produces, each with what marks its installation around `bin`. */
export const PROGRAMS: Record<string, string[]> = {
  node: ["include/node", "lib/node_modules"],
  npm: [],
  pnpm: [],
  yarn: ["lib/cli.js"],
  bun: [],
  deno: [],
  python: ["pyvenv.cfg", "conda-meta", "lib/pkgconfig/python3.pc", "lib/libpython3.so", "bin/pydoc3", "lib_pypy"],
  uv: [],
  poetry: [],
  go: ["pkg/tool", "VERSION"],
  cargo: ["lib/rustlib"],
  rustc: ["lib/rustlib"],
  java: ["release"],
  mvn: ["bin/m2.conf"],
  gradle: ["lib/plugins"],
  ruby: ["lib/ruby"],
  php: ["include/php", "lib/php"],
  dotnet: [],
  cc: ["lib/gcc", "lib/clang"],
};

/** These come as one compiled file, which people put wherever they like. A script by such a name is their own. */
export const SINGLE_FILES = [
  ...Object.keys(PROGRAMS),
  ..."python3 uvx bunx rg bwrap git gh jq yq just task make cmake ninja bazel bazelisk buf protoc zig".split(" "),
  ..."ruff golangci-lint shellcheck shfmt hugo terraform tofu helm mise asdf pixi micromamba".split(" "),
];

/**
 * Folders that only an installer writes to: version managers and package stores. Their programs work only with the
 * whole folder, and the variable for it.
 */
export const MANAGERS: { folder: string; variable?: string }[] = [
  { folder: ".pyenv", variable: "PYENV_ROOT" },
  { folder: ".rbenv", variable: "RBENV_ROOT" },
  { folder: ".nodenv", variable: "NODENV_ROOT" },
  { folder: ".goenv", variable: "GOENV_ROOT" },
  { folder: ".rustup", variable: "RUSTUP_HOME" },
  { folder: ".volta", variable: "VOLTA_HOME" },
  { folder: ".asdf", variable: "ASDF_DATA_DIR" },
  { folder: ".sdkman/candidates" },
  { folder: ".local/share/mise/installs" },
  { folder: ".local/share/uv/python" },
  { folder: "/home/linuxbrew/.linuxbrew" },
  { folder: "/nix/store" },
];

/** Folders into which a package manager installs programs. Each is shown if it is on PATH. */
export const INSTALLERS_FOLDER =
  /\/(\.?cargo\/bin|go\/bin|\.(bun|deno|ghcup|cabal|nimble|juliaup|pixi|rvm)\/bin|\.?dotnet(\/tools)?|share\/(pnpm|mise\/shims|gem\/ruby\/[^/]+\/bin))$/;

/** Settings that may hold a login, and the packages that Bun and Yarn have cached for the machine's own projects. */
export const PRIVATE_IN_TOOLCHAIN = [
  ..."etc/npmrc pip.conf .condarc conf/settings.xml init.d gradle.properties".split(" "),
  ..."install/cache berry".split(" "),
];
