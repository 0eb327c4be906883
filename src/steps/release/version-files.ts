import { posix } from "node:path";
import semver from "semver";
import { inlineCode } from "../../github/safe-text.ts";
import { releaseWords } from "../../thread/wording/steps/release.ts";
import { type Files, readManifest } from "./manifests.ts";
import { replaceSpans } from "./spans.ts";
import { coreOf, isVersion } from "./version.ts";

const rootManifests = ["package.json", "pyproject.toml", "Cargo.toml"];

/** `configured` is `release.versionFiles`. Its first file decides, whereas detected ones must agree. */
async function readManifests(files: Files, configured: string[] | undefined) {
  const manifests = [];
  for (const path of (configured ?? rootManifests).map(posix.normalize)) {
    const text = await files.read(path);
    const manifest = text === undefined ? undefined : readManifest(files, path, text);
    const version = manifest?.own[0]?.value;
    if (manifest && version !== undefined) {
      if (!isVersion(version)) {
        throw releaseWords.notAVersion(path, version);
      }
      manifests.push({ ...manifest, path, version });
    } else if (configured) {
      throw releaseWords.noVersionFile(
        `${inlineCode(path)} ${manifest ? "states no version that Kody can read" : "does not exist"}.`,
      );
    }
  }
  const [first] = manifests;
  if (!first)
    throw releaseWords.noVersionFile(
      "No package.json, pyproject.toml or Cargo.toml at the repository's root states a version.",
    );
  const other = configured ? undefined : manifests.find(({ version }) => coreOf(version) !== coreOf(first.version));
  if (other)
    throw releaseWords.noVersionFile(
      `\`${first.path}\` is at ${first.version}, but \`${other.path}\` is at ${other.version}.`,
    );
  return { version: first.version, manifests };
}

export async function readVersion(files: Files, configured: string[] | undefined): Promise<string> {
  return (await readManifests(files, configured)).version;
}

/** The new text of each file that holds the version. */
export async function writeVersion(
  files: Files,
  configured: string[] | undefined,
  version: string,
): Promise<Record<string, string>> {
  const { manifests } = await readManifests(files, configured);
  const ahead = manifests.find((manifest) => semver.gt(coreOf(manifest.version), version));
  if (ahead)
    throw releaseWords.noVersionFile(
      `${inlineCode(ahead.path)} is at ${ahead.version}, and would go back to ${version}.`,
    );
  const spans = (await Promise.all(manifests.map(async ({ own, copies }) => [...own, ...(await copies())]))).flat();
  const changed: Record<string, string> = {};
  for (const path of new Set(spans.map((span) => span.path))) {
    const inFile = spans.filter((span) => span.path === path);
    changed[path] = replaceSpans((await files.read(path)) ?? "", inFile, version);
  }
  return changed;
}
