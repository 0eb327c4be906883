import { findNodeAtLocation, parseTree } from "jsonc-parser";
import { type RepoConfig, repoConfigFile } from "../config/repo-config.ts";
import { kindOfText } from "./ci/calls.ts";
import { serviceOf } from "./containers.ts";
import { gateNames } from "./conventions/stack.ts";
import { type Files, joinPath } from "./files.ts";
import { type Findings, noFindings, usableVariables } from "./findings.ts";
import { type Origin, serviceKinds } from "./types.ts";
import { toolName, toRange } from "./versions.ts";

export type EnvironmentConfig = Pick<
  RepoConfig,
  "tools" | "packages" | "services" | "env" | "setup" | "build" | "gates" | "quality" | "sharedFrom"
> & {
  /** Whether the operator gives the install secrets. No step of a workflow may get one. */
  hasSecrets: boolean;
};

export function qualityCommands({ quality }: EnvironmentConfig) {
  return { ...quality, test: quality.testUnit };
}

/** What `kody.config.json` says. A service that it turns off has no version. */
export async function readConfig(config: EnvironmentConfig, files: Files): Promise<Findings> {
  const text = await files.read(repoConfigFile);
  const tree = parseTree(text, [], { allowTrailingComma: true });
  const at = (...path: (string | number)[]): Origin => {
    const shared = config.sharedFrom?.[path.join(".")] ?? config.sharedFrom?.[String(path[0])];
    if (shared) return { file: shared };
    const node = tree && findNodeAtLocation(tree, path);
    return { file: repoConfigFile, line: node && text.slice(0, node.offset).split("\n").length };
  };
  const found = noFindings();
  const omit = (section: string, key: string, reason: string) =>
    found.unchecked.push({ what: `\`${section}.${key}\``, reason, origin: at(section, key) });

  for (const [name, version] of Object.entries(config.tools)) {
    const tool = toolName(name);
    const range =
      tool === "rust" && /^(beta|nightly[\d-]*)$/.test(`${version}`) ? `${version}` : toRange(tool, `${version}`);
    if (!/^[a-z0-9][\w.+-]*$/.test(tool)) omit("tools", name, "is not the name of a tool");
    else if (range) found.tools.push({ tool, range, origin: at("tools", name) });
    else omit("tools", name, 'is not a version or a range, such as "22" or ">=3.10"');
  }
  for (const [name, written] of Object.entries(config.services)) {
    const [service, version] = [serviceOf(name), `${written}`.trim() && toRange(name, `${written}`)];
    if (!service) omit("services", name, `is none of ${serviceKinds.join(", ")}`);
    else if (version === undefined) omit("services", name, 'is not a version, such as "16"');
    else found.services.push({ ...service, version, origin: at("services", name) });
  }
  for (const [name, value] of Object.entries(config.env)) {
    const isUsable = name in usableVariables({ [name]: `${value}` }) || /COLOR/.test(name);
    if (isUsable) found.env.push({ name, value: `${value}`, origin: at("env", name) });
    else omit("env", name, "is set by the sandbox itself");
  }
  found.packages = (config.packages ?? []).map((name, index) => ({ name, origin: at("packages", index) }));
  if (config.setup) found.install.push({ command: config.setup, origin: at("setup") });

  for (const kind of gateNames) {
    const command = qualityCommands(config)[kind];
    const origin = at("quality", kind === "test" ? "testUnit" : kind);
    if (command) found.gates.push({ name: kind, kind, command, origin });
  }
  for (const [index, { run: command, dir, ...gate }] of (config.gates ?? []).entries()) {
    const kind = kindOfText(gate.name) ?? kindOfText(command.slice(0, 200)) ?? "check";
    found.gates.push({ ...gate, kind, command, dir: joinPath(dir ?? "") || undefined, origin: at("gates", index) });
  }
  return found;
}
