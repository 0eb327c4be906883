import { commandLine } from "./script.ts";
import type { Omission, Origin, Project } from "./types.ts";

/** One part of an environment, as `kody check` and a run's page show it. */
export interface Row {
  section: "Tools" | "Packages" | "Services" | "Variables" | "Install" | "Warm-up" | "Gates" | "Not checked";
  name: string;
  value: string;
  /** The file and line that it was read from. */
  source: string;
}

export function describeOrigin(origin: Origin | undefined): string {
  return origin ? [origin.file, origin.line].filter(Boolean).join(":") : "";
}

export function describeOmission({ what, reason, origin }: Omission): string {
  return `${what} ${reason}${origin ? ` (${describeOrigin(origin)})` : ""}`;
}

export function describeEnvironment(environment: Project): Row[] {
  const { tools, packages, services, env, install, warmUp, build, gates, unchecked, origins } = environment;
  const row = (section: Row["section"], name: string, value: string, origin: Origin | undefined) => ({
    section,
    name,
    value,
    source: describeOrigin(origin),
  });
  const version = (range: string) => (range === "*" ? "any version" : range);
  return [
    ...Object.entries(tools).map(([name, range]) => row("Tools", name, version(range), origins[`tools.${name}`])),
    ...packages.map((name) => row("Packages", name, "", origins[`packages.${name}`])),
    ...services.map(({ kind, version: range, ports }) =>
      row("Services", kind, `${version(range)}, on port ${ports.join(" and ")}`, origins[`services.${kind}`]),
    ),
    // Those with no origin are Kody's own plumbing.
    ...Object.entries(env).flatMap(([name, value]) =>
      origins[`env.${name}`] ? [row("Variables", name, value, origins[`env.${name}`])] : [],
    ),
    ...install.flatMap((step) => (step.origin ? [row("Install", "", commandLine(step), step.origin)] : [])),
    ...(build ? [row("Install", "", build, undefined)] : []),
    ...warmUp.map((step) => row("Warm-up", "", commandLine(step), step.origin)),
    ...gates.map((gate) => {
      const limit = gate.paths ? `\n# for changes to ${gate.paths.join(" ")}` : "";
      return row("Gates", gate.name, commandLine(gate) + limit, gate.origin);
    }),
    ...unchecked.map(({ what, reason, origin }) => row("Not checked", "", `${what} ${reason}`, origin)),
  ];
}

/** For a terminal. */
export function formatRows(rows: Record<keyof Row, string>[]): string {
  const lines = rows.flatMap(({ section, name, value, source }, index) => {
    const label = name && value ? `${name}: ` : name;
    const [first, ...rest] = value.split("\n");
    return [
      ...(rows[index - 1]?.section === section ? [] : [section]),
      `  ${label}${first}${source && `  (${source})`}`,
      ...rest.map((line) => `  ${" ".repeat(label.length)}${line}`),
    ];
  });
  return lines.join("\n").replace(/[^\P{Cc}\n\t]/gu, "");
}
