import type { Logger } from "pino";
import { z } from "zod";
import type { Environment } from "../config/environment.ts";
import type { ServerConfig } from "../config/server-config.ts";
import { within } from "../deadline.ts";
import { KodyError } from "../errors.ts";
import type { Reasoning } from "./adapters/adapter.ts";
import { Caller } from "./caller.ts";
import type { FaultKind } from "./classify.ts";
import { createClients } from "./clients/index.ts";
import { parseHeaders } from "./endpoints.ts";
import { FallbackModels } from "./fallback.ts";
import { defaultTimings, fixFor, lastingReason, type Timings } from "./policy.ts";
import { checkPrices } from "./prices.ts";
import { type Failure, type ProbeResult, probeModel, type TrialResult, tryModel } from "./probe.ts";
import { parseSpec } from "./providers.ts";
import { parseSpecs, type Selection, selectReasoning, selectTargets } from "./selection.ts";
import { type Operator, resolveSpec, type Target } from "./targets.ts";
import type { Cooldowns, ModelEvents, Models } from "./types.ts";

export type { ProbeResult, TrialResult } from "./probe.ts";
export { providerPresets } from "./providers.ts";

export interface ModelCatalog {
  /** `KODY_MODEL`, each as `provider/model`. */
  operatorModels: string[];
  /** Every key's value, for redaction. */
  secrets: string[];
  /** Throws at once, naming the setting, when no model can ever work. */
  select(selection: Selection & ModelEvents): Models;
  probe(spec: string, signal?: AbortSignal): Promise<ProbeResult>;
  /** A two-turn task of about 12,000 input tokens, which shows reasoning, cache hits and cost. */
  trial(spec: string, signal?: AbortSignal): Promise<TrialResult>;
}

interface CatalogOptions {
  environment: Environment;
  serverConfig: ServerConfig;
  cooldowns: Cooldowns;
  /** Hears of each reply, and of each refusal that lasts until a person acts. */
  noteAnswer?(model: string, refusal: string | undefined): Promise<void>;
  log: Pick<Logger, "warn">;
  timings?: Partial<Timings>;
}

const probeIdleMs = 60_000;
const probeMs = 300_000;

function readIdleMs(environment: Environment): number {
  const written = environment.KODY_MODEL_IDLE_MS?.trim() || defaultTimings.idleMs;
  // Node's fetch gives up by itself after five silent minutes.
  const parsed = z.coerce.number().int().min(1).max(300_000).safeParse(written);
  if (parsed.success) return parsed.data;
  throw new KodyError("settings", "KODY_MODEL_IDLE_MS must be a whole number of milliseconds, from 1 to 300000.");
}

function readSecrets({ environment, serverConfig }: Operator): string[] {
  const named = (pattern: RegExp) => Object.keys(environment).filter((name) => pattern.test(name));
  const keys = [
    ...named(/_API_KEY$|^AWS_(SECRET_ACCESS_KEY|SESSION_TOKEN|BEARER_TOKEN_BEDROCK)$|^AZURE_CLIENT_SECRET$/),
    ...serverConfig.endpoints.map(({ apiKeyEnvVar }) => apiKeyEnvVar),
  ].map((name) => environment[name]?.trim() ?? "");
  const inHeaders = named(/_HEADERS$/)
    .flatMap((name) => Object.entries(parseHeaders(environment[name]) ?? {}))
    .flatMap(([name, value]) =>
      /auth|key|token|secret|cookie/i.test(name) ? value.replace(/^(Bearer|Basic) /i, "") : [],
    );
  // A local server's key is often a plain word such as "ollama", and redacting that would mangle ordinary text.
  return [...new Set([...keys, ...inHeaders])].filter((key) => key.length >= 8);
}

export function createModelCatalog(options: CatalogOptions): ModelCatalog {
  const { environment, serverConfig, cooldowns, log } = options;
  const models = parseSpecs({ text: environment.KODY_MODEL ?? "", setting: "KODY_MODEL", code: "settings" });
  checkPrices(serverConfig.prices);
  const operator = { environment, serverConfig, models };
  const timings = { ...defaultTimings, idleMs: readIdleMs(environment), ...options.timings };
  const clientFor = createClients(environment);

  /** So that the first request does not wait for its SDK. A failure shows again when the model is called. */
  function preload(target: Target | undefined): void {
    if (target) clientFor(target.endpoint).catch((err) => log.warn({ err }, "model client not loaded"));
  }

  function onAnswer({ name }: Target, kind: "reply" | FaultKind): void {
    const refusal = kind === "reply" ? undefined : lastingReason(kind);
    if (kind === "reply" || refusal)
      options.noteAnswer?.(name, refusal).catch((err) => log.warn({ err }, "a model's answer was not noted"));
  }

  function callerFor(
    target: Target,
    idleMs: number,
    events: Pick<ModelEvents, "onNotice" | "onUnfinished">,
    reasoning?: Reasoning,
  ): Caller {
    return new Caller({
      target,
      client: () => clientFor(target.endpoint),
      prices: serverConfig.prices,
      idleMs,
      reasoning,
      ...events,
    });
  }

  async function examine<Result extends ProbeResult | TrialResult>(
    text: string,
    test: (caller: Caller, signal: AbortSignal) => Promise<Result>,
    signal = new AbortController().signal,
  ): Promise<Result | Failure> {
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
      const fix = "Correct that in Kody's environment or .env file.";
      return { ok: false, model: spec.spec, problem: `${target.problem}.`, fix };
    }
    const caller = callerFor(target, Math.min(timings.idleMs, probeIdleMs), { onNotice() {}, onUnfinished() {} });
    // Keep-alives alone could go on for ever.
    const done = new AbortController();
    const result = await within(probeMs, test(caller, AbortSignal.any([signal, done.signal])));
    done.abort();
    if (result !== "late") {
      const kind = result.ok ? "reply" : result.fault?.kind;
      if (kind) onAnswer(target, kind);
      return result;
    }
    const problem = `${spec.spec} did not finish in ${probeMs / 1000} s.`;
    return { ok: false, model: spec.spec, problem, fix: fixFor(target, "outage") };
  }

  preload(models.map((spec) => resolveSpec(spec, operator)).find((it) => "endpoint" in it));

  return {
    operatorModels: models.map(({ spec }) => spec),
    secrets: readSecrets(operator),

    select({ onNotice, onSwitch, onUnfinished, reserve, ...selection }) {
      const { targets, notices } = selectTargets(selection, operator);
      for (const notice of notices) onNotice(notice);
      preload(targets[0]);
      const reasoning = selectReasoning(selection);
      const callers = targets
        .filter((target, index) => targets.findIndex((it) => it.cooldownKey === target.cooldownKey) === index)
        .map((target) => callerFor(target, timings.idleMs, { onNotice, onUnfinished }, reasoning));
      return new FallbackModels(callers, {
        cooldowns,
        onAnswer,
        timings,
        log,
        onNotice,
        onSwitch,
        onUnfinished,
        reserve,
      });
    },

    probe: (spec, signal) => examine(spec, probeModel, signal),
    trial: (spec, signal) => examine(spec, tryModel, signal),
  };
}
