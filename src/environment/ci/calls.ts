import type { GateKind } from "../types.ts";

/** What a call in a workflow's script is for. */
export type Purpose =
  /** It only prints, or reports to a service. */
  | { role: "noise" | "report" }
  /** It sets up the shell for the calls after it. */
  | { role: "state" }
  /** It changes what an install does not keep: a service, git's settings, or a copy of the sources. */
  | { role: "per-job" }
  | { role: "install" | "unknown" | GateKind }
  /** With `blocks`, what comes after it in the job probably cannot do without it. */
  | { role: "refused"; reason: string; blocks?: boolean };

const refuse = (reason: string, blocks = false): Purpose => ({ role: "refused", reason, blocks });
const words = (list: string) => `(?:${list.trim().split(/\s+/).join("|")})`;
/** Each pattern is matched at the start of a call, and must end at the end of a word. */
const starts = (...patterns: string[]) => new RegExp(`^(?:${patterns.join("|")})(?![\\w./-])`);

const cargoBuiltIns =
  "b build c check clippy doc fetch fmt generate-lockfile metadata package publish r run rustc rustdoc t test tree xtask";

const purposes: [RegExp, Purpose][] = [
  [starts(String.raw`test|\[|grep|xargs|(cargo|go) run|node -(e|p|pe)`), { role: "unknown" }],
  [starts(words("cd pushd popd export source \\. set unset shopt ulimit umask trap eval")), { role: "state" }],
  [
    starts(
      words("echo printf ls pwd cat env printenv which type uname whoami nproc df du free date tree tee true : lscpu"),
      words("head tail sleep id hostname locale lsb_release sort wc cut tr awk dirname basename uniq exit"),
      String.raw`\S+ (--?version|version|-V|-VV|--info)$`,
      "(node|npm|yarn|pnpm|ruby|php|rustc|mvn) -v[vV]?$|npm run$",
      String.raw`(uv )?pip (list|freeze|show|cache|debug)|go env(?! -w)|(npm|yarn|pnpm) (-\w+ )*(ls|list|cache|config (get|list))`,
      "pnpm store|uv (cache|tree)|poetry (show|env info)|composer (show|config cache)|cargo tree|git (log|status|show)",
      String.raw`pip install( -\S+)* pip( -\S+)*$`,
    ),
    { role: "noise" },
  ],
  [
    starts(
      words("codecov coveralls goveralls php-coveralls cc-test-reporter codeclimate-test-reporter sonar-scanner"),
      "coverage (xml|html|lcov|json|combine|report(?!.*fail-under))|(nyc|c8) report|go tool cover",
      String.raw`mvn .*(site|sonar:sonar|\w+-report:\S+|(jacoco|coveralls):report)(?<!(test|verify|install) .*)`,
      String.raw`bash <\(curl.*codecov.*|(npm|pnpm|yarn)( run)? \S*(codecov|coveralls|report)\S*`,
    ),
    { role: "report" },
  ],
  [
    starts(
      "(npm|pnpm|yarn|cargo|poetry|uv|hatch|flit|jsr|lerna|changeset|vsce) (run )?(publish|release|deploy)(?!.*dry-run)",
      String.raw`twine upload|gem push|git (push|commit)|dotnet nuget push|(mvn|gradle) .*\b(deploy|publish)|make (deploy|publish|release)`,
      words("semantic-release goreleaser pkg-pr-new vercel netlify wrangler firebase chromatic"),
    ),
    refuse("publishes or deploys"),
  ],
  [starts(words("gh aws az gcloud kubectl helm terraform ssh scp")), refuse("needs an account elsewhere")],
  [starts(words("docker docker-compose podman kind minikube cross")), refuse("needs Docker", true)],
  [
    starts(words("sudo su apk yum dnf pacman brew choco snap conda mamba micromamba nix nix-shell")),
    refuse("changes the system", true),
  ],
  [
    starts(
      String.raw`(curl|wget)(?=.* https?://(?!localhost|127\.0\.0\.1))`,
      String.raw`git clone|(ba)?sh <\((curl|wget).*`,
    ),
    refuse("downloads from outside the registries", true),
  ],
  [
    starts(String.raw`playwright(-core)? (install\S*|test)|cypress (run|install)|karma start`),
    refuse("needs a browser", true),
  ],
  [
    starts(
      "(npm|pnpm|yarn( npm)?|bun|cargo|composer|bundle|uv) (run )?audit",
      words("pip-audit safety govulncheck bundler?-audit snyk osv-scanner audit-ci"),
    ),
    refuse("asks an outside service about vulnerabilities"),
  ],
  [
    starts(
      "sphinx-build|mkdocs|(tox|nox) .*-[es] docs?|(make|just|(npm|pnpm|yarn)( run)?) (build[:-])?docs?(:build)?$",
    ),
    refuse("builds the documentation"),
  ],
  [starts("git (fetch|pull)|commitlint|towncrier check|changeset status"), refuse("needs the pull request's history")],
  [
    starts(
      String.raw`cargo bench|(npm|pnpm|yarn|make)( run)? (test:)?(bench\w*|perf|stryker)|stryker|mutmut`,
      String.raw`go test(?=.* -run[= ](\^\$|X+|x+|NONE|none)( |$)).* -bench[= ]\S+`,
    ),
    refuse("measures"),
  ],
  [
    starts(String.raw`cargo \+(?!stable)\S+|cargo .* (-Z ?\S+|--target[ =](?!x86_64-unknown-linux-gnu)\S+)`),
    refuse("needs another Rust toolchain or target"),
  ],
  [starts(`cargo (?!${words(`${cargoBuiltIns} clean update`)}( |$))[a-z][\\w-]*`), refuse("needs a Cargo plugin")],
  [
    starts(
      words("psql createdb createuser pg_isready mysql mysqladmin mariadb redis-cli valkey-cli mongo mongosh"),
      "git config",
      "(tox|nox) .*--(notest|install-only)",
    ),
    { role: "per-job" },
  ],
  [
    starts(
      String.raw`(npm|pnpm|bun) (-\S+ )*(ci|i|install|clean-install|add|rebuild|rm|uninstall)|yarn( install| add|( -\S+)*$)|deno (install|cache)`,
      String.raw`(uv )?pip (-\S+ )*(install|uninstall)|uv (sync|venv|tool install)|(poetry|pdm|pipenv|flit) (install|sync|config|env use|self add)`,
      String.raw`venv|virtualenv|ensurepip|setup\.py (develop|install)|hatch env create`,
      String.raw`go (mod download|get|install \S+@\S+)|cargo fetch|mvn .*dependency:(go-offline|resolve)|git submodule`,
      String.raw`bundler?( install| config|$)|gem install|composer (-\S+ )*(install|update|require|config)|dotnet (tool )?restore`,
      String.raw`(make|just|task|(npm|pnpm|yarn|composer) run) (deps|dependencies|bootstrap|setup|init|install[-_:]\S+|dev-install)`,
    ),
    { role: "install" },
  ],
  [
    starts(
      words("mkdir cp mv rm ln touch chmod sed tar unzip patch"),
      "(npm|yarn|pnpm) config|go env -w|cargo (clean|update|generate-lockfile)",
    ),
    { role: "prepare" },
  ],
];

/** Words that tell what a command, a script's name or a step's name checks. The first that fits decides. */
const kinds: [GateKind, RegExp][] = [
  [
    "typecheck",
    /\b(mypy|pyright|tsc(?! -b| --build|$)|tsd|vue-tsc|phpstan|psalm|static.analysis|type-?check(ing)?|typing|types?|ty check|go vet|cargo check)\b/,
  ],
  ["format", /\b(prettier|black|isort|(go|rust|ox)?fmt|gofumpt|dprint|spotless\w*|format(ting)?|php-cs-fixer)\b/],
  [
    "lint",
    /\b(\w*lint(ing|ers?)?|flake8|ruff|clippy|rubocop|staticcheck|pre-commit|prek|phpcs|biome|checkstyle|(py)?(code|doc)?style|xo|knip)\b/,
  ],
  [
    "test",
    /\b((py|unit|c|vi|doc|nose|gotest)?test(s|ing|sum)?|jest|mocha|ava|tap|rspec|phpunit|pest|specs?|cov(erage)?|tox|nox)\b/,
  ],
  ["build", /\b(build|compile|tsc|cmake|meson|ninja|configure|autoreconf|autogen|package|javac)\b/],
];

/** Build tools whose everyday goals run the tests, though they do not say so. */
const runsTests = starts(
  String.raw`mvn(?!.*(skipTests|test\.skip))(( -\S+)*$|.* (test|verify|install|package))`,
  String.raw`gradle(?!.*-x test).* (build|check)|make( -\S+)* (dist)?check|rake$|go test|cargo test|pytest`,
);

/** Programs that only start another one. */
const launcher =
  /^(?:(?:\S*\/)?python[\d.]* (?:-[A-Za-z] )*-[A-Za-z]?m|(?:npx|bunx|uvx|(?:uv|poetry|pdm|pipenv|pipx) run|(?:bundle|pnpm|npm|yarn) (?:exec|dlx)|time|xvfb-run|env(?= ))(?: (?:--(?:with|group|extra|python|from|package|only-group) \S+|-p (?:python)?3\S*|-\S*|\w+=\S*))*|(?:\S*\/)?python[\d.]*(?= setup\.py)) /;

/** A call as its program and arguments, without what launches it: `uv run python -m pytest` is `pytest`. */
export function plainCall(call: string[]): string {
  let text = call
    .join(" ")
    .slice(0, 1000)
    .replace(/^hatch run (\S+:)?(?=python|pip|pytest)/, "");
  while (launcher.test(text)) text = text.replace(launcher, "");
  return text
    .replace(/^\S*\/(?=(mvnw|gradlew|codecov)\b)|^\S*\.?bin\//, "")
    .replace(/^pip[\d.]+/, "pip")
    .replace(/^(mvn|gradle)w/, "$1");
}

export function kindOfText(text: string): GateKind | undefined {
  const plain = text.toLowerCase().replaceAll("_", " ");
  return kinds.find(([, pattern]) => pattern.test(plain))?.[0];
}

export function purposeOf(call: string[]): Purpose {
  if (call.length === 0) return { role: "state" };
  const text = plainCall(call);
  const known = purposes.find(([pattern]) => pattern.test(text))?.[1];
  if (known) return known;
  if (runsTests.test(text)) return { role: "test" };
  if (/^(mvn|gradle) .*(skipTests|test\.skip|-x test)|^cmake /.test(text)) return { role: "build" };
  // Later words are mostly paths and options, such as the `tests` in `black src tests`.
  const named = plainCall(call.filter((word) => !/\s/.test(word)))
    .split(" ")
    .filter((word) => !word.startsWith("-"));
  const head = (count: number) => kindOfText(named.slice(0, count).join(" "));
  const session = /^(?:tox|nox) (?:.* )?-[es] ?(?!py|3|ALL\b|\$)(\S+)/.exec(text)?.[1];
  if (session && !/py|django/.test(session.replace(/mypy|pyright|pylint/, "")))
    return { role: kindOfText(session) ?? "check" };
  const isRunner = /^(tox|nox|hatch|ruff)$/.test(named[0] ?? "");
  return { role: (isRunner ? head(4) : (head(1) ?? head(2) ?? head(3))) ?? "unknown" };
}

/** The tools that a program needs, with its language's toolchain first. */
const programs: [RegExp, ...string[]][] = [
  [/^(node|npm|npx|yarn|pnpm|corepack)$/, "node"],
  [/^bunx?$/, "node", "bun"],
  [/^deno$/, "deno"],
  [/^uvx?$/, "python", "uv"],
  [
    /^(python[\d.]*|pip[\d.]*|pipx|pytest|tox|nox|poetry|pdm|hatch|pipenv|mypy|ruff|flake8|black|coverage|pre-commit)$/,
    "python",
  ],
  [/^(go|gofmt)$/, "go"],
  [/^(cargo|rustc|rustfmt)$/, "rust"],
  [/^mvn$/, "java", "maven"],
  [/^gradle$/, "java", "gradle"],
  [/^(java|javac|mvnw|gradlew)$/, "java"],
  [/^(ruby|bundler?|gem|rake|rspec)$/, "ruby"],
  [/^(php|phpunit)$/, "php"],
  [/^composer$/, "php", "composer"],
  [/^dotnet$/, "dotnet"],
  [/^(cmake|ctest)$/, "cc", "cmake"],
  [/^meson$/, "cc", "meson", "ninja"],
  [/^(gcc|g\+\+|cc|configure)$/, "cc"],
];
const ownTools = /^(make|just|ninja|shellcheck|golangci-lint)$/;

export function toolsOf([program = ""]: string[]): string[] {
  const name = program.slice(program.lastIndexOf("/") + 1);
  const [, ...tools] = programs.find(([pattern]) => pattern.test(name)) ?? [];
  return ownTools.test(name) ? [name] : tools;
}
