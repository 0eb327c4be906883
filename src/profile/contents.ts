import { InvalidFile, type Source } from "../config/jsonc.ts";
import { canonicalCommand, type RepoConfig } from "../config/repo-config.ts";
import { mergeSettings, readSettingsIn, type Setting } from "../config/shared-config.ts";
import { toFailure } from "../errors.ts";
import { type Folders, places, type RepoFiles } from "./folders.ts";
import { parseProfile } from "./parse-profile.ts";
import { refuseSharedProfile, refuseSharedSetting } from "./shared.ts";
import type { Profile, ProfileFiles, StepCatalog } from "./types.ts";

/** A repository's config and commands, over those that its owner shares. What is wrong with one breaks no other. */
export interface Contents {
  /** Without the file that a `configError` is about. */
  config: RepoConfig;
  /** Without the shared values, which must not reach a step that has secrets. */
  ownConfig: RepoConfig;
  /** Each value of `config` that is not a default, with its file. */
  settings: Setting[];
  configError: InvalidFile | undefined;
  profiles: ReadonlyMap<string, Profile>;
  broken: ReadonlyMap<string, InvalidFile>;
  /** The files that were read, as `kody check` reports them. */
  sources: { file: string; isShared: boolean; profile?: Profile; problems: string[]; ignoredKeys: string[] }[];
}

export interface Loader {
  builtIns: ReadonlyMap<string, Profile>;
  steps: StepCatalog;
}

/** `prefix` stands before each file's path, and says where the shared files are. */
export type SharedFiles = RepoFiles & { prefix: string };

export function loadContents(own: RepoFiles, { builtIns, steps }: Loader, shared?: SharedFiles): Contents {
  const sources: Contents["sources"] = [];
  function load<Text, Loaded extends { ignoredKeys: string[]; profile?: Profile }>(
    { isShared, ...source }: Source & { isShared: boolean },
    content: Text | InvalidFile,
    parse: (content: Text) => Loaded,
  ): Loaded | InvalidFile {
    const { file } = source;
    try {
      if (content instanceof InvalidFile) throw content;
      const loaded = parse(content);
      sources.push({ file, isShared, profile: loaded.profile, problems: [], ignoredKeys: loaded.ignoredKeys });
      return loaded;
    } catch (error) {
      const problems = error instanceof InvalidFile ? error.problems : [toFailure(error).message];
      sources.push({ file, isShared, problems, ignoredKeys: [] });
      return new InvalidFile(source, problems);
    }
  }

  function loadConfig(text: RepoFiles["config"], file: string, isShared: boolean) {
    const read = (content: string) => readSettingsIn(content, file);
    const loaded = text === undefined ? undefined : load({ file, code: "config", isShared }, text, read);
    if (loaded && !(loaded instanceof InvalidFile)) return { ...loaded, file, error: undefined };
    return { ...readSettingsIn(undefined), file, error: loaded };
  }

  const profiles = new Map(builtIns);
  const broken = new Map<string, InvalidFile>();
  function loadProfiles(folders: Folders, path: string, isShared: boolean): void {
    for (const [folder, content] of folders) {
      const name = canonicalCommand(folder);
      const source = { file: `${path}/${folder}/profile.json`, code: "profile", isShared } as const;
      const loaded = load(source, content, (files: ProfileFiles) => parseProfile({ name, files }, steps));
      profiles.delete(name);
      if (loaded instanceof InvalidFile) broken.set(name, loaded);
      else profiles.set(name, loaded.profile);
    }
  }

  const ours = loadConfig(own.config, places.own.config, false);
  loadProfiles(own.folders, places.own.profiles, false);
  const contents = { ownConfig: ours.config, profiles, broken, sources };
  if (!shared) return { ...contents, config: ours.config, settings: ours.settings, configError: ours.error };

  const theirs = loadConfig(shared.config, shared.prefix + places.shared.config, true);
  const ownNames = new Set([...own.folders.keys()].map(canonicalCommand));
  const notReplaced = [...shared.folders].filter(([folder]) => !ownNames.has(canonicalCommand(folder)));
  loadProfiles(new Map(notReplaced), shared.prefix + places.shared.profiles, true);

  // What a command leads to is known only now that all are loaded.
  const all = new Map(profiles);
  for (const source of sources) {
    const { isShared, profile, file } = source;
    const refusal = isShared && profile && refuseSharedProfile(profile, all);
    if (!refusal) continue;
    Object.assign(source, { profile: undefined, problems: [refusal] });
    profiles.delete(profile.name);
    broken.set(profile.name, new InvalidFile({ file, code: "profile" }, [refusal]));
  }
  const allowed = theirs.settings.filter((setting) => {
    const refusal = refuseSharedSetting(setting, all);
    if (refusal) sources.find(({ file }) => file === theirs.file)?.problems.push(refusal);
    return !refusal;
  });
  return { ...contents, ...mergeSettings(allowed, ours), configError: ours.error ?? theirs.error };
}

/** One line of `kody check`, or of a run's page. */
export interface ConfigRow {
  section: "Config" | "Commands" | "Left out";
  name: string;
  value: string;
  source: string;
}

/** Where each value that is not a default came from. */
export function describeSettings({ settings }: Contents): ConfigRow[] {
  return settings
    .toSorted((a, b) => (a.key < b.key ? -1 : 1))
    .map(({ key, value, file }) => ({
      section: "Config",
      name: key,
      value: JSON.stringify(value) ?? "none",
      source: file,
    }));
}

/** For a run's page: the settings, where its commands came from, and what the shared config was not allowed. */
export function describeForRun(contents: Contents, commands: Profile[]): ConfigRow[] {
  const { sources, configError } = contents;
  const refused = configError
    ? undefined
    : sources.find(({ isShared, file }) => isShared && file.endsWith(places.shared.config));
  return [
    ...commands.map((command): ConfigRow => {
      const source = sources.find(({ profile }) => profile === command)?.file ?? "built in";
      return { section: "Commands", name: command.name, value: "", source };
    }),
    ...(refused?.problems ?? []).map(
      (value): ConfigRow => ({ section: "Left out", name: "", value, source: refused?.file ?? "" }),
    ),
    ...describeSettings(contents),
  ];
}
