import { randomBytes } from "node:crypto";
import { link, mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { KodyError } from "../errors.ts";

export const adminTokenPath = (settingsDir: string) => join(settingsDir, "admin-token");

/** The token that the settings folder holds. The first process to ask makes it, and all that share the folder agree. */
export async function storedAdminToken(settingsDir: string): Promise<string> {
  const path = adminTokenPath(settingsDir);
  const token = await readFile(path, "utf8")
    .catch(async (error: NodeJS.ErrnoException) => {
      if (error.code !== "ENOENT") throw error;
      await makeToken(settingsDir, path);
      return readFile(path, "utf8");
    })
    .catch((cause: Error) => {
      throw new KodyError(
        "settings",
        `KODY_ADMIN_TOKEN: is not set, and cannot be kept in ${path} (${cause.message}).`,
        {
          hint: "Set KODY_DATA_DIR to a folder that Kody may write to.",
          cause,
        },
      );
    });
  if (token.trim()) return token.trim();
  throw new KodyError("settings", `KODY_ADMIN_TOKEN: is not set, and ${path} is empty.`, {
    hint: "Delete that file, and Kody makes a new token.",
  });
}

async function makeToken(settingsDir: string, path: string): Promise<void> {
  await mkdir(settingsDir, { recursive: true, mode: 0o700 });
  const draft = `${path}.${randomBytes(6).toString("hex")}`;
  try {
    await writeFile(draft, `${randomBytes(24).toString("hex")}\n`, { mode: 0o600, flush: true });
    // Unlike a rename, a link does not replace the token of a process that was quicker.
    await link(draft, path).catch((error: NodeJS.ErrnoException) => {
      if (error.code !== "EEXIST") throw error;
    });
  } finally {
    await rm(draft, { force: true });
  }
}
