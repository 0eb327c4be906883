import { posix } from "node:path";
import { type Files, filesUnder, isWithin, joinPath } from "../files.ts";
import type { Origin } from "../types.ts";
import { detectCargo, detectDotnet, detectGo, detectJava, detectNative } from "./compiled.ts";
import { detectNode, parseManifest } from "./node.ts";
import { detectPython } from "./python.ts";
import { detectAutotools, detectPhp, detectPlainMake, detectRuby, detectTargets } from "./scripted.ts";
import type { Stack } from "./stack.ts";

const MAX_DEPTH = 3;
export const MAX_FOLDERS = 40;

/** One language in one folder. */
export interface Subproject extends Stack {
  dir: string;
  language: string;
  origin: Origin;
}

/** For each language: its manifests, and the files besides them that a change to its code touches. */
const languages: Record<string, { manifest: RegExp; sources: string }> = {
  node: { manifest: /^package\.json$/, sources: "js,jsx,mjs,cjs,ts,tsx,mts,cts,vue,svelte" },
  python: { manifest: /^(pyproject\.toml|setup\.py|requirements\.txt)$/, sources: "py,pyi" },
  go: { manifest: /^go\.mod$/, sources: "go,mod,sum" },
  rust: { manifest: /^Cargo\.toml$/, sources: "rs" },
  java: { manifest: /^(pom\.xml|(build|settings)\.gradle(\.kts)?)$/, sources: "java,kt,kts,groovy,scala,gradle" },
  ruby: { manifest: /^(Gemfile|.*\.gemspec)$/, sources: "rb,gemspec,rake" },
  php: { manifest: /^composer\.json$/, sources: "php" },
  dotnet: { manifest: /\.(slnx?|[cf]sproj)$/, sources: "cs,fs,csproj,fsproj,props" },
  cc: {
    manifest: /^(CMakeLists\.txt|meson\.build|configure\.ac|(GNU)?[Mm]akefile|[Jj]ustfile)$/,
    sources: "c,h,cc,cpp,hpp",
  },
};

/** Folders whose manifests belong to samples, fixtures and other people's code. */
const notProjects =
  /(^|\/)(\.[^/]*|_[^/]*|node_modules|vendor(ed)?|third[-_]?party|extern(al)?|deps|examples?|samples?|demos?|playgrounds?|templates?|fixtures?|testdata|tests?|e2e|specs?|docs?|website|bench(es|marks?)?|fuzz|dist|build|contrib|tools?|scripts?|hack|perf[^/]*)(\/|$)/i;

export function sourcesOf({ dir, language, origin }: Subproject): string[] {
  const sources = languages[language]?.sources;
  return dir === "" && sources ? [`**/*.{${sources}}`, origin.file] : [joinPath(dir, "**")];
}

/** Shallow folders first. */
export function manifestsByFolder(files: Files): Map<string, string[]> {
  const isManifest = (path: string) =>
    path.split("/").length <= MAX_DEPTH + 1 &&
    Object.values(languages).some(({ manifest }) => manifest.test(posix.basename(path))) &&
    !notProjects.test(joinPath(posix.dirname(path)));
  const byFolder = new Map<string, string[]>([["", []]]);
  for (const path of files.paths.filter(isManifest).sort((a, b) => a.split("/").length - b.split("/").length)) {
    const folder = joinPath(posix.dirname(path));
    byFolder.set(folder, [...(byFolder.get(folder) ?? []), path]);
  }
  return byFolder;
}

/** Every project that stands by itself, which a member of a workspace does not. */
export async function findSubprojects(files: Files): Promise<{ projects: Subproject[]; unread: string[] }> {
  const projects: Subproject[] = [];
  const unread: string[] = [];
  const folders = manifestsByFolder(files);
  let count = 0;
  for (const [dir, manifests] of folders) {
    const names = manifests.map((path) => posix.basename(path));
    const here = Object.keys(languages).filter((name) => names.some((each) => languages[name]?.manifest.test(each)));
    const isMember = await Promise.all(here.map((language) => belongsAbove(files, dir, language, projects)));
    const own = here.filter((_, index) => !isMember[index]);
    if (dir !== "" && own.length === 0) continue;
    if (++count > MAX_FOLDERS) unread.push(dir);
    else {
      // With projects below it, a root that has no manifest is no project.
      const stacks = await stacksIn(filesUnder(files, dir), dir !== "" || (folders.size > 1 && own.length === 0));
      for (const stack of stacks) {
        const [language = ""] = stack.tools;
        const file = manifests.find((path) =>
          (languages[language] ?? languages.cc)?.manifest.test(posix.basename(path)),
        );
        const isOwn = dir === "" || own.includes(language in languages ? language : "cc");
        const setup = (await isInstalledAbove(files, dir, language)) ? undefined : stack.setup;
        if (isOwn) projects.push({ ...stack, setup, dir, language, origin: { file: file ?? (dir || ".") } });
      }
    }
  }
  return { projects, unread };
}

async function stacksIn(files: Files, needsManifest: boolean): Promise<Stack[]> {
  const found = [await detectNode(files), detectGo(files), detectCargo(files), detectJava(files), detectDotnet(files)];
  found.push(await detectRuby(files), await detectPhp(files));
  found.push(await detectPython(files, needsManifest || found.some(Boolean)));
  // Beside a language's own manifest, these mostly build an extension or wrap its commands.
  if (!found.some((stack) => stack?.test)) {
    const [native, targets] = [await detectNative(files), await detectTargets(files)];
    found.push(native?.test ? native : (targets ?? detectAutotools(files) ?? native ?? detectPlainMake(files)));
  }
  return found.filter((stack) => stack !== undefined);
}

async function belongsAbove(files: Files, dir: string, language: string, projects: Subproject[]): Promise<boolean> {
  const above = projects.filter((project) => project.dir !== dir && isWithin(dir, project.dir));
  if (language === "cc") return above.some(({ test }) => test);
  const parent = above.findLast((project) => project.language === language);
  if (!parent || language === "go") return false;
  if (language !== "node") return parent.test !== undefined;
  const hasLockfile = ["package-lock.json", "yarn.lock", "pnpm-lock.yaml"].some((name) => files.has(`${dir}/${name}`));
  return parent.test !== undefined && (!hasLockfile || (await isWorkspace(files, parent.dir)));
}

async function isWorkspace(files: Files, dir: string): Promise<boolean> {
  const { workspaces } = parseManifest(await files.read(joinPath(dir, "package.json")));
  return workspaces !== undefined || files.has(joinPath(dir, "pnpm-workspace.yaml"));
}

/** A workspace's root installs for its members, even where it leaves the tests to them. */
async function isInstalledAbove(files: Files, dir: string, language: string): Promise<boolean> {
  if (dir === "" || language !== "node") return false;
  const parent = joinPath(dir, "..");
  return (await isWorkspace(files, parent)) || isInstalledAbove(files, parent, language);
}
