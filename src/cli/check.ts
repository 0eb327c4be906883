import { lstat, readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import type { Environment } from "../config/environment.ts";
import { InvalidFile } from "../config/jsonc.ts";
import { repoConfigFile } from "../config/repo-config.ts";
import { KodyError } from "../errors.ts";
import { loadBuiltIns, loadContents } from "../profile/catalog.ts";
import { type Finding, findingsOf, formatFinding, hasErrors, summarize } from "../profile/check.ts";
import { REPO_PROFILES_FOLDER, type RepoFiles, readProfileFolders } from "../profile/folders.ts";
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
export async function check(directory: string, runWith?: Environment): Promise<void> {
  if (!(await stat(directory).catch(() => undefined))?.isDirectory()) {
    throw new KodyError("input", `${directory} is not a folder.`, {
      hint: "Give the root of a repository's checkout.",
    });
  }
  const [builtIns, config, folders, unread] = await Promise.all([
    loadBuiltIns(steps),
    readConfig(join(directory, repoConfigFile)),
    readProfileFolders(join(directory, REPO_PROFILES_FOLDER)),
    unreadFolders(directory),
  ]).catch((cause: NodeJS.ErrnoException) => {
    throw cause.path ? new KodyError("input", `${cause.path} cannot be read (${cause.code}).`, { cause }) : cause;
  });
  const findings = [...findingsOf(loadContents({ config, folders }, { builtIns, steps }), steps), ...unread];
  const nothing = `${directory} has no ${repoConfigFile} and no ${REPO_PROFILES_FOLDER}, so Kody uses its defaults`;
  const isReadable = !hasErrors(findings.filter(({ file }) => file === repoConfigFile));
  const environment = isReadable && (await describeCheckout(directory));
  if (environment) console.log(`${environment}\n`);
  console.log([...findings.map(formatFinding), `${findings.length > 0 ? summarize(findings) : nothing}.`].join("\n"));
  if (hasErrors(findings) || (runWith && !(await runCheckout(directory, runWith)))) process.exitCode = 1;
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
