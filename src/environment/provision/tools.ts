import semver from "semver";
import { hasCode } from "../../errors.ts";
import type { SandboxHost } from "../../sandbox/types.ts";
import { canLayer, combine } from "./additions.ts";
import type { Offer, Tool } from "./catalog.ts";
import type { Debian } from "./debian.ts";
import type { Installer } from "./installer.ts";
import { condaSource, npmSource, pypiSource, type Source } from "./sources.ts";
import type { Recipe, Store } from "./store.ts";
import type { Addition, Entry, ProvidedTool } from "./types.ts";
import { candidates, fits, widenings } from "./versions.ts";

const HOUR_MS = 60 * 60_000;
/** How long a source's list of versions is believed. After an hour, one that lacks a wanted version is asked again. */
const LIST_KEPT_MS = 7 * 24 * HOUR_MS;

const HELPERS = `keep() { echo "$1=$2" >&3; }
expose() { mkdir -p "$prefix/exposed"; for file; do if [ -e "$file" ]; then ln -sf "$file" "$prefix/exposed/"; fi; done; }`;

/** What installs are made with. */
export interface Means {
  host: SandboxHost;
  store: Store;
  installer: Installer;
  debian: Debian;
  condaChannel: string | undefined;
  onActivity(activity: string): void;
}

export interface Found extends Omit<ProvidedTool, "name"> {
  addition: Addition;
}

/** With a problem, what was found is a stand-in of another version. */
export type Outcome = { found: Found; problem?: undefined } | { found: Found | undefined; problem: string };

/** The host's own if its version fits, else the best that a source has. `base` holds the tools that it needs. */
export async function provideTool(means: Means, tool: Tool, range: string, base: Addition = {}): Promise<Outcome> {
  const own = await findOnHost(means, tool, range, base);
  if (own && (range === "*" || fits(own.version ?? "", range))) return { found: own };

  const shelves = tool.offers.map((offer) => new Shelf(means, tool, offer, base));
  const take = async (wanted: string, maxAgeMs = LIST_KEPT_MS) => {
    for (const shelf of shelves) {
      const found = await shelf.take(wanted, maxAgeMs);
      if (found) return found;
    }
    return undefined;
  };
  const isRange = semver.validRange(range, { loose: true }) !== null;
  const found = isRange ? ((await take(range)) ?? (await take(range, HOUR_MS))) : undefined;
  if (found) return { found };

  const sources = [...new Set(tool.offers.map(({ from }) => from))].join(" or ");
  const problem = shelves.findLast(({ failure }) => failure)?.failure ?? `is not available from ${sources}`;
  const known = [...shelves.flatMap(({ versions }) => versions), own?.version ?? ""];
  for (const wider of widenings(range, known)) {
    const standIn = own && fits(own.version ?? "", wider) ? own : await take(wider);
    if (standIn) return { found: standIn, problem };
  }
  return { found: own, problem };
}

/** Asks once for each state of the host, in an empty sandbox, so that no repository's files have a say. */
async function findOnHost(means: Means, tool: Tool, range: string, base: Addition): Promise<Found | undefined> {
  const { host, store, installer, debian } = means;
  // The host's tox or Poetry would bring the host's Python with it.
  if (tool.offers[0]?.from === "PyPI" && base.entries?.length) return undefined;
  if (!tool.onHost) {
    if (!(await host.toolchains.has(tool.program))) return undefined;
    if (range === "*") return { version: undefined, source: "host", addition: {} };
  }
  const ask = tool.onHost ?? '"$program" --version';
  const script = `${HELPERS}
    set +e; (set -e; ${ask}\n) >/tmp/said 2>/dev/null
    if [ $? = 0 ]; then keep version "$(grep -oE '[0-9]+(\\.[0-9]+)+' /tmp/said | head -n 1)"; fi`;
  const key = [script, tool.program, await host.toolchains.fingerprint(), await debian.stamp()];
  const lines = await store.remember(key, 24 * HOUR_MS, () =>
    installer.run({ script, env: { program: tool.program } }),
  );
  const { version, ...variables } = variablesIn(lines);
  return version ? { version, source: "host", addition: additionOf(variables) } : undefined;
}

function variablesIn(lines: readonly string[]): Record<string, string> {
  return Object.fromEntries(lines.map((line) => line.split(/=(.*)/)));
}

function additionOf({ PATH, ...env }: Record<string, string>): Addition {
  return { env, path: PATH ? [PATH] : [] };
}

/** What one source has of one tool. */
class Shelf {
  versions: string[] = [];
  /** Why the last list or install failed. */
  failure: string | undefined;
  readonly #means: Means;
  readonly #tool: Tool;
  readonly #offer: Offer;
  readonly #base: Addition;
  /** One that fails again and again is down, and its other versions would only fail as slowly. */
  #triesLeft = 3;

  constructor(means: Means, tool: Tool, offer: Offer, base: Addition) {
    this.#means = means;
    this.#tool = tool;
    this.#offer = offer;
    this.#base = base;
  }

  async take(range: string, maxAgeMs: number): Promise<Found | undefined> {
    const { store, onActivity } = this.#means;
    const source = await this.#source();
    if (!source) return undefined;
    const list = () => this.#run(source, source.list);
    const key = [this.#offer, source.identity, source.list];
    const listed = (await this.#noting(store.remember(key, maxAgeMs, list))) ?? [];
    const { only = "*" } = this.#offer.from === "Debian" ? {} : this.#offer;
    this.versions = listed.filter((version) => fits(version, only));
    const versions = candidates(this.versions, range, this.#tool.settled);
    for (const version of versions) {
      const entry = await store.find(this.#recipe(source, version));
      if (entry) return this.#found(entry, version);
    }
    for (const version of versions) {
      if (this.#triesLeft-- <= 0) break;
      const announce = () => onActivity(`Installing ${this.#tool.title} ${version}`);
      const entry = await this.#noting(store.get(this.#recipe(source, version), announce));
      if (entry) return this.#found(entry, version);
    }
    return undefined;
  }

  async #source(): Promise<Source | undefined> {
    const { host, debian, condaChannel } = this.#means;
    const offer = this.#offer;
    if (offer.from === "Debian") {
      // Whole toolchains look for their files under /usr, so without overlays any other source is better.
      const isWorse = !canLayer(host) && this.#tool.offers.length > 1;
      return isWorse ? undefined : debian.source(offer.names);
    }
    if (offer.from === "conda-forge") return condaSource(offer, condaChannel);
    if (offer.from === "npm") return npmSource(offer);
    return pypiSource(offer, this.#base.entries?.map(({ id }) => id).join() || (await host.toolchains.fingerprint()));
  }

  #recipe(source: Source, version: string): Recipe {
    const script = [HELPERS, source.install, "expose", this.#tool.finish ?? ""].join("\n");
    return {
      name: `${this.#tool.program}-${version}`,
      key: [this.#offer, source.identity, script],
      build: (into) => this.#run(source, script, { version, into }),
    };
  }

  async #run(source: Source, script: string, install?: { version: string; into: Entry }): Promise<string[]> {
    const job = await source.job();
    // Every repository shares an entry, so only a tool that is part of its key may have a hand in it.
    const base = this.#offer.from === "PyPI" ? this.#base : {};
    return this.#means.installer.run({
      ...job,
      script,
      using: combine([job.using ?? {}, base]),
      ...(install && { env: { ...job.env, version: install.version }, into: install.into }),
    });
  }

  #found(entry: Entry, version: string): Found {
    const source = this.#offer.from;
    const own: Addition =
      source === "Debian" ? { layers: [entry] } : { entries: [entry], env: this.#tool.env?.(entry.prefix) ?? {} };
    const exposed = { path: [`${entry.prefix}/exposed`] };
    return { version, source, addition: combine([own, exposed, additionOf(variablesIn(entry.notes))]) };
  }

  async #noting<Result>(work: Promise<Result>): Promise<Result | undefined> {
    try {
      return await work;
    } catch (error) {
      if (!hasCode(error, "toolchain")) throw error;
      this.failure = `could not be installed from ${this.#offer.from} (${error.message})`;
      return undefined;
    }
  }
}
