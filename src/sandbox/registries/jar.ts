import { readFile } from "node:fs/promises";
import { promisify } from "node:util";
import { inflateRaw } from "node:zlib";

const DIRECTORY_RECORD = { signature: 0x02014b50, method: 10, packedSize: 20, offset: 42, name: 46 };
const FILE_RECORD = { nameLength: 26, extraLength: 28, name: 30 };

/** One file from a zip archive, or "" if it has none by that name. */
export async function readJarEntry(path: string, name: string): Promise<string> {
  const jar = await readFile(path);
  // The directory is at the end of the archive, so the name's last mention is its record there.
  const record = jar.lastIndexOf(name) - DIRECTORY_RECORD.name;
  if (record < 0 || jar.readUInt32LE(record) !== DIRECTORY_RECORD.signature) return "";
  const file = jar.readUInt32LE(record + DIRECTORY_RECORD.offset);
  const start =
    file +
    FILE_RECORD.name +
    jar.readUInt16LE(file + FILE_RECORD.nameLength) +
    jar.readUInt16LE(file + FILE_RECORD.extraLength);
  const packed = jar.subarray(start, start + jar.readUInt32LE(record + DIRECTORY_RECORD.packedSize));
  const isStored = jar.readUInt16LE(record + DIRECTORY_RECORD.method) === 0;
  return (isStored ? packed : await promisify(inflateRaw)(packed)).toString();
}
