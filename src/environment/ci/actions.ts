import { quote } from "../../shell.ts";

type Inputs = Record<string, string | undefined>;

/** What Kody does in place of an action. */
export interface StandIn {
  /** A version as written, or the file that holds it. */
  tools?: { tool: string; version?: string | undefined; file?: string | undefined }[];
  packages?: string[];
  service?: { image: string; port?: string | undefined; env?: Record<string, string> };
  run?: string | undefined;
  dir?: string | undefined;
}

const setUp = (tool: string, inputs: Inputs, key = `${tool}-version`) => ({
  tool,
  // Of several, the last is the default.
  version: inputs[key]?.trim().split("\n").at(-1),
  file: inputs[`${key}-file`] ?? inputs["global-json-file"],
});
const toolchain = (tool: string) => (inputs: Inputs) => ({ tools: [setUp(tool, inputs)] });
const program = (tool: string) => () => ({ tools: [{ tool }] });
const pip = (name: string, version = "") =>
  `pip install ${quote(/^v?\d/.test(version) ? `${name}==${version}` : name)}`;
const list = (text = "") => text.split(/[\s,]+/).filter(Boolean);
const defined = (env: Inputs) =>
  Object.fromEntries(Object.entries(env).filter(([, value]) => value)) as Record<string, string>;

/** Programs that an installer of many may be asked for, and that Kody has. */
const installable = /^(just|shellcheck|cmake|ninja|uv)$/;

/** By a pattern for `owner/name`. `ref` is what follows the `@`. */
const standIns: [RegExp, (inputs: Inputs, ref: string) => StandIn][] = [
  [/\/setup-node$/, toolchain("node")],
  [/\/setup-python$|^deadsnakes\/action$/, toolchain("python")],
  [/\/setup-go(-faster)?$/, toolchain("go")],
  [/\/setup-java$/, toolchain("java")],
  [/\/setup-dotnet$/, toolchain("dotnet")],
  [/\/setup-deno$/, toolchain("deno")],
  [/\/setup-bun$/, toolchain("bun")],
  [/\/setup-php$/, (inputs) => ({ tools: [setUp("php", inputs), { tool: "composer" }] })],
  [
    /\/setup-ruby(-pkgs)?$/,
    (inputs) => ({
      tools: [inputs["ruby-version"]?.startsWith(".") ? { tool: "ruby" } : setUp("ruby", inputs)],
      run: inputs["bundler-cache"] === "true" ? "bundle install" : undefined,
    }),
  ],
  [
    /\/setup-uv$/,
    (inputs) => ({
      tools: [setUp("python", inputs), { tool: "uv" }],
      run:
        inputs["activate-environment"] === "true"
          ? 'uv venv --allow-existing && echo "$PWD/.venv/bin" >>"$GITHUB_PATH"'
          : undefined,
    }),
  ],
  [
    /^pnpm\/(action-setup|setup)$/,
    ({ version, runtime, run_install }) => ({
      tools: [
        { tool: "node", version: /^node@(.+)/.exec(runtime ?? "")?.[1] },
        ...(version ? [{ tool: "pnpm", version }] : []),
      ],
      run: run_install && !/^(false|null)$/.test(run_install) ? "pnpm install" : undefined,
    }),
  ],
  [
    /^dtolnay\/rust-toolchain$/,
    ({ toolchain }, ref) => ({
      tools: [{ tool: "rust", version: toolchain ?? (/^(master|v1|[\da-f]{40})$/.test(ref) ? "stable" : ref) }],
    }),
  ],
  [
    /^actions-rs\/toolchain$|\/(setup-rust(-toolchain|-action)?|rust-toolchain)$/,
    (inputs) => ({ tools: [{ tool: "rust", version: inputs.toolchain ?? inputs["rust-version"] ?? inputs.channel }] }),
  ],
  [
    /^snok\/install-poetry$/,
    (inputs) => ({
      run: [
        pip("poetry", inputs.version),
        ...["create", "in-project"].flatMap((setting) => {
          const value = /^(true|false)$/.exec(inputs[`virtualenvs-${setting}`] ?? "")?.[0];
          return value ? `poetry config virtualenvs.${setting} ${value}` : [];
        }),
        'echo "VENV=.venv/bin/activate" >>"$GITHUB_ENV"',
      ].join("\n"),
    }),
  ],
  [
    /\/(install-poetry|actions-poetry|setup-poetry)$/,
    (i) => ({ run: pip("poetry", i.version ?? i["poetry-version"]) }),
  ],
  [/\/setup-pdm$/, (inputs) => ({ tools: [setUp("python", inputs)], run: pip("pdm", inputs.version) })],
  [/^pypa\/hatch$/, () => ({ run: pip("hatch") })],
  [/^wntrblm\/nox$/, () => ({ run: pip("nox") })],
  [/\/setup-just$/, program("just")],
  [/\/(get-cmake|actions-setup-cmake)$/, program("cmake")],
  [/\/(gha-)?setup-ninja$/, program("ninja")],
  [/\/setup-maven$/, program("maven")],
  [/\/setup-protoc$/, () => ({ packages: ["protobuf-compiler"] })],
  [/\/cache-apt-pkgs-action$/, ({ packages }) => ({ run: `apt-get install ${list(packages).join(" ")}` })],
  [
    /^taiki-e\/install-action$/,
    ({ tool }, ref) => ({
      tools: list(tool ?? ref).flatMap((name) => (installable.test(name) ? [{ tool: name }] : [])),
    }),
  ],
  // They install what the version files name, which Kody reads anyway.
  [/^(jdx\/mise-action|asdf-vm\/actions\/\w+|volta-cli\/action)$/, () => ({})],
  [/^ramsey\/composer-install$|^php-actions\/composer$/, (i) => ({ run: "composer install", dir: i.working_dir })],
  // With no install of its own, a job gets the usual one for its lockfile.
  [/^bahmutov\/npm-install$/, program("node")],
  [
    /^actions-rs\/(cargo|clippy-check)$/,
    ({ command = "clippy", args = "", toolchain }) => ({
      run: `cargo ${toolchain ? `+${toolchain} ` : ""}${command} ${args}`,
    }),
  ],
  [/^actions-rust-lang\/rustfmt$/, () => ({ run: "cargo fmt --all --check" })],
  [
    /^gradle\/(gradle-build-action|actions\/setup-gradle)$/,
    (inputs) => ({ run: inputs.arguments && `./gradlew ${list(inputs.arguments).join(" ")}` }),
  ],
  [
    /^pre-commit\/action$|^j178\/prek-action$/,
    ({ extra_args = "--all-files" }) => ({ run: `pre-commit run ${extra_args}` }),
  ],
  [
    /\/ruff-action$/,
    ({ version, args = "check", src = "." }) => ({ run: `${pip("ruff", version)}\nruff ${args} ${src}` }),
  ],
  [
    /^psf\/black$/,
    ({ version, options = "--check --diff", src = "." }) => ({
      run: `${pip("black", version)}\nblack ${options} ${src}`,
    }),
  ],
  [
    /^golangci\/golangci-lint-action$/,
    ({ version = "", args = "", ...inputs }, ref) => ({
      // Its two major versions refuse each other's config, and the action's own version says which it runs.
      tools: [
        {
          tool: "golangci-lint",
          version: /^v?(\d+(\.\d+)?)/.exec(version)?.[1] ?? (/^v[1-6]\b/.test(ref) ? "1" : "2"),
        },
      ],
      run: inputs["install-only"] === "true" ? undefined : `golangci-lint run ${args}`.trim(),
    }),
  ],
  [/^nick-(fields|invision)\/retry$/, ({ command }) => ({ run: command })],
  [
    /\/redis-github-action$|\/actions-setup-redis$/,
    (inputs) => ({ service: { image: `redis:${inputs["redis-version"] ?? ""}`, port: inputs["redis-port"] } }),
  ],
  [
    /\/mongodb-github-action$/,
    (inputs) => ({ service: { image: `mongo:${inputs["mongodb-version"] ?? ""}`, port: inputs["mongodb-port"] } }),
  ],
  [
    /^ikalnytskyi\/action-setup-postgres$/,
    ({ username = "postgres", password = "postgres", database = "postgres", port, ...inputs }) => ({
      service: {
        image: `postgres:${inputs["postgres-version"] ?? ""}`,
        port,
        env: { POSTGRES_USER: username, POSTGRES_PASSWORD: password, POSTGRES_DB: database },
      },
    }),
  ],
  [
    /^harmon758\/postgresql-action$/,
    (inputs) => ({
      service: {
        image: `postgres:${inputs["postgresql version"] ?? ""}`,
        env: defined({
          POSTGRES_USER: inputs["postgresql user"],
          POSTGRES_PASSWORD: inputs["postgresql password"],
          POSTGRES_DB: inputs["postgresql db"],
        }),
      },
    }),
  ],
];

/** Actions that cache, upload, report or keep house. Leaving one out leaves nothing unchecked. */
const checksNothing =
  /cache|upload|codecov|coveralls|coverage|harden-runner|report|comment|label|annotat|summary|test-results|problem-matcher|paths-filter|changed-files|skip-duplicate|cancel-|alls-green|auto-?merge|auto-assign|fetch-metadata|github-script|wrapper-validation|free-disk|tmate|slack|lite-action|autofix|setup-(qemu|buildx)|release-drafter|welcome|first-interaction|^dtolnay\/install$/;

export function standInFor(uses: string, inputs: Inputs): StandIn | undefined {
  const [name = "", ref = ""] = uses.trim().toLowerCase().split("@");
  const standIn = standIns.find(([pattern]) => pattern.test(name))?.[1](inputs, ref);
  return standIn ?? (checksNothing.test(name) ? {} : undefined);
}

/** Whether the steps after an unknown action probably need what it does. */
export function setsUp(uses: string): boolean {
  return /\/.*(setup|set-up|install|toolchain|bootstrap)/i.test(uses);
}
