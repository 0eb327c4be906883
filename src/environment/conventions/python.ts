import { posix } from "node:path";
import { parse as parseToml } from "smol-toml";
import { z } from "zod";
import { quote } from "../../shell.ts";
import { type Files, parseOrNothing } from "../files.ts";
import type { Stack } from "./stack.ts";

const requirements = z
  .array(z.unknown())
  .catch([])
  .transform((items) => items.filter((item) => typeof item === "string"));
const groups = z.record(z.string(), requirements).catch({});
const pyprojectSchema = z.object({
  project: z.object({ "optional-dependencies": groups }).optional().catch(undefined),
  "dependency-groups": groups,
  "build-system": z.unknown().optional(),
  tool: z.record(z.string(), z.unknown()).catch({}),
});

const forDevelopment = /^(dev|develop|development|test|tests|testing)$/;
export const requirementsFile =
  /^(requirements([-_.](dev|tests?|testing))?|(dev|tests?)[-_]requirements|requirements\/(base|dev|tests?|testing)|tests?\/requirements)\.txt$/;
const testFile = /(^|\/)(test_[^/]*|[^/]*_test|tests?)\.py$/;

/** `hasOtherStack` keeps a stray script's tests from becoming the gate of a project in another language. */
export async function detectPython(files: Files, hasOtherStack: boolean): Promise<Stack | undefined> {
  const lists = files.paths.filter((path) => requirementsFile.test(path));
  const tests = files.paths.filter((path) => testFile.test(path));
  const hasManifest = lists.length > 0 || ["pyproject.toml", "setup.py"].some(files.has);
  if (!hasManifest && (hasOtherStack || tests.length === 0)) return undefined;

  const [toml = "", setupPy = "", setupCfg = "", ...listed] = await Promise.all(
    ["pyproject.toml", "setup.py", "setup.cfg", ...lists].map(files.read),
  );
  const pyproject = pyprojectSchema.safeParse(parseOrNothing(parseToml, toml)).data ?? pyprojectSchema.parse({});
  const extras = pyproject.project?.["optional-dependencies"] ?? {};
  const olderExtras = [...`${setupPy}\n${setupCfg}`.matchAll(/\b(\w+)["']?\s*[:=]\s*[[\n]/g)].map(
    ([, name = ""]) => name,
  );
  const extraNames = [...new Set([...Object.keys(extras), ...olderExtras])].filter((name) => forDevelopment.test(name));
  const groupEntries = Object.entries(pyproject["dependency-groups"]).filter(([name]) => forDevelopment.test(name));
  const grouped = groupEntries.flatMap(([, items]) => items);
  const isPackage = files.has("setup.py") || pyproject.project !== undefined || pyproject["build-system"] !== undefined;

  if (!isPackage && lists.length === 0 && !pyproject.tool.poetry) {
    const command = await unittestCommand(files, tests);
    if (command || tests.length === 0) return { tools: ["python"], test: command };
  }

  let setup: string;
  let declared = [...grouped, ...extraNames.flatMap((name) => extras[name] ?? [])].join("\n");
  const isDeclared = (tool: string) => new RegExp(`^${tool}(?![\\w.-])`, "im").test(declared);
  const hasTests = tests.length > 0 && !(files.has("manage.py") && !/pytest/.test([toml, ...listed].join()));
  const runner = hasTests ? ["pytest"] : [];
  if (files.has("uv.lock")) {
    const flags = [...extraNames.map((name) => `--extra ${name}`), ...groupEntries.map(([name]) => `--group ${name}`)];
    setup = ["uv sync --frozen", ...flags].join(" ");
    if (hasTests && !isDeclared("pytest")) setup += " && uv pip install pytest";
  } else if (files.has("poetry.lock") || pyproject.tool.poetry) {
    const flags = extraNames.map((name) => `--extras ${name}`);
    setup = ["POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --no-interaction", ...flags].join(" ");
    declared += `\n${toml}`;
    if (hasTests && !isDeclared("pytest")) setup += " && .venv/bin/python -m pip install pytest";
  } else {
    const project = isPackage ? ["-e", extraNames.length > 0 ? `.[${extraNames.join(",")}]` : "."] : [];
    const wanted = [...lists.flatMap((path) => ["-r", path]), ...project, ...grouped, ...runner];
    setup = `python3 -m venv .venv && .venv/bin/pip install --disable-pip-version-check ${wanted.map(quote).join(" ")}`;
    declared += `\n${listed.join("\n")}`;
  }

  // A tool is a gate only if the project both installs and configures it.
  const uses = (tool: string, ...configs: string[]) =>
    isDeclared(tool) && (tool in pyproject.tool || setupCfg.includes(`[${tool}]`) || configs.some(files.has));
  const [toxIni = "", ...mypyInis] = await Promise.all(["tox.ini", "mypy.ini", ".mypy.ini"].map(files.read));
  const namesMypyTarget = /^\[(tool\.)?mypy\][^[]*^(files|packages|modules)\s*=/m.test(
    [toml, setupCfg, ...mypyInis].join("\n"),
  );
  const toxTyping = /^\[(?:testenv:|tool\.tox\.env\.)(typing|mypy|types?|typecheck)\]/m.exec(`${toxIni}\n${toml}`)?.[1];
  const commands = (...options: [boolean, string][]) => options.find(([fits]) => fits)?.[1];
  return {
    tools: files.has("uv.lock") || toxTyping ? ["python", "uv"] : ["python"],
    setup,
    // With no word on what to check, `mypy .` would also take in scripts and tests that were never meant to pass.
    typecheck: commands(
      [uses("mypy", "mypy.ini", ".mypy.ini") && namesMypyTarget, ".venv/bin/mypy"],
      [toxTyping !== undefined, `uvx tox -e ${toxTyping}`],
    ),
    test: commands(
      [hasTests, [".venv/bin/python -m pytest", ...unusualTests(tests)].join(" ")],
      [files.has("manage.py"), ".venv/bin/python manage.py test"],
    ),
    lint: commands(
      [uses("ruff", "ruff.toml", ".ruff.toml"), ".venv/bin/ruff check --no-fix ."],
      [uses("flake8", ".flake8"), ".venv/bin/flake8 --extend-exclude .venv"],
    ),
    format: commands(
      [uses("ruff") && toml.includes("[tool.ruff.format]"), ".venv/bin/ruff format --check ."],
      [uses("black"), ".venv/bin/black --check ."],
    ),
  };
}

/** pytest does not look for a `tests.py` by itself. */
function unusualTests(tests: string[]): string[] {
  return tests.every((path) => /(^|\/)tests?\.py$/.test(path)) ? tests.slice(0, 20).map(quote) : [];
}

/** Tests in one folder that need only the standard library need no install. */
async function unittestCommand(files: Files, tests: string[]): Promise<string | undefined> {
  const [folder, ...others] = new Set(tests.map((path) => posix.dirname(path)));
  if (folder === undefined || others.length > 0 || tests.length > 20) return undefined;
  if (tests.some((path) => !posix.basename(path).startsWith("test"))) return undefined;
  const texts = await Promise.all(tests.map(files.read));
  if (texts.some((text) => !text.includes("unittest") || /pytest|^def test/m.test(text))) return undefined;
  return `python3 -m unittest discover -s ${quote(folder)}${files.has(`${folder}/__init__.py`) ? " -t ." : ""}`;
}
