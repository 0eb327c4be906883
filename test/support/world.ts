import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { type SimulatedGitHub, startGitHub } from "../../sim/github/index.ts";
import { person } from "../../sim/github/person.ts";
import { type KodyProcess, startKody } from "../../sim/kody-process.ts";
import { type ScriptedModel, startModel } from "../../sim/model/index.ts";
import { packagePath } from "../../src/paths.ts";
import { validateTraffic } from "./openapi.ts";
import { project, TEST_COMMAND } from "./project.ts";
import { shortPath } from "./short-path.ts";
import { Thread } from "./thread.ts";

const inherited = ["HOME", "LANG", "TMPDIR"];

/** A copy of the built Kody that starts in half the time. quick-start.mjs says how. */
export const quickMain = packagePath(".test-build/main.js");

interface Options {
  /** Settings on top of the simulator's. */
  env?: Record<string, string> | ((world: World) => Record<string, string>);
  /** The operator's file. */
  serverConfig?: object | ((world: World) => object);
  /** Runs when all but Kody has started. */
  beforeStart?: (world: World) => Promise<unknown>;
  /** Repositories name their test itself as the gate, which spares npm's start. For files that are not about gates. */
  directGate?: boolean;
}

/** A simulated GitHub, a scripted model and the real `kody serve` between them. */
export class World {
  github: SimulatedGitHub;
  model: ScriptedModel;
  kody: KodyProcess;
  folder: string;
  env: Record<string, string>;
  contract: ReturnType<typeof validateTraffic>;
  directGate = false;
  #count = 0;

  async start({ env = {}, serverConfig, beforeStart, directGate = false }: Options = {}) {
    this.directGate = directGate;
    this.folder = await mkdtemp(join(tmpdir(), "kody-test-"));
    // Otherwise, on a busy machine, a test's second comment could reach Kody before its first.
    [this.github, this.model] = await Promise.all([startGitHub({ inOrder: true }), startModel()]);
    this.env = {
      ...Object.fromEntries(inherited.map((name) => [name, process.env[name]])),
      PATH: shortPath,
      ...this.github.env,
      ...this.model.env("groq"),
      KODY_MODEL: "groq/llama-3.3-70b-versatile",
      KODY_DATA_DIR: join(this.folder, "data"),
      KODY_LEASE_MS: "3000",
      KODY_BASELINE: "off",
      ...(typeof env === "function" ? env(this) : env),
    };
    if (serverConfig) {
      this.env.KODY_SERVER_CONFIG = join(this.folder, "server.json");
      const config = typeof serverConfig === "function" ? serverConfig(this) : serverConfig;
      await writeFile(this.env.KODY_SERVER_CONFIG, JSON.stringify(config));
    }
    await beforeStart?.(this);
    await this.startKody();
    this.contract = validateTraffic(this.github);
  }

  async startKody(env = {}) {
    this.kody = await startKody({ env: { ...this.env, ...env }, cwd: this.folder, main: quickMain });
    this.github.webhookUrl = this.kody.webhookUrl;
  }

  /** With `wipe`, Kody comes back with an empty data folder, and so an empty Redis. */
  async restart({ signal = "SIGKILL", wipe = false } = {}) {
    await this.kody.stop(signal);
    if (wipe) this.env.KODY_DATA_DIR = join(this.folder, `data-${++this.#count}`);
    await this.startKody();
  }

  /** Leaves the next test no logs and no scripts but its own. */
  async reset() {
    this.github.clearLogs();
    this.model.reset();
    this.kody.log.length = 0;
  }

  async close() {
    await this.kody?.stop();
    await Promise.all([this.github.close(), this.model.close()]);
    await rm(this.folder, { recursive: true, force: true, maxRetries: 3 });
  }

  /** A request to Kody's own HTTP API, as its operator. */
  admin(path, init = {}) {
    const headers = { authorization: `Bearer ${this.env.KODY_ADMIN_TOKEN}`, ...init.headers };
    return fetch(`${this.kody.url}${path}`, { ...init, headers });
  }

  /** The small project with a bug, under an owner of its own so that tests share no rate limit. */
  repo({ files = {}, config = undefined, owner = `owner${++this.#count}`, name = "shop", ...options } = {}) {
    const isDirect = this.directGate && !("package.json" in files);
    const settings = isDirect ? { ...config, quality: { testUnit: TEST_COMMAND, ...config?.quality } } : config;
    const all = { ...project, ...(settings && { "kody.config.json": JSON.stringify(settings) }), ...files };
    const present = Object.fromEntries(Object.entries(all).filter(([, content]) => content !== null));
    return person(this.github, owner).createRepo({ name, files: present, ...options });
  }

  /** An issue in a repository, new unless `repo` is given. `turns` script the model for it; `by` is its author. */
  async issue({
    turns = undefined,
    title = "Totals are wrong",
    body = "",
    labels = [],
    by = undefined,
    repo = undefined,
    ...options
  } = {}) {
    const home = repo ?? (await this.repo(options));
    const tag = `ticket-${++this.#count}.`;
    if (turns) this.model.script(tag, turns);
    const issue = await (by ? home.as(by) : home).openIssue({ title, body: `${body}\n\n${tag}`.trim(), labels });
    return new Thread(this, home, issue.number, tag);
  }
}

/** One world for the tests of a file. All traffic must agree with GitHub's published descriptions. */
export function useWorld(options: Options = {}) {
  const world = new World();
  beforeAll(() => world.start(options));
  afterEach(({ task }) => endTest(world, task));
  afterAll(() => world.close());
  return world;
}

/** Makes a hook that hands this world on from file to file. It starts when a file first asks for it. */
export function sharing<Shared extends World>(world: Shared, options: Options = {}) {
  // biome-ignore lint/correctness/noEmptyPattern: Vitest reads a fixture's dependencies from this pattern.
  const withWorld = test.extend("started", { scope: "worker" }, async ({}, { onCleanup }) => {
    onCleanup(() => world.close());
    await world.start(options);
  });
  return ({ directGate = false } = {}) => {
    // Naming the fixture starts it.
    withWorld.beforeAll(({ started: _ }) => {
      world.directGate = directGate;
    });
    afterEach(({ task }) => endTest(world, task).finally(() => world.reset()));
    return world;
  };
}

/**
 * For files that need no settings and inject no faults. Other tests' runs and repositories are there too, and may
 * still be at work, so look only at your own.
 */
export const useSharedWorld = sharing(new World());

async function endTest(world, task) {
  world.github.faults.clear();
  // A run that outlasts this test must not use up the next one's faults.
  world.github.spareRepos();
  if (task.result?.state === "fail") console.log(world.kody.log.slice(-15).join("\n").slice(-6000));
  expect(world.contract.takeViolations()).toEqual([]);
}
