import { finished } from "node:stream/promises";
import formbody from "@fastify/formbody";
import helmet from "@fastify/helmet";
import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import { z } from "zod";
import type { Environment } from "../../config/environment.ts";
import type { BaseSettings } from "../../config/settings.ts";
import { readStoredSettings, storeSettings } from "../../config/stored-settings.ts";
import { webUrl, withoutEmpty } from "../../config/variables.ts";
import { KodyError, toFailure } from "../../errors.ts";
import { createProber } from "../../models/prober.ts";
import { assetRoutes } from "../assets.ts";
import { isSameSecret } from "../auth/token-check.ts";
import { sendHtml } from "../html.ts";
import { withHint } from "../http.ts";
import { filledIn, modelVariables, placementOf } from "./forms.ts";
import { CREATED_PATH, manifestFor, registrationUrl } from "./manifest.ts";
import { appPage, closedPage, confirmPage, donePage, failurePage, modelPage } from "./pages.ts";
import { createRegistrations } from "./registrations.ts";

/** The last page is drawn after this server has closed, from the styles that the browser has kept. */
const ASSETS_KEPT_MS = 24 * 3_600_000;

/** It has no `form-action`: one form goes to GitHub, and from there perhaps to a company's sign-in. */
const policy = { defaultSrc: ["'none'"], styleSrc: ["'self'"], imgSrc: ["'self'"], frameAncestors: ["'none'"] };

const querySchema = z.object({ token: z.string().catch(""), state: z.string().catch(""), code: z.string().catch("") });

export interface SetupOptions {
  settings: BaseSettings;
  /** As the operator gave it, without what set-up has stored. */
  environment: Environment;
  /** The secret in the printed link. Every request carries it, so there is no cookie for another site to ride on. */
  token: string;
  /** Asks that the server stay open until the last page has been sent. */
  holdOpen(until: Promise<unknown>): void;
}

/** The pages that make an App by GitHub's manifest flow and take a model's key. */
export async function setupRoutes(server: FastifyInstance, options: SetupOptions): Promise<void> {
  const { settings, token, holdOpen } = options;
  const given = withoutEmpty(options.environment);
  const isFixed = (name: string) => Boolean(given[name] ?? (name === "GITHUB_SERVER_URL" && given.GITHUB_API_URL));
  const known: Environment = {
    GITHUB_SERVER_URL: settings.serverUrl,
    KODY_PUBLIC_URL: settings.publicUrl,
    WEBHOOK_PROXY_URL: settings.webhookProxyUrl,
  };
  const fixed = Object.fromEntries(Object.entries(known).filter(([name]) => isFixed(name)));
  const link = (path: string) => `${path}?token=${token}`;
  const registrations = createRegistrations(settings, given);
  const stored = () => readStoredSettings(settings.settingsDir);

  await server.register(helmet, {
    hsts: false,
    contentSecurityPolicy: { useDefaults: false, directives: policy },
    referrerPolicy: { policy: "strict-origin" },
  });
  await server.register(formbody);
  await server.register(assetRoutes, { maxAge: ASSETS_KEPT_MS });
  server.setNotFoundHandler((_request, reply) => sendHtml(reply, 503, closedPage()));
  server.setErrorHandler((error, _request, reply) => sendHtml(reply, 500, failurePage(describe(error))));

  const withToken = {
    async onRequest(request: FastifyRequest, reply: FastifyReply) {
      if (!isSameSecret(querySchema.parse(request.query).token, token)) await sendHtml(reply, 403, closedPage());
    },
  };
  const modelForm = (values: Environment, problem?: string) =>
    modelPage(link("/setup/model"), values, isFixed("KODY_MODEL"), problem);

  server.get("/setup", withToken, async (request, reply) => {
    if (await stored()) return sendHtml(reply, 200, modelForm({ model: given.KODY_MODEL }));
    const scheme = request.headers["x-forwarded-proto"] === "https" ? "https" : "http";
    const values = { ...known, KODY_PUBLIC_URL: settings.publicUrl ?? `${scheme}://${request.host}` };
    return sendHtml(reply, 200, appPage(link("/setup/app"), values, isFixed));
  });

  server.post("/setup/app", withToken, async (request, reply) => {
    if (await stored()) return reply.redirect(link("/setup"), 303);
    const fields = { ...filledIn(request.body), ...fixed };
    try {
      const placement = placementOf(fields);
      const state = await registrations.begin(placement);
      const manifest = await manifestFor(placement, webUrl.catch(placement.publicUrl).parse(request.headers.origin));
      return sendHtml(reply, 200, confirmPage(registrationUrl(placement, state), manifest, link("/setup")));
    } catch (error) {
      return sendHtml(reply, 400, appPage(link("/setup/app"), fields, isFixed, describe(error)));
    }
  });

  server.get(CREATED_PATH, async (request, reply) => {
    const { state, code } = querySchema.parse(request.query);
    const placement = await registrations.find(state);
    if (!placement) return sendHtml(reply, 403, closedPage());
    try {
      await registrations.complete(placement, code);
      return reply.redirect(link("/setup"), 303);
    } catch (error) {
      return sendHtml(reply, 502, failurePage(describe(error), link("/setup")));
    }
  });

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
      holdOpen(finished(reply.raw).catch(() => {}));
      await storeSettings(settings.settingsDir, { ...soFar, model: own });
      return sendHtml(reply, 200, donePage(result.model, soFar.installUrl));
    } catch (error) {
      return sendHtml(reply, 400, modelForm(fields, describe(error)));
    }
  });
}

const describe = (error: unknown) => withHint(toFailure(error));
