import { limitToProjects } from "./affected.ts";
import { type CiFindings, readCi } from "./ci/index.ts";
import { composeFiles, readCompose, readDevContainer } from "./containers.ts";
import { findSubprojects, type Subproject } from "./conventions/index.ts";
import { gateNames } from "./conventions/stack.ts";
import { detectSubmodules } from "./conventions/submodules.ts";
import { asOfLastCommit } from "./dormant.ts";
import type { Files } from "./files.ts";
import { addFindings, type Findings, noFindings } from "./findings.ts";
import { type EnvironmentConfig, qualityCommands, readConfig } from "./from-config.ts";
import { fillIn } from "./from-conventions.ts";
import { GLOBAL_PREFIX, globalInstallVariables, PYTHON_PREFIX } from "./script.ts";
import { findTestedDatabases } from "./tested-databases.ts";
import type { Command, Environment, Gate, Install, Needs, Omission, Origin } from "./types.ts";
import { type Pin, readVersionFiles } from "./version-files.ts";
import { intersect } from "./versions.ts";
import { warmUpFor } from "./warm-up.ts";

const PRE_COMMIT = ".pre-commit-config.yaml";

/** What each source says, in the order in which they count. */
interface Sources {
  config: EnvironmentConfig;
  own: Findings;
  ci: CiFindings;
  pins: Pin[];
  containers: Findings;
  usual: Findings;
}

/** A repository's environment. Each part comes from the first source that speaks of it. */
export async function readEnvironment(
  files: Files,
  config: EnvironmentConfig,
  lastCommit: () => Promise<Date>,
): Promise<Environment & { build: string | undefined }> {
  const [own, fullCi, subprojects] = await Promise.all([
    readConfig(config, files),
    readCi(files),
    findSubprojects(files),
  ]);
  const ci = { ...fullCi, ...(config.hasSecrets && withoutInstall(fullCi)) };
  const folders = [...new Set(["", ...subprojects.projects.map(({ dir }) => dir)])];
  const [pins, containers] = await Promise.all([
    readVersionFiles(files, folders),
    readContainers(files, ci, subprojects.projects, own),
  ]);
  // A command in the config may count on the folder that the install by convention makes.
  const usesVenv = own.gates.some(({ command }) => command.includes(".venv/"));
  const usual = fillIn(ci, subprojects, usesVenv);
  const sources = { config, own, ci, pins, containers, usual };

  const rootBuild = subprojects.projects.find(({ dir, build }) => dir === "" && build)?.build;
  const reserved = (config.build ?? rootBuild) ? ["setup", "build"] : ["setup"];
  const gates = nameGates(await chooseGates(sources, files, folders), reserved);
  addFindings(usual, preCommitNeeds(gates, files, config));
  const runner = asOnRunner(sources, gates);
  const asWritten = [...runner.install, ...(await chooseInstall(sources, files))];
  // What a gate runs is no part of an install that gets secrets.
  const steps = { install: asWritten, gates: config.hasSecrets ? [] : gates };
  const dormant = config.setup === undefined ? await asOfLastCommit(steps, files, lastCommit) : undefined;
  const { install = asWritten, ...dormantNeeds } = dormant ?? {};
  addFindings(usual, dormantNeeds);
  const needs = chooseNeeds(sources);

  const skipsScripts = install.some(({ command }) => command.includes("--ignore-scripts"));
  const isRootInstalled = ci.parts.length === 0 || [...ci.parts, ...usual.gates].some(({ dir }) => !dir);
  const hadGates = ci.gates.length + usual.gates.length > 0;
  // uv would download the version in `.python-version`, though the sandbox has the one that was chosen.
  const pinsUv = needs.tools.uv && pins.some(({ origin }) => origin.file.endsWith(".python-version"));
  const underConfig = <Step extends Command>(step: Step): Step => ({
    ...step,
    ...(step.env && { env: without(step.env, own.env) }),
  });
  return {
    ...needs,
    env: { ...runner.env, ...(pinsUv && { UV_PYTHON: "3" }), ...needs.env },
    path: runner.path,
    install: install.map(underConfig),
    warmUp: config.setup === undefined ? await warmUpFor(usual.warmUp, steps.gates.map(underConfig), files) : [],
    build: (config.build ?? (skipsScripts || !isRootInstalled ? undefined : rootBuild)) || undefined,
    gates: gates.map(underConfig),
    gatesAreOff: gates.length === 0 && (config.gates !== undefined || config.quality.testUnit === "" || hadGates),
    unchecked: distinct([own, ...(config.gates ? [] : [ci, usual]), containers].flatMap(({ unchecked }) => unchecked)),
  };
}

/** A developer's databases and variables count only where CI does not show what the tests need. */
async function readContainers(files: Files, ci: CiFindings, projects: Subproject[], own: Findings): Promise<Findings> {
  const found = await readDevContainer(files);
  if (ci.services.length > 0 || ci.parts.some(({ role }) => role === "test"))
    return { ...noFindings(), tools: found.tools };
  const compose = composeFiles.find(files.has);
  if (compose) addFindings(found, await readCompose(files, compose));
  if (found.services.length > 0) return found;
  const manifests = projects.map(({ origin }) => origin.file);
  const off = own.services.filter(({ version }) => version === "").map(({ kind }) => kind);
  return addFindings(found, await findTestedDatabases(files, manifests, off));
}

async function chooseGates({ config, own, ci, usual }: Sources, files: Files, folders: string[]): Promise<Gate[]> {
  if (config.gates) return own.gates;
  const found = [...ci.gates, ...usual.gates];
  if (ci.gates.length === 0 && files.has(PRE_COMMIT) && !found.some(({ kind }) => kind === "lint")) {
    const command = "pre-commit run --from-ref origin/HEAD --to-ref HEAD --show-diff-on-failure";
    found.push({ name: "lint", kind: "lint", command, job: "pre-commit", origin: { file: PRE_COMMIT } });
  }
  const isReplaced = ({ kind }: Gate) =>
    gateNames.some((name) => name === kind && qualityCommands(config)[name] !== undefined);
  const detected = await limitToProjects(withoutIdleSteps(found.filter((gate) => !isReplaced(gate))), files, folders);
  // `quality` runs among the root's gates by convention, in their order.
  const atRoot = [...own.gates, ...detected.filter(({ job }) => job === undefined)];
  const ordered = gateNames.flatMap((kind) => atRoot.filter((gate) => gate.kind === kind));
  return [...ordered, ...detected.filter(({ job }) => job !== undefined)];
}

function chooseNeeds({
  config,
  own,
  ci,
  pins,
  containers,
  usual,
}: Sources): Needs & Pick<Environment, "env" | "origins"> {
  const origins: Record<string, Origin> = {};
  /** The first item of each name. */
  const firsts = <Item extends { origin: Origin }>(part: string, items: Item[], nameOf: (item: Item) => string) =>
    items.filter((item) => {
      const key = `${part}.${nameOf(item)}`;
      if (key in origins) return false;
      origins[key] = item.origin;
      return true;
    });
  const tools = chooseTools(own.tools, ci.tools, [...pins, ...containers.tools], usual.tools);
  const packages = config.packages ? own.packages : [...ci.packages, ...usual.packages];
  const services = chooseServices(own.services, [...ci.services, ...containers.services]);
  const variables = [...own.env, ...ci.env, ...containers.env];
  return {
    tools: Object.fromEntries(firsts("tools", tools, ({ tool }) => tool).map(({ tool, range }) => [tool, range])),
    packages: firsts("packages", packages, ({ name }) => name).map(({ name }) => name),
    services: firsts("services", services, ({ kind }) => kind).map(({ origin: _, ...service }) => service),
    env: Object.fromEntries(firsts("env", variables, ({ name }) => name).map(({ name, value }) => [name, value])),
    origins,
  };
}

async function chooseInstall({ config, own, ci, usual }: Sources, files: Files): Promise<Install[]> {
  if (config.setup !== undefined) return own.install;
  const submodules = await detectSubmodules(files);
  const steps = [...ci.install, ...usual.install];
  // Among many projects, none is so much the main one that all work should wait for its install.
  const hasMany = new Set(steps.map(({ dir }) => dir)).size > 2;
  return [
    ...(submodules ? [{ command: submodules, origin: { file: ".gitmodules" } }] : []),
    ...steps.map((step) => (hasMany ? { ...step, optional: true } : step)),
  ];
}

/** A workflow's steps install into the machine, so they get folders of their own for that. */
function asOnRunner({ config, ci }: Sources, gates: Gate[]): Pick<Environment, "env" | "path" | "install"> {
  const steps = [...ci.install, ...gates].filter(({ shell }) => shell);
  if (steps.length === 0) return { env: {}, path: [], install: [] };
  // A script or a Makefile may call pip too.
  const mayUsePip = ({ command }: Command) =>
    command.split("\n").some((line) => !/^(uv (?!pip)|uvx |pre-commit )/.test(line));
  const hasPython = !config.hasSecrets && steps.some(mayUsePip) && ci.tools.some(({ tool }) => tool === "python");
  return {
    env: globalInstallVariables,
    path: [...(hasPython ? [`${PYTHON_PREFIX}/bin`] : []), `${GLOBAL_PREFIX}/bin`],
    install: hasPython ? [{ command: newPython }] : [],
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
function preCommitNeeds(gates: Gate[], files: Files, { hasSecrets }: EnvironmentConfig): Findings {
  const origin = { file: PRE_COMMIT };
  if (!files.has(PRE_COMMIT) || !gates.some(({ command }) => /\bpre-commit run\b/.test(command))) return noFindings();
  return addFindings(noFindings(), {
    tools: [{ tool: "pre-commit", range: "*", origin }],
    install: hasSecrets ? [] : [{ command: `pre-commit install-hooks --config ${PRE_COMMIT}`, optional: true, origin }],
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
  const tools = [...configured, ...chosen];
  const python = tools.find(({ tool }) => tool === "python");
  return tools.filter(({ tool }) => tool !== `python${python?.range}`);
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
