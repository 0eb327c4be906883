import { lstat, readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import type { Environment } from "../config/environment.ts";
import { InvalidFile } from "../config/jsonc.ts";
import { repoConfigFile } from "../config/repo-config.ts";
import { SHARED_FOLDER } from "../config/shared-config.ts";
import { formatRows } from "../environment/describe.ts";
import { KodyError } from "../errors.ts";
import { loadBuiltIns } from "../profile/catalog.ts";
import { type Finding, findingsOf, formatFinding, hasErrors, summarize } from "../profile/check.ts";
import { describeSettings, loadContents } from "../profile/contents.ts";
import { places, REPO_PROFILES_FOLDER, type RepoFiles, readProfileFolders } from "../profile/folders.ts";
import { steps } from "../steps/index.ts";
import { describeCheckout, runCheckout } from "./check-environment.ts";

/** Where `@kody-ade/kody-engine` has also kept profiles. */
const otherFolders = [
  ".kody/duties",
  ".kody/agent-responsibilities",
  ".kody/agent-actions",
  ".kody/capabilities",
  ".kody-engine/definitions",
];

/** Reads a checkout as the service reads a commit. It needs no settings and no Redis, and no network unless it is to run. */
export async function check(directory: string, options: { shared?: string; runWith?: Environment }): Promise<void> {
  // In the owner's `.github` itself, the shared files are among those to check.
  const sharedRoot = options.shared ?? ((await isFolder(join(directory, SHARED_FOLDER))) ? directory : undefined);
  if (!(await isFolder(directory)))
    throw new KodyError("input", `${directory} is not a folder.`, {
      hint: "Give the root of a repository's checkout.",
    });
  if (sharedRoot && !(await isFolder(join(sharedRoot, SHARED_FOLDER)))) {
    throw new KodyError("input", `--shared: ${sharedRoot} has no ${SHARED_FOLDER}.`, {
      hint: "Give the root of a checkout of the owner's .github repository.",
    });
  }
  const [builtIns, own, shared, unread] = await Promise.all([
    loadBuiltIns(steps),
    readFiles(directory, places.own),
    sharedRoot && readFiles(sharedRoot, places.shared),
    unreadFolders(directory),
  ]).catch((cause: NodeJS.ErrnoException) => {
    throw cause.path ? new KodyError("input", `${cause.path} cannot be read (${cause.code}).`, { cause }) : cause;
  });
  const prefix = options.shared ? join(options.shared, "/") : "";
  const contents = loadContents(own, { builtIns, steps }, shared ? { ...shared, prefix } : undefined);
  const findings = [...findingsOf(contents, steps), ...unread];
  const nothing = `${directory === "." ? "This folder" : directory} has no ${repoConfigFile} and no ${REPO_PROFILES_FOLDER}, so Kody uses its defaults`;
  const described = contents.configError
    ? []
    : [await describeCheckout(directory, contents.config), formatRows(describeSettings(contents))];
  for (const text of described.filter(Boolean)) console.log(`${text}\n`);
  console.log([...findings.map(formatFinding), `${findings.length > 0 ? summarize(findings) : nothing}.`].join("\n"));
  const { runWith } = options;
  if (hasErrors(findings) || (runWith && !(await runCheckout(directory, runWith, contents.config))))
    process.exitCode = 1;
}

const isFolder = async (path: string) => (await stat(path).catch(() => undefined))?.isDirectory();

async function readFiles(root: string, place: typeof places.own): Promise<RepoFiles> {
  const [config, folders] = await Promise.all([
    readConfig(join(root, place.config)),
    readProfileFolders(join(root, place.profiles)),
  ]);
  return { config, folders };
}

async function readConfig(path: string): Promise<RepoFiles["config"]> {
  const found = await lstat(path).catch(() => undefined);
  if (!found) return undefined;
  if (found.isFile()) return readFile(path, "utf8");
  return new InvalidFile({ file: repoConfigFile, code: "config" }, [
    "it is a link or a folder, which Kody does not read; make it a plain file",
  ]);
}

async function unreadFolders(directory: string): Promise<Finding[]> {
  const found = await Promise.all(otherFolders.map((folder) => stat(join(directory, folder)).catch(() => undefined)));
  const text = `Kody does not read this folder; move its profiles to ${REPO_PROFILES_FOLDER}`;
  return otherFolders.filter((_, index) => found[index]).map((file) => ({ file, level: "warning", text }));
}
