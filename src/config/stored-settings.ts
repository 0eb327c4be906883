import { randomUUID } from "node:crypto";
import { mkdir, open, readFile, rename, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { z } from "zod";
import { describeIssues, KodyError } from "../errors.ts";
import { parseJsonc } from "./jsonc.ts";

const variables = z.record(z.string(), z.string());

/** What set-up has stored, one group of variables for each of its steps. */
const storedSchema = z.object({
  format: z.literal(1, { error: "is not 1, so a later version of Kody wrote this file" }),
  app: variables,
  /** GitHub's page that installs the App. */
  installUrl: z.string(),
  /** Absent until that step is done. */
  model: variables.optional(),
});

type StoredSettings = Omit<z.infer<typeof storedSchema>, "format">;

const storedSettingsPath = (settingsDir: string) => join(settingsDir, "settings.json");

export async function readStoredSettings(settingsDir: string): Promise<StoredSettings | undefined> {
  const file = storedSettingsPath(settingsDir);
  const text = await readFile(file, "utf8").catch((cause: NodeJS.ErrnoException) => {
    if (cause.code === "ENOENT" || cause.code === "ENOTDIR") return undefined;
    throw new KodyError("settings", `${file} cannot be read (${cause.message}).`, {
      hint: "Run Kody as the user who owns that file, or set KODY_DATA_DIR to another folder.",
      cause,
    });
  });
  if (text === undefined) return undefined;
  const parsed = storedSchema.safeParse(parseJsonc(text, { file, code: "settings" }));
  if (parsed.success) return parsed.data;
  throw new KodyError("settings", `${file}:\n${describeIssues(parsed.error).join("\n")}`, {
    hint: "Restore it from a backup, or delete it to set Kody up anew.",
  });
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
