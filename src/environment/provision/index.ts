import { z } from "zod";
import { hasCode } from "../../errors.ts";
import type { Sandbox, SandboxHost, SandboxOptions } from "../../sandbox/types.ts";
import type { Needs, Service } from "../types.ts";
import { canLayer, combine, withAddition } from "./additions.ts";
import { COMES_WITH, toolNamed } from "./catalog.ts";
import { databases } from "./databases.ts";
import { type AptSystem, Debian, HOST_APT } from "./debian.ts";
import { Installer } from "./installer.ts";
import { addresses, keepRunning, type PreparedService, prepareService } from "./services.ts";
import { digest, Store, touch } from "./store.ts";
import { type Means, type Outcome, provideTool } from "./tools.ts";
import type { Addition, Missing, ProvidedTool, Provision, Provisioner } from "./types.ts";

const LIMITS = { tools: 30, packages: 300, services: 8 };
/** Well within the time for which the quota spares what was just used. */
const TOUCH_EVERY_MS = 60_000;

/** Nothing that a package manager could take for an option, a path or an address. */
const toolName = /^([a-z0-9][a-z0-9_-]{0,63}|python3\.\d{1,2})$/;
const versionRange = /^[\w.*^~<>=| +-]{1,100}$/;
const packageName = /^[a-z0-9][a-z0-9.+-]{0,98}[a-z0-9+]$/;
const serviceSchema = z.object({
  version: z.string().regex(versionRange, "names no version or range"),
  ports: z
    .array(z.int().min(1024, "cannot have a port below 1024").max(65_535, "names a port that does not exist"))
    .min(1),
  hosts: z.array(z.string().regex(/^\w[\w.-]{0,252}$/, "has a name that is no host name")),
  env: z.record(z.string(), z.string().regex(/^[^\0\r\n]{0,1000}$/, "has a variable that is not one short line")),
});

interface Options {
  dataDir: string;
  host: SandboxHost;
  /** The address of the operator's mirror of conda-forge. */
  condaChannel?: string | undefined;
  apt?: AptSystem;
}

export function createProvisioner({ dataDir, host, condaChannel, apt = HOST_APT }: Options): Provisioner {
  const closing = new AbortController();
  const store = new Store(dataDir, host, closing.signal);
  const installer = new Installer(host, closing.signal);
  const debian = new Debian(apt, canLayer(host));
  return {
    provide: (needs, onActivity = () => {}) =>
      provide({ host, store, installer, debian, condaChannel, onActivity }, needs),
    async close() {
      closing.abort();
      await store.idle();
    },
  };
}

async function provide(means: Means, needs: Needs): Promise<Provision> {
  const missing: Missing[] = [];
  const headers = needs.services.flatMap(({ kind }) => databases[kind].headers ?? []);
  const [tools, packages, services] = await Promise.all([
    provideTools(means, needs.tools, missing),
    providePackages(means, needs.packages, headers, missing),
    provideServices(means, needs.services, missing),
  ]);
  const installed = combine([tools.addition, packages]).entries.map(({ id }) => id);
  const addition = combine([tools.addition, packages, services.addition]);
  const starts = services.prepared.map(({ start }) => start);
  return {
    key: installed.length > 0 ? digest(installed) : "",
    tools: tools.provided,
    services: services.prepared.map(({ provided }) => provided),
    missing: missing.sort((a, b) => a.part.localeCompare(b.part)),
    open: (options) => open(means.host, options, addition, starts),
  };
}

async function provideTools(means: Means, wanted: Needs["tools"], missing: Missing[]) {
  const ranges = new Map<string, string>();
  for (const [name, range] of Object.entries(wanted)) {
    const refuse = (reason: string) => missing.push({ part: `tools.${name}`, what: `${name} ${range}`, reason });
    if (!toolName.test(name)) refuse("is not the name of a tool");
    else if (!versionRange.test(range)) refuse("names no version or range");
    else if (ranges.size >= LIMITS.tools) refuse(`is past the limit of ${LIMITS.tools} tools`);
    else ranges.set(name, range);
  }

  const pending = new Map<string, Promise<{ provided: ProvidedTool[]; addition: Addition }>>();
  const get = (name: string) => pending.get(name) ?? pending.set(name, one(name)).get(name);
  async function one(name: string) {
    const [tool, range] = [toolNamed(name), ranges.get(name) ?? "*"];
    const needed = await Promise.all((tool.needs ?? []).map(get));
    const base = combine(needed.map((other) => other?.addition ?? {}));
    const outcome = await provideTool(means, tool, range, base);
    missing.push(...shortfall(`tools.${name}`, tool.title, range, outcome));
    if (!outcome.found) return { provided: [], addition: {} };
    const { addition, ...found } = outcome.found;
    return { provided: [{ name, ...found }], addition: combine([addition, tool.always ?? {}, base]) };
  }
  // A tool comes before those that it needs, so that a pinned npm hides Node's own.
  const names = [...ranges.keys()].map((name) => (Object.hasOwn(COMES_WITH, name) && COMES_WITH[name]) || name);
  const order = names.sort().sort((a, b) => Number(!toolNamed(a).needs) - Number(!toolNamed(b).needs));
  const asked = await Promise.all(order.map(get));
  return {
    provided: (await Promise.all(pending.values())).flatMap(({ provided }) => provided),
    addition: combine(asked.map((each) => each?.addition ?? {})),
  };
}

function shortfall(part: string, title: string, range: string, { found, problem }: Outcome): Missing[] {
  if (problem === undefined) return [];
  const standIn = found ? `, so ${title} ${found.version} was used` : "";
  return [{ part, what: range === "*" ? title : `${title} ${range}`, reason: problem + standIn }];
}

/** `extras` are welcome, but nobody asked for them, so they are never reported. */
async function providePackages(means: Means, asked: string[], extras: string[], missing: Missing[]): Promise<Addition> {
  const { debian, store, installer, onActivity } = means;
  const report = (names: string[], reason: string) => {
    const own = names.filter((name) => asked.includes(name));
    missing.push(...own.map((name) => ({ part: `packages.${name}`, what: `The package \`${name}\``, reason })));
  };
  const all = [...new Set([...asked, ...extras])];
  const valid = all.filter((name) => packageName.test(name));
  report(
    all.filter((name) => !packageName.test(name)),
    "is not the name of a Debian package",
  );
  report(valid.splice(LIMITS.packages), `is past the limit of ${LIMITS.packages} packages`);
  const names = (await debian.notOnHost(valid)).sort();
  if (names.length === 0) return {};
  try {
    const recipe = await debian.layer(names, (job) => installer.run(job));
    const layer = await store.get(recipe, () => onActivity("Installing system packages"));
    report(layer.notes, "is not available from apt on Kody's machine");
    return { layers: [layer] };
  } catch (error) {
    if (!hasCode(error, "toolchain")) throw error;
    report(names, `could not be installed (${error.message})`);
    return {};
  }
}

async function provideServices(means: Means, services: Service[], missing: Missing[]) {
  const taken = new Set<number>();
  const preparing = services.map(async (service, index): Promise<PreparedService[]> => {
    const database = databases[service.kind];
    const [part, { title }] = [`services.${service.kind}`, database.tool];
    const refuse = (problem: string) => {
      missing.push(...shortfall(part, title, service.version, { found: undefined, problem }));
      return [];
    };
    const [issue] = serviceSchema.safeParse(service).error?.issues ?? [];
    if (issue) return refuse(issue.message);
    if (index >= LIMITS.services) return refuse(`is past the limit of ${LIMITS.services} services`);
    // Containers that share a port are told apart by name, so a later one gets a loopback address of its own.
    const shared = service.ports.find((port) => taken.has(port));
    if (shared && service.hosts.length === 0) return refuse(`cannot have port ${shared}, which another service has`);
    const address = shared ? `127.0.1.${index}` : "127.0.0.1";
    if (!shared) for (const port of service.ports) taken.add(port);

    const outcome = await provideTool(means, database.tool, service.version);
    try {
      const server = outcome.found;
      const prepared = server ? [await prepareService(means, { database, server, address, index }, service)] : [];
      missing.push(...shortfall(part, title, service.version, outcome));
      return prepared;
    } catch (error) {
      if (!hasCode(error, "toolchain")) throw error;
      return refuse(`did not start (${error.message})`);
    }
  });
  const prepared = (await Promise.all(preparing)).flat();
  return {
    prepared,
    addition: combine([...prepared.map(({ addition }) => addition), await addresses(means, prepared)]),
  };
}

async function open(
  host: SandboxHost,
  options: SandboxOptions,
  addition: Required<Addition>,
  starts: string[],
): Promise<Sandbox> {
  const opening = host.open(withAddition(options, addition, host));
  if (addition.entries.length === 0) return opening;
  const markUsed = () => Promise.allSettled(addition.entries.map(touch));
  const [sandbox] = await Promise.all([opening, markUsed()]);
  const heartbeat = setInterval(markUsed, TOUCH_EVERY_MS).unref();
  const services = starts.length > 0 ? keepRunning(sandbox, starts) : async () => "";
  const [exec, close] = [sandbox.exec.bind(sandbox), sandbox.close.bind(sandbox)];
  return Object.assign(sandbox, {
    async exec(...[command, limits]: Parameters<Sandbox["exec"]>) {
      const notice = await services(limits.signal);
      const result = await exec(command, limits);
      return { ...result, output: notice + result.output };
    },
    close() {
      clearInterval(heartbeat);
      return close();
    },
  });
}
