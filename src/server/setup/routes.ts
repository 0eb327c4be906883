import { hash } from "node:crypto";
import formbody from "@fastify/formbody";
import helmet from "@fastify/helmet";
import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import { z } from "zod";
import { readChanges, storeChanges } from "../../config/changes.ts";
import type { Environment } from "../../config/environment.ts";
import type { BaseSettings } from "../../config/settings.ts";
import { readStoredSettings, storeSettings } from "../../config/stored-settings.ts";
import { webUrl, withoutEmpty } from "../../config/variables.ts";
import { toFailure } from "../../errors.ts";
import { assetRoutes } from "../assets.ts";
import { isSameSecret } from "../auth/token-check.ts";
import { sendHtml } from "../html.ts";
import { withHint } from "../http.ts";
import { ModelProblem, parseModels, testModels } from "../settings/model-test.ts";
import { checkAddress, HERE_PATH, HERE_TEXT } from "./address.ts";
import { filledIn, modelVariables, placementOf } from "./forms.ts";
import { CREATED_PATH, manifestFor, registrationUrl } from "./manifest.ts";
import { appPage, closedPage, confirmPage, donePage, failurePage, modelPage, RELOAD_WHEN_READY } from "./pages.ts";
import { createRegistrations } from "./registrations.ts";

/** The last page may be drawn as this server closes, from the styles that the browser has kept. */
const ASSETS_KEPT_MS = 24 * 3_600_000;

/** It has no `form-action`: one form goes to GitHub, and from there perhaps to a company's sign-in. */
const policy = {
  defaultSrc: ["'none'"],
  styleSrc: ["'self'"],
  imgSrc: ["'self'"],
  frameAncestors: ["'none'"],
  connectSrc: ["'self'"],
  scriptSrc: [`'sha256-${hash("sha256", RELOAD_WHEN_READY, "base64")}'`],
};

const querySchema = z.object({ token: z.string().catch(""), state: z.string().catch(""), code: z.string().catch("") });

export interface SetupOptions {
  settings: BaseSettings;
  /** As the operator gave it, without what set-up has stored. */
  environment: Environment;
  /** The secret in the printed link. Every request carries it, so there is no cookie for another site to ride on. */
  token: string;
  /** Called as set-up is finished by this link. */
  onFinish(): void;
}

/** The pages that make an App by GitHub's manifest flow and take a model's key. */
export async function setupRoutes(server: FastifyInstance, options: SetupOptions): Promise<void> {
  const { settings, token, onFinish } = options;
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

  server.get(HERE_PATH, async () => HERE_TEXT);

  server.get("/setup", withToken, async (request, reply) => {
    const soFar = await stored();
    if (soFar?.model) return sendHtml(reply, 200, donePage());
    if (soFar) return sendHtml(reply, 200, modelForm({ model: given.KODY_MODEL }));
    const scheme = request.headers["x-forwarded-proto"] === "https" ? "https" : "http";
    const values = { ...known, KODY_PUBLIC_URL: settings.publicUrl ?? `${scheme}://${request.host}` };
    return sendHtml(reply, 200, appPage(link("/setup/app"), values, isFixed));
  });

  server.post("/setup/app", withToken, async (request, reply) => {
    if (await stored()) return reply.redirect(link("/setup"), 303);
    const fields = { ...filledIn(request.body), ...fixed };
    try {
      const placement = placementOf(fields);
      const { publicUrl } = placement;
      const browserUrl = webUrl.catch(publicUrl).parse(request.headers.origin);
      const isSettled = isFixed("KODY_PUBLIC_URL") || [browserUrl, fields.confirmedAddress].includes(publicUrl);
      const doubt = isSettled ? undefined : await checkAddress(publicUrl);
      if (doubt)
        return sendHtml(reply, 400, appPage(link("/setup/app"), { ...fields, doubted: publicUrl }, isFixed, doubt));
      const state = await registrations.begin(placement);
      const manifest = await manifestFor(placement, browserUrl);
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
    if (!soFar || soFar.model) return reply.redirect(link("/setup"), 303);
    const fields = { ...filledIn(request.body), ...(given.KODY_MODEL && { model: given.KODY_MODEL.trim() }) };
    try {
      const model = modelVariables(fields, given);
      await testModels(parseModels(model.KODY_MODEL ?? ""), { ...given, ...model }, settings.serverConfig);
      // What the environment gives stays its own, so that removing it there removes it.
      const own = Object.fromEntries(Object.entries(model).filter(([name]) => !given[name]));
      // What was saved at /settings before Kody was set up anew would win over this form.
      const earlier = await readChanges(settings.settingsDir);
      if (earlier.revision > 0)
        await storeChanges(settings.settingsDir, { ...earlier, variables: {}, revision: Date.now() });
      onFinish();
      await storeSettings(settings.settingsDir, { ...soFar, model: own });
      return reply.redirect(link("/setup"), 303);
    } catch (error) {
      return sendHtml(reply, 400, modelForm(fields, describe(error)));
    }
  });
}

const describe = (error: unknown) => (error instanceof ModelProblem ? error.message : withHint(toFailure(error)));
