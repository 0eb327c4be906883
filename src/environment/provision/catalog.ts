import { HOME_PATH } from "../../sandbox/types.ts";

/** Where a tool can be had. */
export type Offer =
  | { from: "conda-forge" | "npm" | "PyPI"; name: string; only?: string }
  /** The first package gives the version. */
  | { from: "Debian"; names: string[] };

export interface Tool {
  title: string;
  /** The program by which the host's own is found. */
  program: string;
  /** In order of preference. */
  offers: Offer[];
  /**
   * Bash that prints the host's own version, and fails if that one cannot serve. It may call `keep NAME VALUE` for
   * variables that hold it to that version. Without this, the program is asked for its `--version`.
   */
  onHost?: string;
  /** What an open range prefers: the releases that most projects work with. */
  settled?: string;
  /** Tools that it cannot work without. */
  needs?: string[];
  /** Bash that completes an install in `$prefix`. It may call `expose FILE...` to put programs on PATH. */
  finish?: string;
  /** For an installed one. */
  env?(prefix: string): Record<string, string>;
  /** For the host's own too. */
  always?: { env?: Record<string, string>; path?: string[] };
}

const conda = (name: string): Offer => ({ from: "conda-forge", name });
const npm = (name: string): Offer => ({ from: "npm", name });
const pypi = (name: string): Offer => ({ from: "PyPI", name });
const debian = (names: string): Offer => ({ from: "Debian", names: names.split(" ") });

/** Under `.cache`, which the install cache keeps. */
const GEMS = `${HOME_PATH}/.cache/gems`;

/** Conda's builds call the compilers that they were made with by name. */
const USE_SYSTEM_COMPILERS = `for program in cc c++ cpp gcc g++ ar as ld nm ranlib strip objcopy objdump gcc-ar gcc-nm gcc-ranlib; do
  for vendor in conda conda_cos6 conda_cos7; do
    printf '#!/bin/sh\\nexec %s "$@"\\n' $program | install -m 755 /dev/stdin "$prefix/exposed/$(uname -m)-$vendor-linux-gnu-$program"
  done
done`;

/** node-gyp would download the headers. npm warns of the older variable from 11.2 on, where it reads the newer. */
const FIND_HEADERS = `if [ -f "$node/include/node/node.h" ]; then
  keep npm_package_config_node_gyp_nodedir "$node"
  grep -qs npm_package_config_node_gyp "$node/lib/node_modules/npm/node_modules/node-gyp/lib/node-gyp.js" ||
    keep npm_config_nodedir "$node"
fi`;

/** These make their environments with the Python that runs them, so they are installed on the project's. */
const onPython = (name: string): Tool => ({ title: name, program: name, offers: [pypi(name)], needs: ["python"] });

/** Python's own linker is too old for the libraries of a current system. */
const USE_SYSTEM_LINKER = 'rm -f "$prefix/compiler_compat/ld"';

const tools: Record<string, Tool> = {
  node: {
    title: "Node",
    program: "node",
    offers: [conda("nodejs")],
    onHost: `node --version; node=$(dirname "$(dirname "$(node -p process.execPath)")"); ${FIND_HEADERS}`,
    settled: "22 || 24",
    finish: `node=$prefix; ${FIND_HEADERS}`,
  },
  python: {
    title: "Python",
    program: "python3",
    offers: [conda("python")],
    // pyenv would follow a repository's .python-version to one that it does not have. Its shim for pip fails after
    // an install, since it cannot write new shims, so the real programs go first.
    onHost: `python3 -c 'import ensurepip'; python3 --version
      if command -v pyenv >/dev/null; then
        keep PYENV_VERSION "$(pyenv version-name)"
        real=$(python3 -c 'import sys; print(sys.executable)')
        if [[ $real = "$(pyenv root)"/versions/* ]]; then keep PATH "$(dirname "$real")"; fi
      fi`,
    settled: "3.8 - 3.12",
    finish: `${USE_SYSTEM_LINKER}; "$prefix/bin/python" -m ensurepip --default-pip
      expose "$prefix"/bin/pip*; ${USE_SYSTEM_COMPILERS}`,
  },
  go: {
    title: "Go",
    program: "go",
    offers: [conda("go")],
    onHost: "go version",
    needs: ["cc"],
    finish: `expose "$prefix"/bin/go*; ${USE_SYSTEM_COMPILERS}`,
    env: (prefix) => ({ GOROOT: `${prefix}/go`, CGO_ENABLED: "1" }),
  },
  rust: {
    title: "Rust",
    program: "rustc",
    offers: [conda("rust")],
    // rustup would follow a repository's rust-toolchain.toml to a download.
    onHost: `rustc --version
      if command -v rustup >/dev/null; then keep RUSTUP_TOOLCHAIN "$(rustup show active-toolchain | awk 'NR == 1 { print $1 }')"; fi`,
    needs: ["cc"],
    // It links with the system's compiler, so conda's is dead weight.
    finish: 'rm -rf "$prefix"/{*-conda*-linux-gnu,lib/gcc,libexec/gcc,bin/*-conda*-linux-gnu-*}',
  },
  java: {
    title: "Java",
    program: "javac",
    offers: [conda("openjdk")],
    onHost: `"\${JAVA_HOME:+$JAVA_HOME/bin/}javac" -version 2>&1 | sed 's/ 1\\.8\\./ 8./'
      if [ -n "$JAVA_HOME" ]; then keep PATH "$JAVA_HOME/bin"; fi`,
    settled: "17 || 21",
    finish: `home=$prefix; if [ -d "$prefix/lib/jvm" ]; then home=$prefix/lib/jvm; fi; keep JAVA_HOME "$home"
      trusted=/etc/kody/ca/java.jks
      if [ -f $trusted ]; then find "$home" -path '*/security/cacerts' -exec ln -sf $trusted {} ';'; fi`,
  },
  ruby: {
    title: "Ruby",
    program: "ruby",
    offers: [conda("ruby")],
    onHost: "command -v bundle >/dev/null; ruby --version",
    settled: "3",
    needs: ["cc", "make"],
    // It expects gems in its own prefix: its gemrc sends them there, and their programs look for Ruby beside them.
    finish: `rm -f "$prefix/etc/gemrc"
      find "$prefix/lib/ruby" -name rbconfig.rb -exec sed -i '/"LIBRUBY_RELATIVE"/s/"yes"/"no"/' {} +
      ${USE_SYSTEM_COMPILERS}`,
    always: { env: { GEM_HOME: GEMS }, path: [`${GEMS}/bin`] },
  },
  php: {
    title: "PHP",
    program: "php",
    offers: [
      debian(
        "php-cli php-bcmath php-curl php-gd php-intl php-mbstring php-mysql php-pgsql php-sqlite3 php-xml php-zip",
      ),
      // Its older builds lack mbstring, without which PHPUnit does not start.
      { from: "conda-forge", name: "php", only: ">=8.2" },
    ],
    onHost: "php --version",
  },
  dotnet: {
    title: ".NET",
    program: "dotnet",
    offers: [conda("dotnet")],
    onHost: "dotnet --version",
    settled: "8",
    finish: `printf '#!/bin/sh\\nLD_LIBRARY_PATH=\${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}%s exec %s "$@"\\n' "$prefix/icu" "$prefix/lib/dotnet/dotnet" |
        install -m 755 /dev/stdin "$prefix/exposed/dotnet"
      mkdir "$prefix/icu"; for library in "$prefix"/lib/libicu*; do ln -s "$library" "$prefix/icu"; done`,
    env: (prefix) => ({ DOTNET_ROOT: `${prefix}/lib/dotnet`, DOTNET_LTTNG: "0" }),
    always: {
      env: { NUGET_PACKAGES: `${HOME_PATH}/.cache/nuget`, DOTNET_NOLOGO: "1", DOTNET_CLI_TELEMETRY_OPTOUT: "1" },
    },
  },
  cc: {
    title: "GCC",
    program: "c++",
    offers: [debian("g++ gcc libc6-dev"), conda("gxx")],
    finish: 'expose "$prefix"/bin/{cc,gcc,cpp,gcov,gcc-*}',
  },
  clang: {
    title: "Clang",
    program: "clang",
    offers: [debian("clang"), conda("clangxx")],
    finish: 'expose "$prefix"/bin/clang',
  },
  npm: { title: "npm", program: "npm", offers: [npm("npm")], needs: ["node"] },
  pnpm: { title: "pnpm", program: "pnpm", offers: [npm("pnpm")], settled: "<=10", needs: ["node"] },
  yarn: { title: "Yarn", program: "yarn", offers: [npm("@yarnpkg/cli-dist"), npm("yarn")], needs: ["node"] },
  bun: { title: "Bun", program: "bun", offers: [npm("bun")] },
  uv: { title: "uv", program: "uv", offers: [conda("uv"), pypi("uv")] },
  ...Object.fromEntries("poetry pdm hatch pipenv tox nox pre-commit".split(" ").map((name) => [name, onPython(name)])),
  // These two run on the project's Java, so the one that conda brings is dead weight.
  maven: {
    title: "Maven",
    program: "mvn",
    offers: [conda("maven")],
    settled: "3",
    needs: ["java"],
    finish: 'rm -rf "$prefix/lib/jvm"',
  },
  gradle: {
    title: "Gradle",
    program: "gradle",
    offers: [conda("gradle")],
    settled: "8",
    needs: ["java"],
    finish: 'rm -rf "$prefix/lib/jvm"',
  },
  composer: {
    title: "Composer",
    program: "composer",
    offers: [debian("composer")],
    needs: ["php"],
    // It must run on the project's PHP, whose version it checks.
    finish: `usr=\${isOverlaid:+/usr}; usr=\${usr:-$prefix/usr}
      printf '#!/bin/sh\\nexec php -d include_path=.:%s/share/php %s/bin/composer "$@"\\n' "$usr" "$usr" |
        install -m 755 /dev/stdin "$prefix/exposed/composer"`,
  },
  // Version 4 refuses every project that allows a version below 3.5.
  cmake: { title: "CMake", program: "cmake", offers: [conda("cmake")], settled: "3" },
  meson: { title: "Meson", program: "meson", offers: [conda("meson")], needs: ["ninja"] },
};

/** Bundler comes with Ruby, and switches by itself to the version that a lockfile names. */
export const COMES_WITH: Record<string, string> = { bundler: "ruby", pip: "python", cargo: "rust" };

/** One beside the project's own, which answers only to a name such as `python3.13`. */
const secondPython = (program: string): Tool => ({
  title: "Python",
  program,
  offers: [{ from: "conda-forge", name: "python", only: program.replace("python", "") }],
  onHost: '"$program" --version',
  finish: `${USE_SYSTEM_LINKER}; find "$prefix/exposed" -type l ! -name ${program} -delete
    ${USE_SYSTEM_COMPILERS}`,
});

/** Any other name is that of a conda-forge package and of its program, as with `just`, `make` or `deno`. */
export function toolNamed(name: string): Tool {
  if (/^python3\.\d+$/.test(name)) return secondPython(name);
  return (Object.hasOwn(tools, name) && tools[name]) || { title: name, program: name, offers: [conda(name)] };
}
