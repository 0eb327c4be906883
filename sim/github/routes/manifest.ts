import { randomBytes } from "node:crypto";
import { z } from "zod";
import { install } from "../installations.ts";
import type { Account } from "../model.ts";
import { formPage, loginSchema, notice, redirectWith } from "../pages.ts";
import { created, found, Refusal } from "../reply.ts";
import { type Call, input, param, query, type Route, route } from "../route.ts";
import { appView } from "../views/accounts.ts";

const codeLifeMs = 3_600_000;

const manifestSchema = z.strictObject({
  name: z.string().max(34).optional(),
  url: z.url(),
  description: z.string().optional(),
  hook_attributes: z.object({ url: z.url(), active: z.boolean().optional() }),
  redirect_url: z.url(),
  callback_urls: z.array(z.url()).max(10).default([]),
  setup_url: z.url().optional(),
  public: z.boolean().optional(),
  default_events: z.array(z.string()).default([]),
  default_permissions: z.record(z.string(), z.enum(["read", "write"])).default({}),
  request_oauth_on_install: z.boolean().optional(),
  setup_on_update: z.boolean().optional(),
});
type Manifest = z.infer<typeof manifestSchema>;

const formSchema = z.object({
  manifest: z.string(),
  state: z.string().optional(),
  name: z.string().trim().min(1).optional(),
});

function parseManifest(call: Call, text: string): Manifest {
  let body: unknown;
  try {
    body = JSON.parse(text);
  } catch {
    throw new Refusal(422, "The manifest is not JSON.");
  }
  return input({ ...call, body }, manifestSchema);
}

/** The simulator has one App. A manifest registers it anew: its id and secrets stay, and the rest is the manifest's. */
export function manifestRoutes(): Route[] {
  const codes = new Map<string, { manifest: Manifest; name: string; owner: Account; expiresAtMs: number }>();
  let setupUrl: string | undefined;

  function register(call: Call, owner: Account) {
    const { manifest: text, name, state = query(call, "state") ?? "" } = input(call, formSchema);
    const manifest = parseManifest(call, text);
    if (!name) {
      const field = { label: "GitHub App name", name: "name", value: manifest.name };
      const hidden = { manifest: text, state };
      return formPage({
        title: "Create GitHub App",
        action: call.url.pathname,
        hidden,
        field,
        button: "Create GitHub App",
      });
    }
    const code = randomBytes(20).toString("hex");
    codes.set(code, { manifest, name, owner, expiresAtMs: call.hub.nowMs() + codeLifeMs });
    return redirectWith(manifest.redirect_url, { code, state });
  }

  function convert(call: Call) {
    const { hub } = call;
    const pending = codes.get(param(call, "code"));
    const { manifest, name, owner } = found(pending && pending.expiresAtMs > hub.nowMs() && pending);
    codes.delete(param(call, "code"));
    const slug = name
      .toLowerCase()
      .replace(/[^a-z\d]+/g, "-")
      .replace(/^-|-$/g, "");
    const permissions = { ...manifest.default_permissions, metadata: "read" };
    Object.assign(hub.app, {
      name,
      slug,
      owner,
      permissions,
      events: manifest.default_events,
      isPrivate: !manifest.public,
    });
    hub.webhooks.url = manifest.hook_attributes.active === false ? undefined : manifest.hook_attributes.url;
    hub.callbackUrls = manifest.callback_urls;
    setupUrl = manifest.setup_url;
    const secrets = { client_secret: hub.clientSecret, webhook_secret: hub.webhooks.secret, pem: hub.keys.privateKey };
    return created({ ...appView(hub, hub.app), ...secrets });
  }

  function installPage(call: Call) {
    const { app } = call.hub;
    found(param(call, "slug") === app.slug);
    const field = { label: "Account", name: "login", value: app.owner.login };
    const hidden = { state: query(call, "state") ?? "" };
    return formPage({
      title: `Install ${app.name}`,
      action: `/apps/${app.slug}/installations/new`,
      hidden,
      field,
      button: "Install",
    });
  }

  return [
    route("POST /settings/apps/new", (call) => register(call, call.hub.app.owner)),
    route("POST /organizations/{org}/settings/apps/new", (call) =>
      register(call, call.hub.account(param(call, "org"), "Organization")),
    ),
    route("POST /app-manifests/{code}/conversions", convert),
    route("GET /apps/{slug}/installations/new", installPage),
    // Enterprise Server's address for the same page.
    route("GET /github-apps/{slug}/installations/new", installPage),
    route("POST /apps/{slug}/installations/new", (call) => {
      const { hub } = call;
      const { login, state } = input(call, z.object({ login: loginSchema, state: z.string().optional() }));
      const account = hub.account(login);
      const { id } = install(
        hub,
        account,
        [...hub.repos.values()].filter(({ owner }) => owner === account),
        account,
      );
      if (!setupUrl) return notice(`${hub.app.name} is installed on ${login}`);
      return redirectWith(setupUrl, { installation_id: String(id), setup_action: "install", state });
    }),
  ];
}
