import type { SandboxHost } from "../sandbox/types.ts";
import type { Project } from "./types.ts";

/** Programs that come with the machine. Any other may be one that set-up installs. */
const toolchains = new Set(
  "node npm npx pnpm yarn bun deno python3 uv poetry go cargo java mvn gradle make cmake ruby bundle php composer dotnet".split(
    " ",
  ),
);

/** The toolchains that the project's commands call and that no sandbox would find. */
export async function missingToolchains(project: Project, host: Pick<SandboxHost, "toolchains">): Promise<string[]> {
  const commands = [project.setup, project.build, ...project.gates.map(({ command }) => command)].flatMap(
    simpleCommands,
  );
  const installed = new Set(
    simpleCommands(project.setup).flatMap(([program, ...words]) => {
      if (program === "corepack") return ["pnpm", "yarn"];
      return words.some((word) => /^(i|install|add)$/.test(word)) ? words.map((word) => word.split(/[@=]/)[0]) : [];
    }),
  );
  const needed = new Set(
    commands.map(([program = "", first = ""]) => (/\b(gradlew|mvnw)\b/.test(`${program} ${first}`) ? "java" : program)),
  );
  const names = [...needed].filter((name) => toolchains.has(name) && !installed.has(name));
  const found = await Promise.all(names.map((name) => host.toolchains.has(name)));
  return names.filter((_, index) => !found[index]);
}

/** The words of each command in a line of shell, without quoted text and leading variables. */
function simpleCommands(line = ""): string[][] {
  return line
    .replace(/"[^"]*"|'[^']*'/g, "_")
    .split(/[;&|(){}\n]/)
    .map((command) => command.replace(/^\s*(\w+=\S*\s+)*/, "").split(/\s+/));
}
