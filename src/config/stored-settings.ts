import { randomUUID } from "node:crypto";
import { mkdir, open, readFile, rename, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { z } from "zod";
import { describeIssues, KodyError } from "../errors.ts";
import { InvalidFile, parseJsonc } from "./jsonc.ts";

const variables = z.record(
  z.string(),
  z.string({
    error: ({ input }) =>
      Array.isArray(input)
        ? 'is a list; write one text with commas, as "provider/model,provider/fallback"'
        : "must be text in double quotes",
  }),
);

export const storedFormat = z.literal(1, {
  error: "is not 1, so a later version of Kody wrote this file; run that version",
});

/** What set-up has stored, one group of variables for each of its steps. */
const storedSchema = z.object({
  format: storedFormat,
  app: variables,
  /** GitHub's page that installs the App. */
  installUrl: z.string(),
  /** Absent until that step is done. */
  model: variables.optional(),
});

type StoredSettings = Omit<z.infer<typeof storedSchema>, "format">;

const storedSettingsPath = (settingsDir: string) => join(settingsDir, "settings.json");

export function readStoredSettings(settingsDir: string): Promise<StoredSettings | undefined> {
  const ifLost = "It holds the App's private key, which GitHub does not show again.";
  return readPrivately(storedSettingsPath(settingsDir), storedSchema, ifLost);
}

/** A file of the settings folder, which the operator may have edited. Undefined if there is none. */
export async function readPrivately<T>(file: string, schema: z.ZodType<T>, ifLost: string): Promise<T | undefined> {
  const text = await readFile(file, "utf8").catch((cause: NodeJS.ErrnoException) => {
    if (cause.code === "ENOENT" || cause.code === "ENOTDIR") return undefined;
    throw new KodyError("settings", `${file} cannot be read (${cause.message}).`, {
      hint: "Run Kody as the user who owns that file, or set KODY_DATA_DIR to another folder.",
      cause,
    });
  });
  if (text === undefined) return undefined;
  const hint = `Correct that in the file, or restore it from a backup, and start Kody again. Keep the file. ${ifLost}`;
  const source = { file, code: "settings", hint } as const;
  const parsed = schema.safeParse(parseJsonc(text, source));
  if (parsed.success) return parsed.data;
  throw new InvalidFile(source, describeIssues(parsed.error));
}

export function storeSettings(settingsDir: string, settings: StoredSettings): Promise<void> {
  return writePrivately(storedSettingsPath(settingsDir), { format: 1, ...settings });
}

/** GitHub hands out an App's key only once, so the file is whole and on the disk when this resolves. */
export async function writePrivately(path: string, value: object): Promise<void> {
  const draft = `${path}.${randomUUID()}`;
  try {
    await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    await writeFile(draft, `${JSON.stringify(value, undefined, 2)}\n`, { mode: 0o600, flush: true });
    await rename(draft, path);
    const folder = await open(dirname(path));
    await folder.sync().finally(() => folder.close());
  } catch (cause) {
    await rm(draft, { force: true }).catch(() => {});
    throw new KodyError("storage", `${path} cannot be written (${(cause as Error).message}).`, {
      hint: "Make room on that disk, and let Kody's user write to that folder.",
      cause,
    });
  }
}
