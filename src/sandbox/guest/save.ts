import {
  accessSync,
  chmodSync,
  constants,
  lstatSync,
  readlinkSync,
  realpathSync,
  renameSync,
  rmSync,
  type Stats,
  writeFileSync,
} from "node:fs";
import { dirname, isAbsolute } from "node:path";

/** Gives a file its new content in one step, so that a full disk or a killed guest leaves the old one whole. */
export function save(path: string, content: string | Buffer, before: Stats | undefined): void {
  // A rename would replace a read-only file too.
  if (before) accessSync(path, constants.W_OK);
  const target = behindLinks(path);
  const draft = `${draftFolder(target)}/.kody-draft-${process.hrtime.bigint()}`;
  try {
    writeFileSync(draft, content, { flag: "wx" });
    if (before) chmodSync(draft, before.mode);
    renameSync(draft, target);
  } catch (error) {
    rmSync(draft, { force: true });
    const failure = error as Error;
    failure.message = failure.message.replace(`'${draft}' -> `, "").replace(draft, path);
    throw failure;
  }
}

/** The file that a write to `path` reaches, which need not exist. The caller's `stat` has ruled out a loop. */
function behindLinks(path: string): string {
  if (!lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink()) return path;
  const link = readlinkSync(path);
  return behindLinks(isAbsolute(link) ? link : `${dirname(path)}/${link}`);
}

/** A rename cannot leave its mount. In a checkout, a draft that a killed guest left must not count as a change. */
function draftFolder(target: string): string {
  const folder = realpathSync.native(dirname(target));
  const isInCheckout = `${folder}/`.startsWith(`${process.cwd()}/`);
  return isInCheckout && lstatSync(".git", { throwIfNoEntry: false })?.isDirectory() ? ".git" : folder;
}
