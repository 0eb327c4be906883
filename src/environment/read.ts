import { limitToProjects } from "./affected.ts";
import { type CiFindings, readCi } from "./ci/index.ts";
import { composeFiles, readCompose, readDevContainer } from "./containers.ts";
import { findSubprojects } from "./conventions/index.ts";
import { gateNames } from "./conventions/stack.ts";
import { detectSubmodules } from "./conventions/submodules.ts";
import type { Files } from "./files.ts";
import { addFindings, type Findings, noFindings } from "./findings.ts";
import { type EnvironmentConfig, qualityCommands, readConfig } from "./from-config.ts";
import { fillIn } from "./from-conventions.ts";
import { GLOBAL_PREFIX, globalInstallVariables, PYTHON_PREFIX } from "./script.ts";
import type { Command, Environment, Gate, Install, Omission, Origin } from "./types.ts";
import { type Pin, readVersionFiles } from "./version-files.ts";
import { intersect } from "./versions.ts";

const PRE_COMMIT = ".pre-commit-config.yaml";

/** A repository's environment. Each part comes from the first source that speaks of it. */
export async function readEnvironment(
  files: Files,
  config: EnvironmentConfig,
): Promise<Environment & { build: string | undefined }> {
  const [own, fullCi, devContainer, subprojects] = await Promise.all([
    readConfig(config, files),
    readCi(files),
    readDevContainer(files),
    findSubprojects(files),
  ]);
  const ci = { ...fullCi, ...(config.hasSecrets && withoutInstall(fullCi)) };
  // A command in the config may count on the folder that the install by convention makes.
  const usesVenv = own.gates.some(({ command }) => command.includes(".venv/"));
  const usual = fillIn(ci, subprojects, usesVenv);
  if (ci.gates.length === 0 && files.has(PRE_COMMIT) && !usual.gates.some(({ kind }) => kind === "lint")) {
    const command = "pre-commit run --from-ref origin/HEAD --to-ref HEAD --show-diff-on-failure";
    usual.gates.push({ name: "lint", kind: "lint", command, job: "pre-commit", origin: { file: PRE_COMMIT } });
  }

  const replaced = gateNames.filter((kind) => qualityCommands(config)[kind] !== undefined);
  const detected = config.gates
    ? []
    : [...ci.gates, ...usual.gates].filter(({ kind }) => !replaced.includes(kind as never));
  const folders = subprojects.projects.map(({ dir }) => dir);
  const unnamed = inOrder(own.gates, await limitToProjects(withoutIdleSteps(detected), files, folders), config);
  const rootBuild = subprojects.projects.find(({ dir, build }) => dir === "" && build)?.build;
  const gates = nameGates(unnamed, (config.build ?? rootBuild) ? ["setup", "build"] : ["setup"]);

  const compose = ci.parts.some(({ role }) => role === "test") ? undefined : composeFiles.find(files.has);
  const containers = addFindings(devContainer, compose ? await readCompose(files, compose) : {});
  const hooks = preCommitNeeds(gates, files);
  const pins = await readVersionFiles(files, [...new Set(["", ...folders])]);
  const origins: Record<string, Origin> = {};
  const keep = <Item extends { origin: Origin }>(part: string, items: Item[], keyOf: (item: Item) => string) =>
    items.filter((item) => {
      const key = `${part}.${keyOf(item)}`;
      return !Object.hasOwn(origins, key) && Object.assign(origins, { [key]: item.origin });
    });

  const tools = keep(
    "tools",
    chooseTools(own.tools, ci.tools, [...pins, ...containers.tools], [...usual.tools, ...hooks.tools]),
    ({ tool }) => tool,
  );
  const packages = keep(
    "packages",
    config.packages ? own.packages : [...ci.packages, ...usual.packages],
    ({ name }) => name,
  );
  // A developer's containers count only where CI does not show what the tests need.
  const seen = ci.services.length > 0 || ci.parts.some(({ role }) => role === "test") ? ci : containers;
  const services = keep("services", chooseServices(own.services, seen.services), ({ kind }) => kind);
  const variables = keep("env", [...own.env, ...ci.env, ...(seen === ci ? [] : containers.env)], ({ name }) => name);

  const steps = [...ci.install, ...gates].filter(({ shell }) => shell);
  // A script or a Makefile may call pip too.
  const mayUsePip = ({ command }: Command) =>
    !/^((uv|uvx|pre-commit) .*(\n|$))+$/.test(command) || /uv pip/.test(command);
  const hasPython = !config.hasSecrets && steps.some(mayUsePip) && ci.tools.some(({ tool }) => tool === "python");
  const submodules = await detectSubmodules(files);
  const install: Install[] = [
    ...(hasPython ? [{ command: newPython }] : []),
    ...(config.setup !== undefined
      ? own.install
      : [
          ...(submodules ? [{ command: submodules, origin: { file: ".gitmodules" } }] : []),
          ...ci.install,
          ...usual.install,
          ...(config.hasSecrets ? [] : hooks.install),
        ]),
  ];
  const hasSeveral = new Set(install.filter(({ origin }) => origin).map(({ dir }) => dir)).size > 2;
  const skipsScripts = install.some(({ command }) => command.includes("--ignore-scripts"));
  const isRootInstalled = ci.parts.length === 0 || [...ci.parts, ...usual.gates].some(({ dir }) => !dir);
  const fromConfig = (step: Install) => ({ ...step, ...(step.env && { env: without(step.env, own.env) }) });

  return {
    tools: Object.fromEntries(tools.map(({ tool, range }) => [tool, range])),
    packages: packages.map(({ name }) => name),
    services: services.map(({ origin: _, ...service }) => service),
    env: {
      ...(steps.length > 0 && globalInstallVariables),
      // uv would download the version in `.python-version`, though the sandbox has the one that was chosen.
      ...(origins["tools.uv"] &&
        pins.some(({ origin }) => origin.file.endsWith(".python-version")) && { UV_PYTHON: "3" }),
      ...Object.fromEntries(variables.map(({ name, value }) => [name, value])),
    },
    path: [...(hasPython ? [`${PYTHON_PREFIX}/bin`] : []), ...(steps.length > 0 ? [`${GLOBAL_PREFIX}/bin`] : [])],
    install: install.map((step) => ({ ...fromConfig(step), ...(hasSeveral && step.origin && { optional: true }) })),
    build: (config.build ?? (skipsScripts || !isRootInstalled ? undefined : rootBuild)) || undefined,
    gates: gates.map((gate) => ({ ...gate, ...fromConfig(gate) })),
    gatesAreOff:
      gates.length === 0 &&
      (config.gates !== undefined || config.quality.testUnit === "" || ci.gates.length + usual.gates.length > 0),
    unchecked: distinct([
      ...own.unchecked,
      ...(config.gates ? [] : [...ci.unchecked, ...usual.unchecked]),
      ...containers.unchecked,
    ]),
    origins,
  };
}

/** A runner's Python comes with the newest pip. The old one is removed first, since it may be the first on PATH. */
const newPython = `rm -rf ${PYTHON_PREFIX} && python3 -m venv ${PYTHON_PREFIX} && ${PYTHON_PREFIX}/bin/pip install --quiet --upgrade pip`;

function withoutInstall({ parts }: CiFindings): Partial<CiFindings> {
  return { install: [], parts: parts.filter(({ role }) => role !== "install") };
}

function distinct(omissions: Omission[]): Omission[] {
  const keyOf = ({ what, reason, origin, paths }: Omission) => JSON.stringify([what, reason, origin?.file, paths]);
  return [...new Map(omissions.toReversed().map((omission) => [keyOf(omission), omission])).values()].reverse();
}

function without(env: Record<string, string>, others: Findings["env"]): Record<string, string> {
  return Object.fromEntries(Object.entries(env).filter(([name]) => !others.some((other) => other.name === name)));
}

/** Hooks come from their own repositories, which only the install may reach. */
function preCommitNeeds(gates: Gate[], files: Files): Findings {
  const origin = { file: PRE_COMMIT };
  if (!files.has(PRE_COMMIT) || !gates.some(({ command }) => /\bpre-commit run\b/.test(command))) return noFindings();
  return addFindings(noFindings(), {
    tools: [{ tool: "pre-commit", range: "*", origin }],
    install: [{ command: `pre-commit install-hooks --config ${PRE_COMMIT}`, optional: true, origin }],
  });
}

/** An open version is narrowed by the sources after it. A version file alone does not make its toolchain needed. */
function chooseTools(configured: Pin[], ci: Pin[], pinned: Pin[], usual: Pin[]): Pin[] {
  const isNeeded = ({ tool, origin: { file } }: Pin) =>
    /^(pnpm|yarn)$/.test(tool) || /^(\.tool-versions|\.?mise\.toml)$/.test(file);
  const needed = [...ci, ...usual, ...pinned.filter(isNeeded)];
  const chosen = [...new Set(needed.map(({ tool }) => tool))].flatMap((name) => {
    const of = (pins: Pin[]) => pins.filter(({ tool }) => tool === name);
    // rustup and Corepack obey these files, whatever a workflow installs.
    const overriding = of(pinned).filter(
      ({ origin }) => origin.file.includes("rust-toolchain") || (name !== "node" && origin.file === "package.json"),
    );
    const isFloorOrUnasked = ({ range }: Pin) => !range.startsWith("<=") || of(ci).length === 0;
    const [first, ...rest] = [...overriding, ...of(ci), ...of(pinned).filter(isFloorOrUnasked), ...of(usual)];
    const narrow = (pin: Pin, next: Pin): Pin => {
      const range = /^(\*|>=?[\d.]+)$/.test(pin.range) ? intersect(pin.range, next.range) : undefined;
      return range && range !== pin.range ? { ...next, range } : pin;
    };
    return first ? [rest.reduce(narrow, first)] : [];
  });
  return [...configured, ...chosen];
}

/** The config sets a service's version. Its ports, names and users stay those that the tests expect. */
function chooseServices(configured: Findings["services"], detected: Findings["services"]): Findings["services"] {
  const own = configured.map(({ version, origin, ...service }) => ({
    ...(detected.find(({ kind }) => kind === service.kind) ?? service),
    version,
    origin,
  }));
  return [...own, ...detected]
    .filter(
      (service, index, all) =>
        !all.slice(0, index).some(({ ports }) => ports.some((port) => service.ports.includes(port))),
    )
    .filter(({ version }) => version !== "");
}

function withoutIdleSteps(gates: Gate[]): Gate[] {
  return gates.filter(
    (gate, index) =>
      gate.kind !== "prepare" || gates.slice(index).some(({ job, kind }) => job === gate.job && kind !== "prepare"),
  );
}

/** `quality` has always run in one order, among the gates by convention. */
function inOrder(configured: Gate[], detected: Gate[], config: EnvironmentConfig): Gate[] {
  if (config.gates) return configured;
  const atRoot = [...configured, ...detected.filter(({ job }) => job === undefined)];
  const ordered = gateNames.flatMap((kind) => atRoot.filter((gate) => gate.kind === kind));
  return [...ordered, ...detected.filter(({ job }) => job !== undefined)];
}

/** The first gate of a kind has the kind as its name. Later ones are told apart by their job, then by a number. */
function nameGates(gates: Gate[], reserved: string[]): Gate[] {
  const taken = new Set(reserved);
  const jobs = new Map<string, string | undefined>();
  return gates.map((gate) => {
    if (!jobs.has(gate.name)) jobs.set(gate.name, gate.job);
    const place = gate.dir ?? gate.job;
    const isElsewhere = jobs.get(gate.name) !== gate.job && place && place !== gate.name;
    const base = isElsewhere ? `${gate.name} (${place})` : gate.name;
    let name = base;
    for (let count = 2; taken.has(name); count++) name = `${base} ${count}`;
    taken.add(name);
    return { ...gate, name };
  });
}
