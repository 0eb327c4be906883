import type { Logger } from "pino";
import { SmeeClient } from "smee-client";

const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 15_000;

/** `WEBHOOK_PROXY_URL`: passes a smee channel's deliveries to the webhook route, which checks their signatures. */
export function startRelay(source: string, target: string, log: Logger) {
  let client: SmeeClient;
  let timer: NodeJS.Timeout | undefined;
  let failures = 0;

  // The client gives up for good at an HTTP error, so each failure gets a new one.
  function connect(): void {
    const current = new SmeeClient({
      source,
      target,
      queryForwarding: false,
      // Its lines name the channel, and whoever knows that can read every event.
      logger: { info() {}, error() {} },
      // Its dispatcher follows HTTP_PROXY, which is the way to the channel and not to this machine.
      fetch: (url: URL, init: RequestInit) => (init.method === "POST" ? forward(url, init) : fetch(url, init)),
    });
    current.onopen = () => {
      failures = 0;
      log.info("listening to WEBHOOK_PROXY_URL");
    };
    current.onerror = ({ message }) => {
      if (failures === 0) log.warn({ reason: message }, "WEBHOOK_PROXY_URL cannot be reached; trying again");
      // It plans its own retry once this returns, which stopping it then calls off.
      queueMicrotask(() => current.stop());
      timer = setTimeout(connect, Math.min(FIRST_RETRY_MS * 2 ** failures++, LONGEST_RETRY_MS));
    };
    current.start().catch(() => {});
    client = current;
  }

  async function forward(url: URL, { body, headers }: RequestInit): Promise<Response> {
    const own = Object.entries(headers ?? {}).filter(([name]) => /^(x-github-|x-hub-|content-type$)/i.test(name));
    const response = await fetch(url, { method: "POST", body, headers: Object.fromEntries(own) });
    if (!response.ok) log.warn({ status: response.status }, "a relayed webhook was not accepted");
    await response.arrayBuffer();
    return response;
  }

  connect();
  return {
    stop() {
      clearTimeout(timer);
      return client.stop();
    },
  };
}
