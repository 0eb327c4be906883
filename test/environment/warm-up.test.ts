import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { expect, onTestFinished, test } from "vitest";
import { commandLine } from "../../src/environment/script.ts";
import { CI, job, read } from "./read.ts";

const warmUpOf = async (files, options) => (await read(files, options)).warmUp.map(commandLine);

test.each([
  [
    "go test -v -race -coverprofile=c.out -covermode=atomic ./...",
    ["go test -exec true -race -covermode=atomic ./..."],
  ],
  ["CGO_ENABLED=0 go test -tags slow,db ./pkg", ["CGO_ENABLED=0 go test -exec true -tags slow,db ./..."]],
  ["gotestsum -- -race $(go list ./...)", ["go test -exec true -race ./..."]],
  ["go test ./...", []],
  ['LINT="example.com/lint@v1.2"\ngo run "$LINT" ./...', ["go run -exec true example.com/lint@v1.2"]],
  ["golangci-lint run --timeout 5m", ["golangci-lint run --timeout 5m"]],
  ["golangci-lint run --fix", []],
  ["cargo test --release -- --nocapture", ["cargo test --release --no-run"]],
  ["cargo test --doc", []],
  ["cargo build --manifest-path cli/Cargo.toml", []],
  ["cargo clippy --all-targets -- -D warnings", ["cargo clippy --all-targets -- -D warnings"]],
  ['cargo test --features "$FEATURES"', []],
  ["python -m tox -e py312", ["python -m tox -e py312 --notest --skip-pkg-install"]],
  ["tox -e py312 -- -x", []],
  ["npm test", []],
])("before `%s`, the warm-up is %j", async (command, warmUp) => {
  expect(await warmUpOf({ [CI]: job([{ name: "Test", run: command }]) })).toEqual(warmUp);
});

test("it knows the values of a gate's own variables", async () => {
  const step = { run: 'cargo test "$FEATURES"', env: { FEATURES: "--all-features" } };
  expect(await warmUpOf({ [CI]: job([step]) })).toEqual(['cargo test "--all-features" --no-run']);
});

test("it follows a Makefile, and keeps a gate's folder and variables", async () => {
  const step = { run: "make test", "working-directory": "api", env: { GOFLAGS: "-mod=mod" } };
  const { warmUp } = await read({ "api/Makefile": "test:\n\tgo test -race ./...\n", [CI]: job([step]) });
  expect(warmUp).toMatchObject([{ command: "go test -exec true -race ./...", dir: "api", env: step.env }]);
});

test("of many modules, all are fetched and the first three compiled", async () => {
  const files = Object.fromEntries(["", "a/", "b/", "c/"].map((dir) => [`${dir}go.mod`, "module m"]));
  const { installs, warmUp } = await read(files);
  expect([installs.at(-1), warmUp.map(({ dir }) => dir)]).toEqual(["cd c && go mod download", [undefined, "a", "b"]]);
});

test("of what Cargo made, only what it checks against the sources is kept", async () => {
  const cwd = await mkdtemp(join(tmpdir(), "kody-target-"));
  onTestFinished(() => rm(cwd, { recursive: true }));
  const [{ cleanUp }] = (await read({ "Cargo.toml": "" })).warmUp;
  const built =
    "mkdir -p target/release/{deps,examples}; touch target/CACHEDIR.TAG target/release/{old,deps/old-1,examples/a}";
  const script = `cargo() { echo "$PWD/Cargo.toml"; }; ${built}; ${cleanUp}; find target -type f | sort`;
  expect((await execa("bash", ["-c", script], { cwd, lines: true })).stdout).toEqual([
    "target/CACHEDIR.TAG",
    "target/release/deps/old-1",
  ]);
});

test("there is none beside secrets, or after the config's own install", async () => {
  const files = { [CI]: job(["cargo test --release"]) };
  expect(await warmUpOf(files, { hasSecrets: true })).toEqual([]);
  expect(await warmUpOf({ ...files, "kody.config.json": '{ "setup": "true" }' })).toEqual([]);
});
