import { join } from "node:path";
import { z } from "zod";
import type { Environment } from "./environment.ts";
import { isRecord } from "./lenient.ts";
import { type ServerConfig, serverConfigSchema } from "./server-config.ts";
import { readPrivately, storedFormat, writePrivately } from "./stored-settings.ts";

/** Part of a server config as it was written, before any default is filled in. */
export type Written = Record<string, unknown>;

const logEntrySchema = z.object({ at: z.number(), by: z.string(), address: z.string(), changes: z.array(z.string()) });
export type LogEntry = z.infer<typeof logEntrySchema>;

/** All that the operator has changed at /settings. */
export const changesSchema = z.object({
  format: storedFormat,
  /** Rises with each change, so that of two copies the later is known. */
  revision: z.number(),
  /** The models' variables. An empty one removes what set-up stored. */
  variables: z.record(z.string(), z.string()),
  serverConfig: z.record(z.string(), z.unknown()).superRefine((written, context) => {
    for (const { path, message } of serverConfigSchema.safeParse(written).error?.issues ?? [])
      context.addIssue({ code: "custom", path, message });
  }),
  /** Newest first. */
  log: z.array(logEntrySchema),
});
export type Changes = z.infer<typeof changesSchema>;

/** What the environment and the file of `KODY_SERVER_CONFIG` say. It wins over the page. */
export interface Fixed {
  variables: Environment;
  serverConfig: Written;
}

const changesPath = (settingsDir: string) => join(settingsDir, "changes.json");

export async function readChanges(settingsDir: string): Promise<Changes> {
  const ifLost = "It holds all that was changed at /settings, keys and secrets included.";
  const stored = await readPrivately(changesPath(settingsDir), changesSchema, ifLost);
  return stored ?? { format: 1, revision: 0, variables: {}, serverConfig: {}, log: [] };
}

export const storeChanges = (settingsDir: string, changes: Changes) =>
  writePrivately(changesPath(settingsDir), changes);

/** The settings that are in force with these changes. */
export function applyChanges(
  { environment, fixed }: { environment: Environment; fixed: Fixed },
  changes: Pick<Changes, "variables" | "serverConfig">,
): { environment: Environment; serverConfig: ServerConfig } {
  return {
    environment: { ...environment, ...changes.variables, ...fixed.variables },
    serverConfig: serverConfigSchema.parse(overlay(changes.serverConfig, fixed.serverConfig, "add")),
  };
}

/** GitHub's names have no letter case. */
const CASELESS = /^(repositories|budgets\/people)$/;
/** A registry's login is one value, though it has parts. */
export const isLogin = (path: string[]) => path.length === 4 && path[2] === "registries";

/** `over` wins, and its `null` removes. With `add`, lists add up. Names from GitHub come out in lower case. */
export function overlay(under: Written, over: Written, lists: "add" | "replace", path: string[] = []): Written {
  const result = new Map<string, unknown>();
  for (const [written, value] of [...Object.entries(under), ...Object.entries(over)]) {
    const key = CASELESS.test(path.join("/")) ? written.trim().toLowerCase() : written;
    const before = result.get(key);
    if (value === null) result.delete(key);
    else if (isRecord(value) && !isLogin([...path, key]))
      result.set(key, overlay(isRecord(before) ? before : {}, value, lists, [...path, key]));
    else if (lists === "add" && Array.isArray(before) && Array.isArray(value)) result.set(key, [...before, ...value]);
    else result.set(key, value);
  }
  return Object.fromEntries(result);
}
