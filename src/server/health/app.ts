import { createAppAuth } from "@octokit/auth-app";
import { z } from "zod";
import { type BaseSettings, readAppCredentials } from "../../config/settings.ts";
import { toFailure } from "../../errors.ts";
import { count } from "../../figures.ts";
import { statusOf } from "../../github/failure.ts";
import { servedOwners } from "../../github/installations.ts";
import { createTransport, linkParameter, parseAnswer, type Query } from "../../github/transport.ts";
import type { Services } from "../../services/services.ts";
import { exchangeCode } from "../auth/github-user.ts";
import { appNameSchema, installationUrl, NOWHERE, readAppFile } from "../setup/manifest.ts";
import { WEBHOOK_PATH } from "../webhooks.ts";
import { type Check, type Finding, fail, failureOf, note, ok } from "./finding.ts";
import type { Installation } from "./types.ts";

const DELIVERIES_READ = 20;

const permissionsSchema = z.record(z.string(), z.string());
const appSchema = appNameSchema.extend({
  permissions: permissionsSchema,
  events: z.array(z.string()),
});
const installationSchema = z.object({
  account: z.object({ login: z.string().optional() }).nullable(),
  html_url: z.string(),
  permissions: permissionsSchema,
  suspended_at: z.string().nullable(),
});
const deliverySchema = z.object({ status: z.string(), status_code: z.number() });

type App = z.infer<typeof appSchema>;
type Get = <T>(path: string, schema: z.ZodType<T>, query?: Query) => Promise<{ value: T; link: string | undefined }>;

/** The credentials, then what GitHub says of the App. */
export async function checkApp(settings: BaseSettings): Promise<Check[]> {
  const checks: Check[] = [];
  for await (const [name, finding] of findAboutApp(settings)) checks.push({ name, ...finding });
  return checks;
}

export async function findInstallation({ github, settings }: Services): Promise<Installation> {
  if ((await servedOwners(github)).length > 0) return { installUrl: undefined };
  const { slug, owner } = await github.identity();
  return { installUrl: installationUrl(settings.serverUrl, { slug, owner: { login: owner } }) };
}

/** GitHub looks at the client's credentials before the code, so a code that it never gave tests them. */
async function checkSignIn(serverUrl: string, client_id: string, client_secret: string): Promise<Finding> {
  const answer = await exchangeCode(serverUrl, { client_id, client_secret, code: "kody-doctor" }).catch(toFailure);
  if (answer instanceof Error) return note(`The client secret could not be tested. ${answer.message}`);
  if (!("error" in answer) || answer.error !== "incorrect_client_credentials")
    return ok("GitHub takes the client secret");
  return fail(
    "GitHub refuses the client id or its secret, so nobody can sign in with GitHub.",
    "Generate a client secret in the App's settings, set GITHUB_CLIENT_ID and GITHUB_CLIENT_SECRET, and restart Kody.",
  );
}

async function* findAboutApp(settings: BaseSettings): AsyncGenerator<[string, Finding]> {
  if (!settings.isSetUp) {
    const fix = "Run `kody serve` and open the link that it prints, or set APP_ID, PRIVATE_KEY and WEBHOOK_SECRET.";
    return yield ["App", fail("Kody is not set up yet.", fix)];
  }
  try {
    const { id, privateKey, clientId, clientSecret } = await readAppCredentials(settings.environment);
    const { token } = await createAppAuth({ appId: id, privateKey })({ type: "app" });
    const transport = createTransport(settings.apiUrl);
    const get: Get = async (path, schema, query) => {
      const { data, link } = await transport({ method: "GET", path, query }, token);
      return { value: parseAnswer(schema, data, path), link };
    };

    const { value: app } = await get("/app", appSchema);
    yield ["App", ok(`${app.slug}, on ${settings.serverUrl}`)];
    if (!clientId || !clientSecret) {
      const fix = "To let your team sign in with GitHub, set GITHUB_CLIENT_ID and GITHUB_CLIENT_SECRET.";
      yield ["App", note("Only the admin token signs in to the dashboard.", fix)];
    } else yield ["Sign-in", await checkSignIn(settings.serverUrl, clientId, clientSecret)];
    const { default_permissions: wanted, default_events } = await readAppFile();
    const where = "in the App's settings on GitHub, under Permissions & events";
    const lacking = missingPermissions(app.permissions, wanted);
    yield [
      "Permissions",
      lacking ? fail(`The App lacks ${lacking}.`, `Add that ${where}.`) : ok("all that app.yml lists"),
    ];
    const unheard = default_events.filter((event) => !app.events.includes(event)).join(", ");
    yield [
      "Events",
      unheard ? fail(`The App does not get ${unheard}.`, `Subscribe ${where}.`) : ok("all that app.yml lists"),
    ];
    for (const finding of await checkInstallations(get, app, settings)) yield ["Installations", finding];
    yield ["Deliveries", await checkDeliveries(get, settings)];
  } catch (error) {
    const status = statusOf(error) ?? 0;
    if (status >= 500)
      return yield ["App", failureOf(error, "GitHub is failing. Commands wait, and Kody keeps trying.")];
    const fix = [401, 404].includes(status)
      ? `Check that APP_ID and the private key belong to one App on ${settings.serverUrl}, and that this machine's clock is right.`
      : `Check GITHUB_API_URL, and that this machine can reach ${settings.apiUrl}.`;
    yield ["App", failureOf(error, fix)];
  }
}

function missingPermissions(held: Record<string, string>, wanted: Record<string, string>): string {
  const rank = (level = "") => ["read", "write", "admin"].indexOf(level);
  return Object.entries(wanted)
    .flatMap(([name, level]) => (rank(held[name]) < rank(level) ? `${name}: ${level}` : []))
    .join(", ");
}

async function checkInstallations(get: Get, app: App, settings: BaseSettings): Promise<Finding[]> {
  const allowed = settings.allowedOwners ?? [app.owner?.login?.toLowerCase()];
  const findings: Finding[] = [];
  let served = 0;
  for (let page: string | undefined = "1"; page; ) {
    const answer = await get("/app/installations", z.array(installationSchema), { per_page: 100, page });
    page = linkParameter(answer.link, "next", "page");
    for (const { account, html_url, permissions, suspended_at } of answer.value) {
      const owner = account?.login ?? "An enterprise";
      if (!allowed.includes("*") && !allowed.includes(owner.toLowerCase())) {
        findings.push(
          note(`${owner} has installed it, and is not served.`, `To serve ${owner}, list it in KODY_ALLOWED_OWNERS.`),
        );
        continue;
      }
      const lacking = missingPermissions(permissions, app.permissions);
      if (suspended_at) findings.push(fail(`${owner} has suspended it.`, `Unsuspend it at ${html_url}`));
      else if (lacking) findings.push(fail(`${owner} has not accepted ${lacking}.`, `Accept that at ${html_url}`));
      else served++;
    }
  }
  if (served > 0) return [ok(`serves ${count(served, "account")}`), ...findings];
  if (findings.length > 0) return findings;
  return [note("The App is not installed anywhere yet.", `Install it at ${installationUrl(settings.serverUrl, app)}`)];
}

async function checkDeliveries(get: Get, { publicUrl }: BaseSettings): Promise<Finding> {
  const address = `${publicUrl ?? "Kody's public address, followed by "}${WEBHOOK_PATH}`;
  const fixAddress = `In the App's settings, make the webhook active and set its URL to ${address}, or to WEBHOOK_PROXY_URL.`;
  let url: string | undefined;
  try {
    url = (await get("/app/hook/config", z.object({ url: z.string().optional() }))).value.url;
  } catch (error) {
    if (statusOf(error) !== 404) throw error;
  }
  if (!url) return fail("The App has no webhook, so GitHub keeps no events for it.", fixAddress);

  const { value: latest } = await get("/app/hook/deliveries", z.array(deliverySchema), { per_page: DELIVERIES_READ });
  const arrived = ({ status_code }: { status_code: number }) => status_code >= 200 && status_code < 300;
  const [last] = latest;
  if (url === NOWHERE) {
    if (last) return ok("GitHub cannot reach Kody, so Kody fetches the events that it lists");
    return note(
      "GitHub cannot reach Kody, and lists no event for it to fetch.",
      "Comment on an issue, and check again in a few minutes. If there is still none, make a smee.io channel the App's webhook URL and WEBHOOK_PROXY_URL.",
    );
  }
  if (!last) return ok("none yet");
  if (arrived(last)) return ok(`the latest arrived, and ${latest.filter(arrived).length} of the last ${latest.length}`);
  const fixes: Record<number, string> = {
    400: "Give the App's webhook the secret that WEBHOOK_SECRET holds.",
    503: "Kody was not ready. Check that its Redis is up and its set-up is finished.",
  };
  return fail(
    `The latest one failed: ${last.status}.`,
    fixes[last.status_code] ?? `Check that Kody is running. ${fixAddress}`,
  );
}
