import type { Files, Stack } from "./stack.ts";

// Each set-up also compiles, to fill the caches. That part may fail: the task could be to repair the build.

export function detectGo(files: Files): Stack | undefined {
  if (!files.has("go.mod")) return undefined;
  const download = files.has("vendor/modules.txt") ? "" : "go mod download && ";
  return {
    setup: `${download}{ go vet ./...; go test -exec true ./... || true; }`,
    typecheck: "go vet ./...",
    test: "go test ./...",
  };
}

export function detectCargo(files: Files): Stack | undefined {
  if (!files.has("Cargo.toml")) return undefined;
  return {
    setup: "cargo fetch && { cargo test --workspace --no-run || true; }",
    test: "cargo test --workspace",
    lint: ["clippy.toml", ".clippy.toml"].some(files.has) ? "cargo clippy --workspace" : undefined,
    format: ["rustfmt.toml", ".rustfmt.toml"].some(files.has) ? "cargo fmt --all --check" : undefined,
  };
}

/** With `-DskipTests`, Surefire would not fetch its provider for JUnit or TestNG, and every gate would have to. */
const RUN_NO_TEST = "'-Dtest=*Test*#noSuchMethod' -Dsurefire.failIfNoSpecifiedTests=false";

export function detectJava(files: Files): Stack | undefined {
  if (files.has("pom.xml")) {
    // The machine's own Maven, since the wrapper downloads one past any mirror that the operator set.
    return { setup: `mvn -B -ntp -q --fail-never ${RUN_NO_TEST} test`, test: "mvn -B -ntp test" };
  }
  if (!["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"].some(files.has)) return undefined;
  const gradle = `${files.has("gradlew") ? "bash gradlew" : "gradle"} --no-daemon --console=plain`;
  // Only the test task itself fetches what tests need at run time, such as JUnit's launcher.
  return {
    setup: `${gradle} help && { ${gradle} --continue test --tests NoSuchTest || true; }`,
    test: `${gradle} test`,
  };
}
