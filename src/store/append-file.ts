import { constants, createReadStream } from "node:fs";
import { copyFile, readdir, readFile, stat, statfs, truncate } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { KodyError } from "../errors.ts";

/** What Redis prints when it will not load its append-only file. */
export const DAMAGED = /Bad file format reading the append only file|Unknown command .* reading the append only file/;
const COMMAND_START = /\*\d+\r\n\$\d+\r\n[A-Za-z]+\r\n/;
const ROOM_BYTES = 32 * 2 ** 20;
/** Above the largest write that Kody makes. */
const MAX_TAIL_BYTES = 128 * 2 ** 20;

/**
 * A power cut can leave zeros or rubbish after the last write that was synced, which Kody never acknowledged. This
 * keeps a copy of the file, cuts such a tail off and gives the copy's path. Damage further up is left to a person.
 */
export async function cutTornTail(folder: string, PATH: string | undefined): Promise<string> {
  const file = await latestFile(folder);
  const check = 'exec "$(command -v redis-check-aof || command -v valkey-check-aof)" "$0"';
  const { stdout } = await execa("sh", ["-c", check, file], { env: { PATH }, extendEnv: false, reject: false });
  const soundBytes = Number(/ok_up_to=(\d+)/.exec(stdout)?.[1] ?? Number.NaN);
  if (!(soundBytes < (await stat(file)).size) || (await holdsLaterWrite(file, soundBytes))) {
    throw new KodyError("storage", `Kody's own Redis cannot load ${folder}: it is damaged, and not only at its end.`, {
      hint: `Restore that folder from a backup. Or copy it and run \`redis-check-aof --fix ${file}\`, which drops all that follows the damage.`,
    });
  }
  const copy = join(folder, `torn-${Date.now()}.aof`);
  await copyFile(file, copy, constants.COPYFILE_FICLONE);
  await truncate(file, soundBytes);
  return copy;
}

/**
 * Claims the disk space for Redis's next writes ahead of time, so that it goes on while something else fills the
 * disk. The file's length stays as it is. Rejects where the file system cannot do that.
 */
export async function claimRoom(folder: string, PATH: string | undefined): Promise<void> {
  const file = await latestFile(folder);
  const [{ size, blocks }, disk] = await Promise.all([stat(file), statfs(folder)]);
  const wanted = Math.floor(Math.min(ROOM_BYTES, (disk.blocks * disk.bsize) / 16));
  if (512 * blocks - size > wanted / 2) return;
  const args = ["--keep-size", "--offset", `${size}`, "--length", `${wanted}`, file];
  await execa("fallocate", args, { env: { PATH }, extendEnv: false });
}

/** Redis 7 keeps several files, and appends to the last that its manifest lists. */
async function latestFile(folder: string): Promise<string> {
  if (!(await readdir(folder)).includes("appendonlydir")) return join(folder, "appendonly.aof");
  const manifest = await readFile(join(folder, "appendonlydir/appendonly.aof.manifest"), "utf8");
  return join(folder, "appendonlydir", [...manifest.matchAll(/^file (\S+)/gm)].at(-1)?.[1] ?? "");
}

/** The tail may open with a transaction that was cut short. Whole commands after the damage are what must not be lost. */
async function holdsLaterWrite(file: string, start: number): Promise<boolean> {
  let tail = "";
  for await (const chunk of createReadStream(file, { start, encoding: "latin1" })) {
    tail += chunk;
    if (/\r\nEXEC\r\n/i.test(tail)) return true;
    if (tail.length > MAX_TAIL_BYTES) return true;
  }
  const isTransaction = /^\*1\r\n\$5\r\nMULTI\r\n/i.test(tail);
  return !isTransaction && tail.slice(1).search(COMMAND_START) >= 0;
}
