import { parse as parseToml } from "smol-toml";
import { z } from "zod";
import { parseManifest } from "./conventions/node.ts";
import { type Files, joinPath, parseOrNothing } from "./files.ts";
import type { Origin } from "./types.ts";
import { toolName, toRange } from "./versions.ts";

export interface Pin {
  /** A workflow names it in a call of uv, and not for the whole job. */
  isAskedOfUv?: true;
  tool: string;
  range: string;
  origin: Origin;
}

type Reader = (text: string) => [tool: string, version: string | undefined][];

const firstLine = (text: string) => /^[ \t]*([^#\s]\S*)/m.exec(text)?.[1];
const only = (tool: string, find: (text: string) => string | undefined): Reader => {
  return (text) => [[tool, find(text)]];
};
const match = (pattern: RegExp, prefix = "") => {
  return (text: string) => pattern.exec(text)?.[1]?.replace(/^/, prefix);
};

const miseVersion = z.union([
  z.string(),
  z.array(z.string()).transform(([first]) => first),
  z.object({ version: z.string() }).transform(({ version }) => version),
]);
const miseSchema = z.object({ tools: z.record(z.string(), miseVersion.optional().catch(undefined)) });
const mise: Reader = (text) => Object.entries(miseSchema.safeParse(parseOrNothing(parseToml, text)).data?.tools ?? {});
const rustChannel = only("rust", (text) => match(/^[ \t]*channel\s*=\s*["']([^"']+)/m)(text) ?? firstLine(text));

/** A project that names the Pythons it supports often does not run on later ones. Little broke before 3.10. */
const supportedPythons: Reader = (text) => {
  const minors = [...text.matchAll(/Programming Language :: Python :: 3\.(\d+)/g)].map(([, minor]) => Number(minor));
  const required = /^[ \t]*(?:requires-python|python_requires|python)[ \t]*=[ \t]*["']?([<>=~^!\d][^"'\r\n]*)/m;
  return [
    ["python", match(required)(text)],
    ["python", minors.length > 0 ? `<=3.${Math.max(9, ...minors)}` : undefined],
  ];
};

/** Files that pin a version come before manifests that allow a range. */
const readers: Record<string, Reader> = {
  ".nvmrc": only("node", firstLine),
  ".node-version": only("node", firstLine),
  ".python-version": only("python", firstLine),
  ".ruby-version": only("ruby", firstLine),
  ".go-version": only("go", firstLine),
  ".java-version": only("java", firstLine),
  ".php-version": only("php", firstLine),
  ".bun-version": only("bun", firstLine),
  "rust-toolchain.toml": rustChannel,
  "rust-toolchain": rustChannel,
  ".tool-versions": (text) => [...text.matchAll(/^[ \t]*([\w-]+)[ \t]+(\S+)/gm)].map(([, name = "", v]) => [name, v]),
  "mise.toml": mise,
  ".mise.toml": mise,
  ".config/mise.toml": mise,
  ".sdkmanrc": only("java", match(/^java=(\d+)/m)),
  // The wrapper is not run, but plugins ask for the Maven that it names.
  ".mvn/wrapper/maven-wrapper.properties": only("maven", match(/apache-maven-(3\.\d+)/, "^")),
  "global.json": only("dotnet", match(/"version"\s*:\s*"([^"]+)/)),
  "package.json": (text) => {
    const { volta, engines, packageManager } = parseManifest(text);
    const [, manager = "", version] = /^(pnpm|yarn|bun)@(\d+\.\d+\.\d+)/.exec(packageManager) ?? [];
    return [
      ["node", volta.node || engines.node],
      [manager, version],
    ];
  },
  // A later pnpm refuses an older lockfile.
  "pnpm-lock.yaml": only("pnpm", (text) => ({ 5: "7", 6: "8" })[Number(/^lockfileVersion: '?(\d+)/.exec(text)?.[1])]),
  "pyproject.toml": supportedPythons,
  "setup.cfg": supportedPythons,
  "setup.py": supportedPythons,
  "go.mod": only("go", match(/^go[ \t]+([\d.]+)/m, ">=")),
  "Cargo.toml": only("rust", match(/^rust-version\s*=\s*"([\d.]+)/m, ">=")),
  Gemfile: only("ruby", match(/^ruby[ \t]+["']([^"']+)/m)),
  "composer.json": only("php", match(/"php"\s*:\s*"([^"]+)/)),
  "pom.xml": (text) => {
    const release = /<(?:maven\.compiler\.(?:release|source)|java\.version|release|source)>(?:1\.)?(\d+)</.exec(
      text,
    )?.[1];
    // Later compilers have dropped the oldest targets.
    return [["java", release && (Number(release) < 8 ? "8" : `>=${release}`)]];
  },
};

/** What one file says. One that Kody does not know by its name holds just a version of `tool`. */
export async function readVersionFile(files: Files, file: string, tool?: string): Promise<Pin[]> {
  const known = Object.keys(readers).find((name) => name === file || file.endsWith(`/${name}`));
  const reader = known ? readers[known] : tool && only(tool, firstLine);
  if (!reader || !files.has(file)) return [];
  return reader(await files.read(file)).flatMap(([written, version]) => {
    const name = toolName(written);
    const isChannel = name === "rust" && /^(beta|nightly(-\d{4}-\d\d-\d\d)?)$/.test(version ?? "");
    const range = isChannel ? version : version && toRange(name, version);
    return range && (tool ?? name) === name ? [{ tool: name, range, origin: { file } }] : [];
  });
}

export async function readVersionFiles(files: Files, folders: string[]): Promise<Pin[]> {
  const paths = Object.keys(readers).flatMap((name) => folders.map((folder) => joinPath(folder, name)));
  // A Maven project's modules often name the Java that its root does not.
  if (files.has("pom.xml")) paths.push(...files.paths.filter((path) => /^[^/]+\/pom\.xml$/.test(path)).slice(0, 20));
  return (await Promise.all(paths.filter(files.has).map((path) => readVersionFile(files, path)))).flat();
}
