import { composeFiles, readCompose, serviceOf } from "../containers.ts";
import { type Files, joinPath } from "../files.ts";
import type { Findings } from "../findings.ts";
import type { Origin } from "../types.ts";
import { toRange } from "../versions.ts";

/** Calls that set a runner up, and what Kody has in their place. */

/** Ubuntu's packages that only serve apt or a runner's shell. */
const notNeeded =
  /^(sudo|apt-\S+|software-properties-common|ca-certificates|gnupg2?|lsb-release|git|curl|wget|tzdata)$/;
/** Ubuntu has these and Debian 12 has not. conda-forge has them as one. */
const valkey = /^valkey(-(server|tools))?$/;
const nothingToDo =
  /^(apt(-get)? (-\S+ )*(update|upgrade|clean|remove|purge|autoremove)|corepack |rustup (component|show|set|self|target)|(python3? -m )?pip3? install (-U |--upgrade )?pre-commit(==\S+)?$|nvm (alias|install --alias)|(source|\.) \S*(nvm\.sh|\.cargo\/env)|docker[ -]compose .*\b(down|logs|ps|pull|stop)\b|docker (ps|logs|pull|stop|rm)\b|gradle wrapper( -\S+( [\d.]+)?)*$|gem (update --system|install bundler))/;

/** Of one target. Each is a download, and one that names more is a matrix. */
const MAX_PYTHONS = 2;

const valuesOf = (words: string[], option: RegExp) =>
  words.flatMap((word, at) => (option.test(words[at - 1] ?? "") ? [word] : []));

/** Undefined for any other call. */
export async function provide(
  call: string[],
  { files, dir, origin }: { files: Files; dir: string; origin: Origin },
): Promise<Partial<Findings> | undefined> {
  const words = call[0] === "sudo" ? call.slice(call.findIndex((word, at) => at > 0 && !/^-|=/.test(word))) : call;
  const text = words.join(" ");
  if (nothingToDo.test(text)) return {};

  if (/^npm (i|install)(?=.* (-f?gf?|--global)( |$))( -\S+| (corepack|yarn|pnpm|npm)(@\S+)?)+$/.test(text)) {
    const range = toRange("pnpm", /\bpnpm@(\d\S*)/.exec(text)?.[1] ?? "none");
    return range ? { tools: [{ tool: "pnpm", range, origin }] } : {};
  }

  if (/^apt(-get)? (\S+ )*?install /.test(text)) {
    const names = words.slice(words.indexOf("install") + 1).map((word) => word.replace(/=.*/, ""));
    const packages = names.filter((name) => /^[a-z0-9][a-z0-9+.-]+$/.test(name) && !notNeeded.test(name));
    return {
      packages: packages.filter((name) => !valkey.test(name)).map((name) => ({ name, origin })),
      tools: packages.some((name) => valkey.test(name)) ? [{ tool: "valkey-server", range: "*", origin }] : [],
    };
  }

  const [, manager, version] =
    /^(nvm|rustup) (?:toolchain )?(?:install|use|default|update|override set)(?: -\S+)*(?: (\S+))?/.exec(text) ?? [];
  if (manager) {
    const tool = manager === "nvm" ? "node" : "rust";
    return version ? { tools: [{ tool, range: toRange(tool, version) ?? `!${version}`, origin }] } : {};
  }

  const python = /^uv python install\b/.test(text) && words.findLast((word) => /^(pypy|3\.)/.test(word));
  if (python) return { tools: [{ tool: "python", range: toRange("python", python) ?? `!${python}`, origin }] };
  if (/^uv python /.test(text)) return {};

  // A runner has these installed, with these passwords.
  const started = /^(?:systemctl (?:re)?start (\w+)|service (\w+) (?:re)?start|\/etc\/init\.d\/(\w+) start)/.exec(text);
  const preinstalled = started && serviceOf(started.slice(1).join(""), { env: { MYSQL_ROOT_PASSWORD: "root" } });
  if (preinstalled) return { services: [{ ...preinstalled, origin }] };

  if (/^docker run .*(-d|--detach)\b/.test(text)) {
    const env = Object.fromEntries(valuesOf(words, /^(-e|--env)$/).map((pair) => pair.split(/=(.*)/s, 2)));
    const image = words.findLast((word, at) => words[at - 1] !== "--name" && !word.includes("=") && serviceOf(word));
    const service = image && serviceOf(image, { ports: valuesOf(words, /^(-p|--publish)$/), env });
    return service ? { services: [{ ...service, origin }] } : undefined;
  }

  if (/^docker[ -]compose .*\bup\b.* (-d|--detach|--wait)\b/.test(text)) {
    const paths = [...valuesOf(words, /^(-f|--file)$/), ...composeFiles].map((name) => joinPath(dir, name));
    const file = paths.find(files.has);
    if (!file) return undefined;
    const named = words.slice(words.indexOf("up") + 1).filter((word) => /^[a-z]/i.test(word));
    const found = await readCompose(files, file, named);
    return found.services.length > 0 ? found : undefined;
  }
  return undefined;
}

const installers: [RegExp, string][] = [
  [/install\.python-poetry\.org|get-poetry\.py/, "pip install poetry"],
  [/astral\.sh\/uv\/|sh\.rustup\.rs|get\.pnpm\.io|bun\.sh\/install|nvm-sh\/nvm/, ":"],
];

/** What stands in for `curl … | sh`, where that installs a package manager. */
export function replaceInstaller(statement: string): string {
  if (/\bnvm which\b.*GITHUB_PATH/.test(statement)) return ":";
  if (!/^(curl|wget) /.test(statement)) return statement;
  return installers.find(([address]) => address.test(statement))?.[1] ?? statement;
}

/** After the first word that is no option or its value, the options are those of the program that uv runs. */
const pythonOfUv =
  /^(uv (?:run|sync|venv)(?: --(?:with|(?:only-|no-)?group|extra|package|project|directory|resolution) \S+| -\S+){0,10}?) (?:--python|-p)[ =]["']?((?:pypy)?3\.\d[\w.]*)["']?(?= |$)/;

/** The Python that a call of uv would download, which a sandbox must have instead. */
export function pythonAskedOfUv(call: string, env: Record<string, string>): string | undefined {
  const version = pythonOfUv.exec(call)?.[2] ?? (/^uvx? /.test(call) ? env.UV_PYTHON : undefined);
  return version && /^(pypy)?3\./.test(version) ? (toRange("python", version) ?? `!${version}`) : undefined;
}

/** The Pythons that a target of make or just is given, or asks uv for. Kody cannot take those options out of a recipe. */
export function pythonsOfTarget(call: string[], recipe: string[]): string[] {
  const given = call.map((word) => /^\w*python\w*=(?:python)?(3\.\d+)$/i.exec(word));
  const asked = recipe.map((line) => /^uvx? (?:\S+ ){0,10}?(?:--python|-p)[ =](?:python)?(3\.\d+)(?= |$)/.exec(line));
  return [...new Set([...given, ...asked].flatMap((match) => match?.[1] ?? []))].slice(0, MAX_PYTHONS);
}

/** A call as it works with no root, in a virtual environment, on sources that are about to change. */
export function adapt(written: string, { hasGradleWrapper }: { hasGradleWrapper: boolean }): string {
  const call = written.replace(/^sudo (-[EH] )*(?=(npm|pip3?|python3? -m pip|gem) i)/, "");
  if (/\bpip[\d.]* .*\binstall /.test(call)) {
    return call
      .replace(/ --(user|system|break-system-packages)\b/g, "")
      .replace(/(?<! (?:-e|--editable|-f|--find-links)) (?=["']?\.\/?(\[[^\]]*\])?["']?( |$))/, " -e ");
  }
  return call
    .replace(/(?<=^python[\d.]* )setup\.py install/, "setup.py develop")
    .replace(/^(python3? -m )?pipx (install|run) (?!--)/, "uv tool $2 ")
    .replace(/ (--python-preference[ =]\S+|--managed-python)(?= |$)/g, "")
    .replace(pythonOfUv, "$1")
    .replace(/^(uv tool install.*) (--python|-p)[ =]\S+/, "$1")
    .replace(/^cargo \+stable /, "cargo ")
    .replace(/^(\.\/)?mvnw /, "mvn ")
    .replace(/^\.\/gradlew /, hasGradleWrapper ? "bash gradlew " : "gradle ");
}
