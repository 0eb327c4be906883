import { dirname, join } from "node:path";
import { z } from "zod";
import { HOME_PATH } from "../types.ts";
import { below, type Machine, type Manager, type Registry, urlsIn, withoutEmpty } from "./manager.ts";
import { npmMirror } from "./mirrors.ts";

/** One of npm's settings: `registry`, or `@scope:registry`. */
interface Entry {
  key: string;
  url: string;
}

const versionSchema = z.object({ dist: z.object({ tarball: z.string() }) });

function registry(url: string): Registry {
  return {
    url,
    async downloads(visit) {
      const { dist } = versionSchema.parse(JSON.parse((await visit(below(url, "npm/latest"), "GET")).text));
      return [dist.tarball, (await visit(dist.tarball, "HEAD")).url];
    },
  };
}

/** For Yarn 2 and later, which reads no .npmrc. JSON is YAML too. */
function yarnSettings(entries: Entry[]): string {
  const server = (url: string) => ({ npmRegistryServer: url.replace(/\/$/, "") });
  const main = entries.find(({ key }) => key === "registry");
  const scoped = entries.filter((entry) => entry !== main);
  return JSON.stringify({
    ...(main && server(main.url)),
    npmScopes: Object.fromEntries(scoped.map(({ key, url }) => [key.slice(1, key.indexOf(":")), server(url)])),
    unsafeHttpWhitelist: entries.filter(({ url }) => url.startsWith("http:")).map(({ url }) => new URL(url).hostname),
  });
}

/**
 * Yarn 1 does not read npm's global file, and takes only flags from /etc/yarnrc. A file that a flag names outranks
 * the project's .yarnrc, so that is named again after it.
 */
function classicYarnFiles(entries: Entry[]): Record<string, string> {
  return {
    yarnrc: entries.length > 0 ? '--use-yarnrc "/etc/kody/yarnrc"\n"--*.use-yarnrc" ".yarnrc"\n' : "",
    "kody/yarnrc": entries.map(({ key, url }) => `${JSON.stringify(key)} ${JSON.stringify(url)}\n`).join(""),
  };
}

/** As global files, so that a repository's own settings still have the last word. */
function settingsFor(entries: Entry[], { forYarn }: { forYarn: boolean }): Record<string, string> {
  const lines = [
    ...entries.map(({ key, url }) => `${key}=${url}`),
    // The toolchain's own folder is read-only.
    `prefix=${HOME_PATH}/.local`,
    ...["update-notifier=false", "audit=false", "fund=false"],
  ];
  const ofYarn = entries.filter(({ key }) => key !== "registry" || forYarn);
  return {
    "kody/npmrc": `${lines.join("\n")}\n`,
    "kody/yarnrc.yml": yarnSettings(ofYarn),
    ...classicYarnFiles(ofYarn),
  };
}

/** Yarn has a name of its own for the public registry, and writes it into lockfiles. */
async function namesOfYarn({ find, run }: Machine): Promise<string[]> {
  const search = (pattern: string, folder: string) =>
    run("rg", ["--no-config", "--no-ignore", "--no-filename", "--only-matching", pattern, folder]).catch(() => "");
  const [corepack, yarn] = await Promise.all([find("corepack"), find("yarn")]);
  const found = await Promise.all([
    // Where Yarn is yet to be fetched, that name is in Corepack's address for it.
    corepack?.endsWith(".js") ? search("https://[a-z.-]+/yarn/-/", dirname(corepack)) : "",
    yarn?.includes("/yarn") ? search("YARN_REGISTRY = 'https://[a-z.-]+", join(yarn, "../../lib/cli.js")) : "",
  ]);
  return [...new Set(found.flatMap(urlsIn).map((url) => new URL(url).origin))];
}

/** npm's settings serve pnpm, Yarn, Bun and Corepack too. */
export const npm: Manager = async (machine) => {
  const { environment, run } = machine;
  const [json = "{}", withDefaults = ""] = await Promise.all(
    ["--json", "--long"].map((form) => run("npm", ["config", "list", form])),
  );
  const config = z.record(z.string(), z.unknown()).parse(JSON.parse(json));
  const entries = Object.entries(config).flatMap(([key, value]) =>
    /^(@[\w.-]+:)?registry$/.test(key) ? urlsIn(String(value)).map((url) => ({ key, url })) : [],
  );
  const main = entries.find(({ key }) => key === "registry")?.url.replace(/\/$/, "");
  // The built-in value comes first, as a comment if it is overridden.
  const builtIn = /^(?:; )?registry = "(.*?)\/?"/m.exec(withDefaults)?.[1];
  const mirror = main === builtIn ? undefined : main;
  const aliases = await namesOfYarn(machine);
  const shown = entries.map((entry) =>
    entry.key === "registry" && builtIn ? { ...entry, url: `${builtIn}/` } : entry,
  );
  const { COREPACK_INTEGRITY_KEYS } = environment;
  return {
    files: settingsFor(shown, { forYarn: aliases.length === 0 }),
    env: {
      ...withoutEmpty({ NPM_CONFIG_GLOBALCONFIG: "/etc/kody/npmrc", COREPACK_NPM_REGISTRY: main }),
      // Public keys for a mirror that signs with its own. An operator whose mirror does not sign sets it empty.
      ...(COREPACK_INTEGRITY_KEYS !== undefined && { COREPACK_INTEGRITY_KEYS }),
    },
    mirror: mirror && builtIn ? npmMirror(mirror, builtIn, aliases) : undefined,
    // Bun has no global file outside the home folder.
    ...(mirror && {
      publishing: { files: settingsFor(entries, { forYarn: true }), env: { BUN_CONFIG_REGISTRY: `${mirror}/` } },
    }),
    caFile: typeof config.cafile === "string" ? config.cafile : undefined,
    registries: [
      ...entries.map(({ key, url }) => (key === "registry" ? registry(url) : { url })),
      ...(mirror ? [] : aliases.map((url) => ({ url }))),
    ],
    async defaults() {
      const reported = ["yarn", "pnpm"].map((program) => run(program, ["config", "get", "registry"]).catch(() => ""));
      // Yarn's own name for the public registry must not lead around a mirror.
      const urls = (await Promise.all(reported)).flatMap(urlsIn);
      return urls.filter((url) => !aliases.includes(new URL(url).origin)).map((url) => ({ url }));
    },
  };
};
