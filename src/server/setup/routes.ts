import { hash, randomBytes, timingSafeEqual } from "node:crypto";
import formbody from "@fastify/formbody";
import helmet from "@fastify/helmet";
import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import { z } from "zod";
import type { Environment } from "../../config/environment.ts";
import { githubUrls } from "../../config/github-urls.ts";
import type { BaseSettings } from "../../config/settings.ts";
import { readStoredSettings, storeSettings } from "../../config/stored-settings.ts";
import { withoutEmpty } from "../../config/variables.ts";
import { KodyError, toFailure } from "../../errors.ts";
import { createProber } from "../../models/prober.ts";
import { assetRoutes } from "../assets.ts";
import { appFormSchema, filledIn, modelVariables, parseForm } from "./forms.ts";
import {
  CREATED_PATH,
  convertCode,
  installationUrl,
  manifestFor,
  NOWHERE,
  type Placement,
  registrationUrl,
  webhookUrlFor,
} from "./manifest.ts";
import { appPage, closedPage, confirmPage, donePage, failurePage, modelPage } from "./pages.ts";

/** Where no webhook can arrive, the sweep's period is the time that a command takes to be seen. */
const FETCHING_SWEEP_MS = 10_000;

/** It has no `form-action`: one form goes to GitHub, and from there perhaps to a company's sign-in. */
const policy = { defaultSrc: ["'none'"], styleSrc: ["'self'"], imgSrc: ["'self'"], frameAncestors: ["'none'"] };

const querySchema = z.object({ token: z.string().catch(""), state: z.string().catch(""), code: z.string().catch("") });

export interface SetupOptions {
  settings: BaseSettings;
  /** As the operator gave it, without what set-up has stored. */
  environment: Environment;
  /** The secret in the printed link. Every request carries it, so there is no cookie for another site to ride on. */
  token: string;
  /** Called once the last page has been sent. */
  onFinished(): void;
}

/** The pages that make an App by GitHub's manifest flow and take a model's key. */
export async function setupRoutes(server: FastifyInstance, options: SetupOptions): Promise<void> {
  const { settings, token, onFinished } = options;
  const given = withoutEmpty(options.environment);
  const isFixed = (name: string) => Boolean(given[name] ?? (name === "GITHUB_SERVER_URL" && given.GITHUB_API_URL));
  const known: Environment = {
    GITHUB_SERVER_URL: settings.serverUrl,
    KODY_PUBLIC_URL: settings.publicUrl,
    WEBHOOK_PROXY_URL: settings.webhookProxyUrl,
  };
  const fixed = Object.fromEntries(Object.entries(known).filter(([name]) => isFixed(name)));
  const link = (path: string) => `${path}?token=${token}`;
  /** By the `state` that GitHub will send back. */
  const registrations = new Map<string, Placement>();
  const stored = () => readStoredSettings(settings.settingsDir);

  await server.register(helmet, {
    hsts: false,
    contentSecurityPolicy: { useDefaults: false, directives: policy },
    referrerPolicy: { policy: "strict-origin" },
  });
  await server.register(formbody);
  await server.register(assetRoutes);
  server.setNotFoundHandler((_request, reply) => send(reply, 503, closedPage()));
  server.setErrorHandler((error, _request, reply) => send(reply, 500, failurePage(describe(error))));

  const digest = (text: string) => hash("sha256", text, "buffer");
  const withToken = {
    async onRequest(request: FastifyRequest, reply: FastifyReply) {
      if (!timingSafeEqual(digest(querySchema.parse(request.query).token), digest(token)))
        await send(reply, 403, closedPage());
    },
  };
  const modelForm = (values: Environment, problem?: string) =>
    modelPage(link("/setup/model"), values, isFixed("KODY_MODEL"), problem);

  server.get("/setup", withToken, async (request, reply) => {
    if (await stored()) return send(reply, 200, modelForm({ model: given.KODY_MODEL }));
    const scheme = request.headers["x-forwarded-proto"] === "https" ? "https" : "http";
    const values = { ...known, KODY_PUBLIC_URL: settings.publicUrl ?? `${scheme}://${request.host}` };
    return send(reply, 200, appPage(link("/setup/app"), values, isFixed));
  });

  server.post("/setup/app", withToken, async (request, reply) => {
    if (await stored()) return reply.redirect(link("/setup"), 303);
    const fields = { ...filledIn(request.body), ...fixed };
    try {
      const form = parseForm(appFormSchema, fields);
      const placement = {
        organization: form.organization,
        serverUrl: form.GITHUB_SERVER_URL,
        publicUrl: form.KODY_PUBLIC_URL,
        proxyUrl: form.WEBHOOK_PROXY_URL,
      };
      const state = randomBytes(24).toString("hex");
      registrations.set(state, placement);
      const manifest = await manifestFor(placement, randomBytes(3).toString("hex"));
      return send(reply, 200, confirmPage(registrationUrl(placement, state), manifest, link("/setup")));
    } catch (error) {
      return send(reply, 400, appPage(link("/setup/app"), fields, isFixed, describe(error)));
    }
  });

  server.get(CREATED_PATH, async (request, reply) => {
    const { state, code } = querySchema.parse(request.query);
    const placement = registrations.get(state);
    if (!placement) return send(reply, 403, closedPage());
    try {
      if (!(await stored())) await storeSettings(settings.settingsDir, await register(placement, code));
      return reply.redirect(link("/setup"), 303);
    } catch (error) {
      return send(reply, 502, failurePage(describe(error), link("/setup")));
    }
  });

  async function register(placement: Placement, code: string) {
    const { serverUrl, apiUrl } = githubUrls({
      serverUrl: placement.serverUrl,
      apiUrl: given.GITHUB_API_URL?.trim() && settings.apiUrl,
    });
    const created = await convertCode(apiUrl, code);
    const app = {
      APP_ID: String(created.id),
      PRIVATE_KEY: created.pem,
      // Without one, no webhook is accepted: the sweep fetches them, and `kody doctor` says what to set.
      WEBHOOK_SECRET: created.webhook_secret ?? randomBytes(20).toString("hex"),
      GITHUB_CLIENT_ID: created.client_id,
      GITHUB_CLIENT_SECRET: created.client_secret,
      GITHUB_SERVER_URL: serverUrl,
      GITHUB_API_URL: apiUrl,
      KODY_PUBLIC_URL: placement.publicUrl,
      ...(placement.proxyUrl && { WEBHOOK_PROXY_URL: placement.proxyUrl }),
      ...(webhookUrlFor(placement) === NOWHERE && { KODY_SWEEP_MS: String(FETCHING_SWEEP_MS) }),
    };
    return { app, installUrl: installationUrl(serverUrl, created.slug) };
  }

  server.post("/setup/model", withToken, async (request, reply) => {
    const soFar = await stored();
    if (!soFar) return reply.redirect(link("/setup"), 303);
    const fields = { ...filledIn(request.body), ...(given.KODY_MODEL && { model: given.KODY_MODEL.trim() }) };
    try {
      const model = modelVariables(fields, given);
      const prober = createProber({ ...given, ...model }, settings.serverConfig);
      const result = await prober.probe(prober.models[0] ?? "");
      if (!result.ok) throw new KodyError("model", result.problem, { hint: result.fix });
      // What the environment gives stays its own, so that removing it there removes it.
      const own = Object.fromEntries(Object.entries(model).filter(([name]) => !given[name]));
      await storeSettings(settings.settingsDir, { ...soFar, model: own });
      if (reply.raw.closed) onFinished();
      else reply.raw.once("close", onFinished);
      return send(reply, 200, donePage(result.model, soFar.installUrl));
    } catch (error) {
      return send(reply, 400, modelForm(fields, describe(error)));
    }
  });
}

function send(reply: FastifyReply, status: number, page: string): FastifyReply {
  return reply.code(status).type("text/html; charset=utf-8").header("cache-control", "no-store").send(page);
}

function describe(error: unknown): string {
  const { message, hint } = toFailure(error);
  return [message, hint].filter(Boolean).join(" ");
}
