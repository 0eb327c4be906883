import { randomBytes } from "node:crypto";
import { mkdir, readdir, rename, rm } from "node:fs/promises";
import { join, resolve } from "node:path";

/** Where one repository's files lie. `stores` and `runs` hold one folder for each time that a run was opened. */
export function repositoryFolders(dataDir: string, repoId: number | string) {
  const root = join(repositoriesFolder(dataDir), String(repoId));
  return {
    root,
    mirror: join(root, "mirror"),
    stores: join(root, "stores"),
    runs: join(root, "runs"),
    installs: join(root, "installs"),
  };
}

export function repositoriesFolder(dataDir: string): string {
  return resolve(dataDir, "repositories");
}

/** Toolchains, system packages and prepared databases, which all repositories share. */
export function toolchainsFolder(dataDir: string): string {
  return resolve(dataDir, "toolchains");
}

export function trashFolder(dataDir: string): string {
  return resolve(dataDir, "trash");
}

export function uniqueName(): string {
  return randomBytes(6).toString("hex");
}

/** A run may be opened again while a stale worker still has it open, so each opening has a folder of its own. */
export function openingName(runId: string): string {
  return `${uniqueName()}.${encodeURIComponent(runId)}`;
}

export function runIdOf(opening: string): string {
  return decodeURIComponent(opening.slice(opening.indexOf(".") + 1));
}

/** For `catch`: gives undefined for these system errors, and throws any other again. */
export function ignoring(...codes: string[]): (error: NodeJS.ErrnoException) => undefined {
  return (error) => {
    if (!codes.includes(error.code ?? "")) throw error;
    return undefined;
  };
}

export async function namesIn(folder: string): Promise<string[]> {
  return (await readdir(folder).catch(ignoring("ENOENT"))) ?? [];
}

/** Takes a folder away in one step, so that nobody sees half of it. Gives its new place, unless it was gone. */
export async function moveToTrash(dataDir: string, folder: string): Promise<string | undefined> {
  const target = join(trashFolder(dataDir), uniqueName());
  await mkdir(trashFolder(dataDir), { recursive: true });
  return rename(folder, target).then(() => target, ignoring("ENOENT"));
}

/** Only for folders that no sandbox has written to. */
export async function removeFolder(folder: string): Promise<void> {
  await rm(folder, { recursive: true, force: true, maxRetries: 3 });
}
