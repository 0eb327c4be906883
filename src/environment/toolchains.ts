import type { Provision } from "./provision/types.ts";
import type { Needs, Project } from "./types.ts";

/** The tool that brings each program. Any other program may be one that set-up installs. */
const toolOf = new Map([
  ..."node pnpm yarn bun deno uv poetry go java gradle make cmake meson just ruby php composer dotnet"
    .split(" ")
    .map((name) => [name, name] as const),
  ...Object.entries({ npm: "node", npx: "node", python3: "python", cargo: "rust", mvn: "maven", bundle: "ruby" }),
]);

/** What the project asks for, and any version of the tools that its commands call without asking. */
export function needsOf(project: Project): Needs {
  const called = [...toolsCalled(project, project.gates), ...(choosesClang(project) ? ["clang"] : [])];
  return { ...project, tools: { ...Object.fromEntries(called.map((name) => [name, "*"])), ...project.tools } };
}

/** CI's machines have Clang unasked, so a workflow only names it as the compiler. */
function choosesClang({ env, install, gates }: Project): boolean {
  const settings = [{ command: "", env }, ...install, ...gates].flatMap((step) => [
    step.command,
    ...Object.entries(step.env ?? {}).map((pair) => pair.join("=")),
  ]);
  return settings.some((text) => /(\bCC|\bCXX|_COMPILER)=["']?clang(\+\+)?(?![\w+-])/.test(text));
}

/** The project with the versions that its sandboxes really have, and with what they lack as not checked. */
export function asProvided(project: Project, provision: Provision): Project {
  const tools = provision.tools.filter(({ name }) => Object.hasOwn(project.tools, name));
  const lacks = provision.missing.map(({ part, what, reason }) => ({ what, reason, origin: project.origins[part] }));
  return {
    ...project,
    tools: Object.fromEntries(tools.map(({ name, version = "*" }) => [name, version])),
    services: provision.services,
    unchecked: [...lacks, ...project.unchecked],
  };
}

/** The tools that could not be had in any version, and without which the project cannot be installed or tested. */
export function missingToolchains(project: Project, { tools, missing }: Provision): Provision["missing"] {
  const tests = project.gates.filter(({ kind }) => kind === "test");
  const absent = toolsCalled(project, tests).filter((name) => !tools.some((tool) => tool.name === name));
  return missing.filter(({ part }) => absent.some((name) => part === `tools.${name}`));
}

function toolsCalled({ install, build }: Project, gates: Project["gates"]): string[] {
  const installing = install.flatMap(({ command }) => simpleCommands(command));
  const installed = new Set(
    installing.flatMap(([program, ...words]) => {
      if (program === "corepack") return ["pnpm", "yarn"];
      return words.some((word) => /^(i|install|add)$/.test(word)) ? words.map((word) => word.split(/[@=]/)[0]) : [];
    }),
  );
  const commands = [...installing, ...[build, ...gates.map(({ command }) => command)].flatMap(simpleCommands)];
  const programs = commands.map(([program = "", first = ""]) =>
    /\b(gradlew|mvnw)\b/.test(`${program} ${first}`) ? "java" : program,
  );
  return [...new Set(programs.filter((name) => !installed.has(name)).flatMap((name) => toolOf.get(name) ?? []))];
}

/** The words of each command in a line of shell, without quoted text and leading variables. */
function simpleCommands(line = ""): string[][] {
  return line
    .replace(/"[^"]*"|'[^']*'/g, "_")
    .split(/[;&|(){}\n]/)
    .map((command) => command.replace(/^\s*(\w+=\S*\s+)*/, "").split(/\s+/));
}
