import type { Environment } from "../config/environment.ts";
import { KodyError } from "../errors.ts";

const LOOPBACK = "localhost,127.0.0.1,[::1]";

function proxyAddress(name: string, written: string): string {
  const address = !written || written.includes("://") ? written : `http://${written}`;
  if (!address || (URL.canParse(address) && /^https?:/i.test(address))) return address;
  throw new KodyError("settings", `${name} must be an http:// or https:// address.`);
}

/** Makes every call of this process follow `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`, which Node's `fetch` ignores. */
export async function followProxy(environment: Environment): Promise<void> {
  const setting = (name: string) => (environment[name.toLowerCase()] || environment[name] || "").trim();
  const httpProxy = proxyAddress("HTTP_PROXY", setting("HTTP_PROXY"));
  const httpsProxy = proxyAddress("HTTPS_PROXY", setting("HTTPS_PROXY")) || httpProxy;
  if (!httpsProxy) return;
  const exempt = setting("NO_PROXY")
    .split(/[\s,]+/)
    .filter(Boolean);
  const noProxy = exempt.includes("*") ? "*" : [...exempt, LOOPBACK].join(",");

  // In the bundle, a CommonJS library that is imported late has only its default export.
  const { EnvHttpProxyAgent, setGlobalDispatcher } = (await import("undici")).default;
  // Most proxies open tunnels to port 443 only, so plain HTTP is asked for as it is.
  setGlobalDispatcher(new EnvHttpProxyAgent({ httpProxy, httpsProxy, noProxy, proxyTunnel: false }));
  // The webhook relay and the clouds' sign-ins have clients of their own, which would miss what `.env` says.
  for (const [name, value] of Object.entries({ HTTP_PROXY: httpProxy, HTTPS_PROXY: httpsProxy, NO_PROXY: noProxy })) {
    if (value) Object.assign(process.env, { [name]: value, [name.toLowerCase()]: value });
  }
}
