import { expect, test } from "vitest";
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
  ["cargo clippy --all-targets -- -D warnings", ["cargo clippy --all-targets -- -D warnings"]],
  ['cargo test --features "$FEATURES"', []],
  ["python -m tox -e py312", [expect.stringMatching(/\npython -m tox -e py312 --skip-pkg-install --notest$/)]],
  ["tox -e py312 -- -x", []],
  ["npm test", []],
])("before `%s`, the warm-up is %j", async (command, warmUp) => {
  expect(await warmUpOf({ [CI]: job([{ name: "Test", run: command }]) })).toEqual(warmUp);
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

test("there is none beside secrets, or after the config's own install", async () => {
  const files = { [CI]: job(["cargo test --release"]) };
  expect(await warmUpOf(files, { hasSecrets: true })).toEqual([]);
  expect(await warmUpOf({ ...files, "kody.config.json": '{ "setup": "true" }' })).toEqual([]);
});
