import { fork } from "node:child_process";
import { once } from "node:events";
import type { Settings } from "../config/settings.ts";
import { KodyError } from "../errors.ts";
import { COMPILE_CACHE } from "../paths.ts";
import type { OnStop } from "./parts.ts";

/** What the web process is told: its settings, that set-up has let go of the port, and that the worker takes jobs. */
export type WebOrder = { settings: Settings; isPortHeld: boolean } | { isPortFree: true } | { isUp: true };
export type WebReport =
  { wantsPort: true } | { url: string | undefined } | { refusal: string; hint: string | undefined };

/**
 * Serves HTTP from a child process, which ends with this one. Each program that a worker starts stalls all of its
 * threads, and under load webhooks would wait for up to a second.
 */
export function startWebProcess(settings: Settings, onStop: OnStop, freePort?: () => Promise<void>) {
  const env = { NODE_COMPILE_CACHE: COMPILE_CACHE, ...process.env };
  // In a session of its own, which Ctrl-C does not reach.
  const child = fork(new URL("web-main.js", import.meta.url), { env, serialization: "advanced", detached: true });
  const send = (order: WebOrder) => child.connected && child.send(order, () => {});
  send({ settings, isPortHeld: freePort !== undefined });

  const exited = once(child, "exit");
  onStop(() => {
    if (child.connected) child.disconnect();
    return exited;
  });
  const ended = exited.then(([code, signal]): never => {
    throw new KodyError("internal", `Kody's web process ended (${signal ?? `exit code ${code}`}).`);
  });
  const reported = new Promise<string | undefined>((resolve, reject) => {
    child.on("message", (report: WebReport) => {
      if ("wantsPort" in report) freePort?.().then(() => send({ isPortFree: true }), reject);
      else if ("refusal" in report) reject(new KodyError("settings", report.refusal, { hint: report.hint }));
      else resolve(report.url);
    });
  });
  const url = Promise.race([reported, ended]);
  // Whoever waits for the address is told.
  url.catch(() => {});
  return { url, ended, markUp: () => send({ isUp: true }) };
}
