// The web process of `kody serve --role all`.
import { once } from "node:events";
import type { Settings } from "../config/settings.ts";
import { KodyError } from "../errors.ts";
import { locatePrivateRedis } from "../store/private-redis.ts";
import { startHttp } from "./http.ts";
import { startLog } from "./log.ts";
import { startParts } from "./parts.ts";
import { followProxy } from "./proxy.ts";
import type { WebOrder, WebReport } from "./web-process.ts";
import { wire } from "./wiring.ts";

// A service manager sends this to every process. Webhooks are taken until the parent has handed its runs back.
process.on("SIGTERM", () => {});

let isUp = false;
let onPortFree = () => {};
const { settings, isPortHeld } = await new Promise<{ settings: Settings; isPortHeld: boolean }>((resolve) => {
  process.on("message", (order: WebOrder) => {
    if ("settings" in order) resolve(order);
    else if ("isPortFree" in order) onPortFree();
    else isUp = true;
  });
});
await followProxy(settings.environment);
const log = startLog(settings);
const report = (message: WebReport) => process.send?.(message, undefined, {}, () => {});
const orphaned = async () => process.connected && once(process, "disconnect");
const askForPort = () =>
  new Promise<void>((resolve) => {
    onPortFree = resolve;
    // It also ends the wait if the parent goes first.
    process.once("disconnect", resolve);
    report({ wantsPort: true });
  });

try {
  const web = await startParts(log, async (onStop) => {
    const redisUrl = settings.redisUrl ?? (await locatePrivateRedis(settings.dataDir)).url;
    return startHttp(wire(settings, redisUrl, log, onStop), "all", () => isUp, isPortHeld ? askForPort : undefined);
  });
  report({ url: web.value });
  await orphaned();
  await web.stop();
} catch (error) {
  if (!(error instanceof KodyError)) throw error;
  report({ refusal: error.message, hint: error.hint });
  await orphaned();
}
// A connection that is still being retried must not keep it alive.
process.exit();
