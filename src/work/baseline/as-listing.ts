import { scriptOf } from "../../environment/script.ts";
import type { Gate } from "../../environment/types.ts";
import { quote } from "../../shell.ts";
import { JUNIT_MARK } from "./reports/compiled.ts";
import { CLIPPY_MARK, UNCAPPED_MARK } from "./reports/findings.ts";

const FOLDER = "/tmp/kody-listing";

/** These runners take no options from a variable, and may lie deep in a package's scripts. */
const nodePreload = String.raw`
const [, runner] = /\/(jest|vitest|mocha)(\.m?js)?$/.exec(process.argv[1] || "") || [];
const options = { jest: ["--verbose", "--bail=0"], vitest: ["--reporter=verbose"], mocha: ["--no-bail"] }[runner];
if (options && !process.env.KODY_IS_LISTING && !process.argv.includes("--")) {
  process.env.KODY_IS_LISTING = "1";
  process.argv.push(...options);
}`;

const gradleInit = "allprojects { tasks.withType(Test).configureEach { ignoreFailures = true } }";

const before = `
mkdir -p ${FOLDER} ~/.gradle/init.d
echo ${quote(nodePreload)} >${FOLDER}/preload.cjs
echo ${quote(gradleInit)} >~/.gradle/init.d/kody-listing.gradle
cargo() {
  case \${1-} in
    test) command cargo test --no-fail-fast "\${@:2}" ;;
    clippy)
      command cargo "$@" && return
      printf '\\n%s\\n' ${quote(CLIPPY_MARK)}
      if [[ " $* " == *" -- "* ]]; then command cargo "$@" --cap-lints=warn; else command cargo "$@" -- --cap-lints=warn; fi
      return 101 ;;
    *) command cargo "$@" ;;
  esac
}
golangci-lint() {
  if [ "\${1-}" != run ]; then command golangci-lint "$@"; return; fi
  echo ${quote(UNCAPPED_MARK)}
  command golangci-lint "$@" --max-issues-per-linter=0 --max-same-issues=0
}
python() { if [ "\${1-} \${2-}" = "-m unittest" ]; then command python "$@" -v; else command python "$@"; fi; }
python3() { if [ "\${1-} \${2-}" = "-m unittest" ]; then command python3 "$@" -v; else command python3 "$@"; fi; }`;

/** After the gate's own variables, which they add to. */
const variables = `
export NODE_OPTIONS="\${NODE_OPTIONS-} --require ${FOLDER}/preload.cjs"
export PYTEST_ADDOPTS="\${PYTEST_ADDOPTS-} -rfEp"
export GOFLAGS="\${GOFLAGS-} -v"
export MAVEN_OPTS="\${MAVEN_OPTS-} -Dmaven.test.failure.ignore=true"`;

const after = `
status=$?
find . -name node_modules -prune -o -name 'TEST-*.xml' -newer ${FOLDER}/preload.cjs \\
  \\( -path '*/target/*-reports/*' -o -path '*/build/test-results/*' \\) \\
  -exec grep -Eoh '<testcase [^<]*|<(failure|error|skipped)\\b' {} + >${FOLDER}/junit 2>/dev/null
if [ -s ${FOLDER}/junit ]; then
  printf '\\n%s\\n' "${JUNIT_MARK} $status"
  cat ${FOLDER}/junit
  if grep -Eq '^<(failure|error)' ${FOLDER}/junit; then exit 1; fi
fi
exit $status`;

/**
 * The same gate, with its runners asked to name every test and to go on after a failure. It serves only to compare:
 * whether a change passes is decided by the plain command.
 */
export function asListing(gate: Gate): Gate {
  const script = scriptOf({ ...gate, command: `${variables}\n${gate.command}` });
  return { ...gate, dir: undefined, env: undefined, shell: undefined, command: `${before}\n(\n${script}\n)${after}` };
}
