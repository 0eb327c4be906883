import { quote } from "../../shell.ts";
import type { Files } from "../files.ts";
import type { Stack } from "./stack.ts";

export function detectGo(files: Files): Stack | undefined {
  if (!files.has("go.mod")) return undefined;
  return {
    tools: ["go"],
    // With a vendor folder there is nothing to fetch, but for a newer Go that go.mod may ask for.
    setup: files.has("vendor/modules.txt") ? "go version" : "go mod download",
    warmUp: "go vet ./...; go test -exec true ./...",
    typecheck: "go vet ./...",
    test: "go test ./...",
  };
}

export function detectCargo(files: Files): Stack | undefined {
  if (!files.has("Cargo.toml")) return undefined;
  return {
    tools: ["rust"],
    setup: "cargo fetch",
    warmUp: "cargo test --workspace --no-run",
    test: "cargo test --workspace",
    lint: ["clippy.toml", ".clippy.toml"].some(files.has) ? "cargo clippy --workspace" : undefined,
    format: ["rustfmt.toml", ".rustfmt.toml"].some(files.has) ? "cargo fmt --all --check" : undefined,
  };
}

/**
 * Java's installs compile too, and may fail at that: the task could be to repair the build.
 * With `-DskipTests`, Surefire would not fetch its provider for JUnit or TestNG, and every gate would have to.
 */
const RUN_NO_TEST = "'-Dtest=*Test*#noSuchMethod' -Dsurefire.failIfNoSpecifiedTests=false";

export function detectJava(files: Files): Stack | undefined {
  if (files.has("pom.xml")) {
    // The machine's own Maven, since the wrapper downloads one past any mirror that the operator set.
    return {
      tools: ["java", "maven"],
      setup: `mvn -B -ntp -q --fail-never ${RUN_NO_TEST} test`,
      test: "mvn -B -ntp test",
    };
  }
  if (!["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"].some(files.has)) return undefined;
  const gradle = `${files.has("gradlew") ? "bash gradlew" : "gradle"} --no-daemon --console=plain`;
  // Only the test task itself fetches what tests need at run time, such as JUnit's launcher.
  return {
    tools: files.has("gradlew") ? ["java"] : ["java", "gradle"],
    setup: `${gradle} help && { ${gradle} --continue test --tests NoSuchTest || true; }`,
    test: `${gradle} test`,
  };
}

export function detectDotnet(files: Files): Stack | undefined {
  const here = files.paths.filter((path) => !path.includes("/"));
  const target = here.find((path) => /\.slnx?$/.test(path)) ?? here.find((path) => /\.[cf]sproj$/.test(path));
  if (!target) return undefined;
  const hasTests = files.paths.some((path) => /(test|spec)[^/]*\.[cf]sproj$/i.test(path));
  return {
    tools: ["dotnet"],
    setup: `dotnet restore ${quote(target)}`,
    [hasTests ? "test" : "typecheck"]: `dotnet ${hasTests ? "test" : "build"} ${quote(target)}`,
  };
}

/** Built outside the tree, so that nothing of it can be committed. */
export async function detectNative(files: Files): Promise<Stack | undefined> {
  const out = '"$(mktemp -d)"';
  if (files.has("CMakeLists.txt")) {
    const text = await files.read("CMakeLists.txt");
    const switches = [
      ...text.matchAll(/^[ \t]*option\s*\(\s*(\w*(?:BUILD|ENABLE|WITH)_(?:UNIT_?)?TEST(?:S|ING)?)\s/gim),
    ];
    const flags = switches.map(([, name]) => ` -D${name}=ON`).join("");
    const build = `out=${out} && cmake -S . -B "$out"${flags} && cmake --build "$out" -j "$(nproc)"`;
    const hasTests = /enable_testing|include\s*\(\s*CTest|add_subdirectory\s*\(\s*"?tests?\b/i.test(text);
    const test = `${build} && ctest --test-dir "$out" --output-on-failure`;
    return { tools: ["cc", "cmake", "make"], ...(hasTests ? { test } : { typecheck: build }) };
  }
  if (!files.has("meson.build")) return undefined;
  return { tools: ["cc", "meson"], test: `out=${out} && meson setup "$out" && meson test -C "$out" --print-errorlogs` };
}
