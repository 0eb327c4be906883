import { posix } from "node:path";
import semver from "semver";
import { KodyError } from "../../errors.ts";
import { inlineCode } from "../../github/safe-text.ts";
import { type Files, readManifest } from "./manifests.ts";
import { replaceSpans } from "./spans.ts";
import { coreOf, isVersion } from "./version.ts";

const rootManifests = ["package.json", "pyproject.toml", "Cargo.toml"];

function refusal(message: string): KodyError {
  return new KodyError("config", message, {
    hint: "List the files that hold the version under `release.versionFiles` in kody.config.json, then repeat the command. Each can be a JSON file with a `version`, a pyproject.toml, a Cargo.toml, or a file with nothing but the version.",
  });
}

/** `configured` is `release.versionFiles`. Its first file decides, whereas detected ones must agree. */
async function readManifests(files: Files, configured: string[] | undefined) {
  const manifests = [];
  for (const path of (configured ?? rootManifests).map(posix.normalize)) {
    const text = await files.read(path);
    const manifest = text === undefined ? undefined : readManifest(files, path, text);
    const version = manifest?.own[0]?.value;
    if (manifest && version !== undefined) {
      if (!isVersion(version)) {
        const message = `The version in ${inlineCode(path)} is ${inlineCode(version.slice(0, 100))}, not one such as 1.2.3.`;
        throw new KodyError("config", message, { hint: "Correct it, then repeat the command." });
      }
      manifests.push({ ...manifest, path, version });
    } else if (configured) {
      throw refusal(`${inlineCode(path)} ${manifest ? "states no version that Kody can read" : "does not exist"}.`);
    }
  }
  const [first] = manifests;
  if (!first) throw refusal("No package.json, pyproject.toml or Cargo.toml at the repository's root states a version.");
  const other = configured ? undefined : manifests.find(({ version }) => coreOf(version) !== coreOf(first.version));
  if (other) throw refusal(`\`${first.path}\` is at ${first.version}, but \`${other.path}\` is at ${other.version}.`);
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
  if (ahead) throw refusal(`${inlineCode(ahead.path)} is at ${ahead.version}, and would go back to ${version}.`);
  const spans = (await Promise.all(manifests.map(async ({ own, copies }) => [...own, ...(await copies())]))).flat();
  const changed: Record<string, string> = {};
  for (const path of new Set(spans.map((span) => span.path))) {
    const inFile = spans.filter((span) => span.path === path);
    changed[path] = replaceSpans((await files.read(path)) ?? "", inFile, version);
  }
  return changed;
}
