import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname } from "node:path";
import type { Duplex } from "node:stream";
import { execa } from "execa";
import { z } from "zod";
import { unlessAborted } from "../deadline.ts";
import { packagePath } from "../paths.ts";
import { Collector } from "./collector.ts";
import { contains } from "./folders.ts";
import type { Sandbox } from "./types.ts";

const HOME = "/tmp/.kody-browser";
const VISIT_MS = 180_000;
const MAX_ANSWER_BYTES = 20 * 2 ** 20;
const DEBIANS = "/usr/lib/chromium/chromium";

/** The programs themselves. The scripts on PATH want /etc, and Ubuntu's starts a snap. */
const PLACES = [
  DEBIANS,
  "/usr/lib/chromium/chromium-headless-shell",
  "/usr/lib64/chromium-browser/chromium-browser",
  "/opt/google/chrome/chrome",
];

export const visitSchema = z.object({
  url: z.string().optional(),
  width: z.int().min(0).max(3000).optional(),
  actions: z
    .array(
      z.object({
        do: z.enum(["click", "fill", "select", "press", "hover", "scroll", "wait", "eval"]),
        on: z.string().optional().describe("A ref such as e5, or a Playwright selector."),
        value: z.string().optional(),
      }),
    )
    .optional(),
});

const sightingSchema = z.object({
  url: z.string(),
  /** Why the page did not open, or an action failed. */
  problem: z.string(),
  /** The console, failed requests and dialogs since the last visit. */
  notes: z.array(z.string()),
  /** Of every page and frame that was loaded since then. */
  origins: z.array(z.string()),
  /** The accessibility tree. */
  outline: z.string(),
  /** A PNG in base64. */
  screenshot: z.string().optional(),
});

export type Visit = z.infer<typeof visitSchema>;
export type BrowserAction = NonNullable<Visit["actions"]>[number];
export type Sighting = z.infer<typeof sightingSchema>;

/** The Chromium that a sandbox sees, given the operator's `mounts` and the Debian packages that it has. */
export function findChromium(mounts: readonly string[], packages: readonly string[] = []): string | undefined {
  const isShown = (path: string) => ["/usr", ...mounts].some((folder) => contains(folder, path));
  return (
    PLACES.find((path) => isShown(path) && existsSync(path)) ?? (packages.includes("chromium") ? DEBIANS : undefined)
  );
}

/** Chromium under Playwright, both inside a sandbox. It starts at the first visit, and again after it has died. */
export class Browser {
  #driver: Duplex | undefined;

  constructor(private readonly chromium: string) {}

  get isOpen(): boolean {
    return this.#driver?.readable ?? false;
  }

  /** One at a time. */
  async visit(sandbox: Sandbox, visit: Visit, stop: AbortSignal): Promise<Sighting> {
    const signal = AbortSignal.any([stop, AbortSignal.timeout(VISIT_MS)]);
    const driver = this.#driver?.readable ? this.#driver : await this.#start(sandbox, signal);
    this.#driver = driver;
    try {
      driver.write(`${JSON.stringify(visit)}\n`);
      const answer = z
        .union([sightingSchema, z.object({ failure: z.string() })])
        .parse(JSON.parse(await unlessAborted(nextLine(driver), signal)));
      if ("failure" in answer) throw new Error(`Chromium did not start: ${answer.failure}`);
      return answer;
    } catch (error) {
      driver.destroy();
      throw signal.aborted
        ? new Error(`The page did not answer within ${VISIT_MS / 1000} s, so the browser was closed.`)
        : error;
    }
  }

  /** Playwright is copied in only now, so that a run which opens no page pays nothing for it. */
  async #start(sandbox: Sandbox, signal: AbortSignal): Promise<Duplex> {
    const library = dirname(createRequire(packagePath("package.json")).resolve("playwright-core/package.json"));
    const { stdout: archive } = await execa("tar", ["-cC", library, "--exclude=./types", "--exclude=./lib/vite", "."], {
      encoding: "buffer",
      stripFinalNewline: false,
    });
    const copies = [
      [`mkdir -p ${HOME}/node_modules/playwright-core && tar -xC ${HOME}/node_modules/playwright-core`, archive],
      [`cat > ${HOME}/browser.cjs`, await readFile(packagePath("dist/browser.cjs"))],
    ] as const;
    for (const [command, stdin] of copies) {
      const { exitCode, stderr } = await sandbox.capture(command, {
        stdin,
        timeoutMs: VISIT_MS,
        maxBytes: 1000,
        signal,
      });
      if (exitCode !== 0) throw new Error(`The browser could not be set up: ${stderr.slice(-300)}`);
    }
    const driver = await sandbox.connect([process.execPath, `${HOME}/browser.cjs`, this.chromium], {
      NODE_OPTIONS: "",
    });
    // Flowing, it notices the driver's end between visits too.
    return driver.on("error", () => {}).resume();
  }
}

function nextLine(driver: Duplex): Promise<string> {
  const line = new Collector(MAX_ANSWER_BYTES);
  return new Promise((resolve, reject) => {
    const ended = () => reject(new Error("The browser has crashed. Open the page again."));
    const take = (chunk: Buffer) => {
      if (!line.add(chunk)) return void driver.destroy();
      if (!chunk.includes("\n")) return;
      driver.off("data", take).off("close", ended);
      resolve(line.bytes.toString());
    };
    driver.on("data", take).once("close", ended);
  });
}
