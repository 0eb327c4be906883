import { parseRepoConfig } from "../../src/config/repo-config.ts";
import { describeOmission } from "../../src/environment/describe.ts";
import { projectOf } from "../../src/environment/detect.ts";
import { filesOf } from "../../src/environment/files.ts";
import { commandLine } from "../../src/environment/script.ts";

/** Reads a repository that is given as a map of paths to text. */
export async function read(texts, { hasSecrets = false, lastCommit = new Date() } = {}) {
  const files = filesOf(Object.keys(texts), async (path) => texts[path]);
  const project = await projectOf(
    files,
    { ...parseRepoConfig(texts["kody.config.json"]).config, hasSecrets },
    async () => lastCommit,
  );
  return {
    ...project,
    commands: Object.fromEntries(project.gates.map((gate) => [gate.name, commandLine(gate)])),
    installs: project.install.filter(({ origin }) => origin).map(commandLine),
    omissions: project.unchecked.map(describeOmission),
  };
}

export const CI = ".github/workflows/ci.yml";

/** A workflow of one job. Its first step is on line 6. */
export const job = (steps, rest = "") => `on: pull_request
jobs:
  test:
    runs-on: ubuntu-latest
    steps:
${steps.map((step) => `      - ${JSON.stringify(typeof step === "string" ? { run: step } : step)}`).join("\n")}
${rest}`;
