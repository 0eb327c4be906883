import { chmod, rename, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { uniqueName } from "./folders.ts";
import type { Git } from "./process.ts";
import { fetchObjects, transfer, transferFailure } from "./transport.ts";
import { type Remote, TAG_LIST } from "./types.ts";

/** A tag on history that the mirror lacks is left out, so that this never costs more than the tags' own objects. */
export async function fetchTags(git: Git, remote: Remote, objectsPath: string): Promise<void> {
  const listing = await transfer(git, remote, ["ls-remote", "--tags", "--", remote.url]);
  if (listing.exitCode !== 0) throw transferFailure("list the tags", listing);
  // An annotated tag has a second line, which gives what it points to.
  const rows = listing.stdout.toString().matchAll(/^(\w{40})\t(refs\/tags\/[^\n^]+)$(?:\n(\w{40})\t\2\^\{\}$)?/gm);
  const tags = [...rows].map(([, id = "", ref = "", target = id]) => ({ id, ref, target }));

  const input = tags.map(({ id, target }) => `${id}\n${target}\n`).join("");
  const { stdout } = await git(["cat-file", "--batch-check=%(objectname)"], { input });
  const present = new Set(stdout.toString().split("\n"));
  const kept = tags.filter(({ target }) => present.has(target));
  const wanted = kept.map(({ id }) => id).filter((id) => !present.has(id));
  if (wanted.length > 0) await fetchObjects(git, remote, wanted, "the tags");

  const draft = join(objectsPath, "pack", `tmp_tags_${uniqueName()}`);
  await writeFile(draft, kept.map(({ id, ref }) => `${id} ${ref}\n`).join(""), { flush: true });
  await chmod(draft, 0o644);
  await rename(draft, join(objectsPath, TAG_LIST));
}
