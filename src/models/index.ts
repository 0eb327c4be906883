import type { Logger } from "pino";
import { z } from "zod";
import type { Environment } from "../config/environment.ts";
import type { ServerConfig } from "../config/server-config.ts";
import { KodyError } from "../errors.ts";
import type { Adapter, Reasoning } from "./adapters/adapter.ts";
import { Caller } from "./caller.ts";
import { FallbackModels } from "./fallback.ts";
import { defaultTimings, type Timings } from "./policy.ts";
import { checkPrices } from "./prices.ts";
import { type ProbeResult, probeModel } from "./probe.ts";
import { type Protocol, parseSpec } from "./providers.ts";
import { parseSpecs, type Selection, selectReasoning, selectTargets } from "./selection.ts";
import { type Endpoint, type Operator, resolveSpec, type Target } from "./targets.ts";
import type { Cooldowns, ModelEvents, Models } from "./types.ts";

export type { ProbeResult } from "./probe.ts";
export { providerPresets } from "./providers.ts";

export interface ModelCatalog {
  /** `KODY_MODEL`, each as `provider/model`. */
  operatorModels: string[];
  /** Every key's value, for redaction. */
  secrets: string[];
  /** Throws at once, naming the setting, when no model can ever work. */
  select(selection: Selection & ModelEvents): Models;
  probe(spec: string, signal?: AbortSignal): Promise<ProbeResult>;
}

interface CatalogOptions {
  environment: Environment;
  serverConfig: ServerConfig;
  cooldowns: Cooldowns;
  log: Pick<Logger, "warn">;
  timings?: Partial<Timings>;
}

/** Imported on demand, since each SDK costs start-up time and memory. */
const adapterModules: Record<Protocol, () => Promise<{ createAdapter(endpoint: Endpoint): Adapter }>> = {
  chat: () => import("./adapters/chat.ts"),
  responses: () => import("./adapters/responses.ts"),
  messages: () => import("./adapters/messages.ts"),
};

const probeIdleMs = 60_000;

function readIdleMs(environment: Environment): number {
  const written = environment.KODY_MODEL_IDLE_MS?.trim() || defaultTimings.idleMs;
  // Node's fetch gives up by itself after five silent minutes.
  const parsed = z.coerce.number().int().min(1).max(300_000).safeParse(written);
  if (parsed.success) return parsed.data;
  throw new KodyError("settings", "KODY_MODEL_IDLE_MS must be a whole number of milliseconds, from 1 to 300000.");
}

function readSecrets({ environment, serverConfig }: Operator): string[] {
  const names = [
    ...Object.keys(environment).filter((name) => name.endsWith("_API_KEY")),
    ...serverConfig.endpoints.map(({ apiKeyEnvVar }) => apiKeyEnvVar),
  ];
  // A local server's key is often a plain word such as "ollama", and redacting that would mangle ordinary text.
  return [...new Set(names.map((name) => environment[name]?.trim() ?? ""))].filter((key) => key.length >= 8);
}

export function createModelCatalog(options: CatalogOptions): ModelCatalog {
  const { environment, serverConfig, cooldowns, log } = options;
  const models = parseSpecs({ text: environment.KODY_MODEL ?? "", setting: "KODY_MODEL", code: "settings" });
  checkPrices(serverConfig.prices);
  const operator = { environment, serverConfig, models };
  const timings = { ...defaultTimings, idleMs: readIdleMs(environment), ...options.timings };
  const adapters = new Map<string, Promise<Adapter>>();

  function adapterFor({ endpoint }: Target): Promise<Adapter> {
    const key = `${endpoint.protocol} ${endpoint.baseURL} ${endpoint.keyVariable}`;
    const adapter = adapters.get(key) ?? adapterModules[endpoint.protocol]().then((it) => it.createAdapter(endpoint));
    adapters.set(key, adapter);
    return adapter;
  }

  /** So that the first request does not wait for its SDK. A failure shows again when the model is called. */
  function preload(target: Target | undefined): void {
    if (target) adapterFor(target).catch((err) => log.warn({ err }, "model client not loaded"));
  }

  function callerFor(
    target: Target,
    idleMs: number,
    events: Pick<ModelEvents, "onNotice" | "onUnfinished">,
    reasoning?: Reasoning,
  ): Caller {
    return new Caller({
      target,
      adapter: () => adapterFor(target),
      prices: serverConfig.prices,
      idleMs,
      reasoning,
      ...events,
    });
  }

  preload(models.map((spec) => resolveSpec(spec, operator)).find((it) => "endpoint" in it));

  return {
    operatorModels: models.map(({ spec }) => spec),
    secrets: readSecrets(operator),

    select({ onNotice, onSwitch, onUnfinished, ...selection }) {
      const { targets, notices } = selectTargets(selection, operator);
      for (const notice of notices) onNotice(notice);
      preload(targets[0]);
      const reasoning = selectReasoning(selection);
      const callers = targets
        .filter((target, index) => targets.findIndex((it) => it.cooldownKey === target.cooldownKey) === index)
        .map((target) => callerFor(target, timings.idleMs, { onNotice, onUnfinished }, reasoning));
      return new FallbackModels(callers, { cooldowns, timings, log, onNotice, onSwitch });
    },

    async probe(text, signal = new AbortController().signal) {
      const spec = parseSpec(text);
      if (!spec) {
        return {
          ok: false,
          model: text,
          problem: "That is not provider/model.",
          fix: "Write it like anthropic/claude-sonnet-5-5.",
        };
      }
      const target = resolveSpec(spec, { ...operator, models: [spec] });
      if ("problem" in target) {
        return {
          ok: false,
          model: spec.spec,
          problem: `${target.problem}.`,
          fix: "Correct that in Kody's environment or .env file.",
        };
      }
      return probeModel(
        callerFor(target, Math.min(timings.idleMs, probeIdleMs), { onNotice() {}, onUnfinished() {} }),
        signal,
      );
    },
  };
}
