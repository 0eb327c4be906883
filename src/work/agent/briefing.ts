import { commandLine } from "../../environment/script.ts";
import { WORKSPACE_PATH } from "../../sandbox/types.ts";
import { knownBaseline } from "../baseline/overview.ts";
import type { Work } from "../work.ts";

/** What the agent would otherwise spend its first turns finding out. Every part is cut, since each turn pays for it. */
export async function briefing(work: Work): Promise<string> {
  const { project, provision } = await work.provided();
  const { tools, env, origins, setup, gates, unchecked } = project;
  const baseline = await knownBaseline(work);
  const paths = [...(await work.mirror.entries(work.attempt.catalog.commit)).keys()];
  const layout = [...new Set(paths.map((path) => path.replace(/\/.*/s, "/")))].filter((name) => !name.startsWith("."));
  const line = (label: string, items: string[], most: number, separator = ", ") => {
    const shown = items.slice(0, most).map((item) => cut(item.replace(/\s*\n\s*/g, "; ")));
    const more = items.length > most ? [`and ${items.length - most} more`] : [];
    return items.length > 0 && `${label}${[...shown, ...more].join(separator)}`;
  };
  const version = (name: string, range: string) => (range === "*" ? name : `${name} ${range}`);
  return [
    line(`${WORKSPACE_PATH} holds: `, layout, 30),
    line(
      setup ? "Dependencies are installed. Tools: " : "Tools: ",
      Object.entries(tools).map(([name, range]) => version(name, range)),
      12,
    ),
    line(
      "Running, with no data yet: ",
      provision.services.map(({ kind, version: range, ports, login }) => {
        const details = Object.entries(login).flatMap(([name, value]) => (value ? [`${name} ${value}`] : []));
        return `${version(kind, range)} on 127.0.0.1:${ports[0]}${details.length > 0 ? ` (${details.join(", ")})` : ""}`;
      }),
      6,
    ),
    line(
      "Set: ",
      Object.keys(env).filter((name) => origins[`env.${name}`]),
      12,
    ),
    line(
      work.checkout.isWritable ? "Gates, which Kody runs after submit:\n" : "The project's checks:\n",
      gates.map((gate) => `${gate.name}: ${commandLine(gate)}`),
      12,
      "\n",
    ) ||
      (!work.isBare && "There are no gates, so only what you run checks your work."),
    line(
      `Baseline, on ${baseline?.commit.slice(0, 7)}. Leave old failures that are not your task:\n`,
      (baseline?.gates ?? []).map(
        ({ name, result, failures, names }) =>
          `${name} ${result}${failures > 0 ? ` (${failures}): ${names.join("; ")}` : ""}`,
      ),
      12,
      "\n",
    ),
    line(
      "CI also has these, which Kody cannot run: ",
      unchecked.map(({ what }) => what),
      5,
    ),
  ]
    .filter(Boolean)
    .join("\n");
}

const cut = (text: string) => (text.length > 160 ? `${text.slice(0, 159)}…` : text);
