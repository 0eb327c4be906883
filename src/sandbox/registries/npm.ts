import { dirname } from "node:path";
import { z } from "zod";
import { HOME_PATH } from "../types.ts";
import { below, type Manager, type Registry, urlsIn, withoutEmpty } from "./manager.ts";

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
function yarnSettings(entries: { key: string; url: string }[]): string {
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
function classicYarnFiles(settings: { key: string; value: string }[]): Record<string, string> {
  if (settings.length === 0) return {};
  return {
    yarnrc: '--use-yarnrc "/etc/kody/yarnrc"\n"--*.use-yarnrc" ".yarnrc"\n',
    "kody/yarnrc": settings.map(({ key, value }) => `${JSON.stringify(key)} ${JSON.stringify(value)}\n`).join(""),
  };
}

/** npm's settings serve pnpm, Yarn, Bun and Corepack too. */
export const npm: Manager = async ({ environment, find, run }) => {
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
  const cafile = typeof config.cafile === "string" ? config.cafile : undefined;
  const { COREPACK_INTEGRITY_KEYS } = environment;
  const settings = [
    ...entries.map(({ key, url }) => ({ key, value: url })),
    ...(cafile ? [{ key: "cafile", value: "/etc/kody/ca/npm" }] : []),
  ];
  const lines = [
    ...settings.map(({ key, value }) => `${key}=${value}`),
    // The toolchain's own folder is read-only.
    `prefix=${HOME_PATH}/.local`,
    ...["update-notifier=false", "audit=false", "fund=false"],
  ];
  return {
    // As global files, so that a repository's own settings still have the last word.
    files: {
      "kody/npmrc": `${lines.join("\n")}\n`,
      "kody/yarnrc.yml": yarnSettings(entries),
      ...classicYarnFiles(settings.filter(({ key }) => key !== "registry" || mirror)),
      ...(cafile && { "kody/ca/npm": { copyOf: cafile } }),
    },
    env: {
      ...withoutEmpty({
        NPM_CONFIG_GLOBALCONFIG: "/etc/kody/npmrc",
        COREPACK_NPM_REGISTRY: main,
        // Bun has no global file outside the home folder.
        BUN_CONFIG_REGISTRY: mirror && `${mirror}/`,
      }),
      // Public keys for a mirror that signs with its own. An operator whose mirror does not sign sets it empty.
      ...(COREPACK_INTEGRITY_KEYS !== undefined && { COREPACK_INTEGRITY_KEYS }),
    },
    registries: entries.map(({ key, url }) => (key === "registry" ? registry(url) : { url })),
    async defaults() {
      // Yarn has a name of its own for the public registry, and writes it into lockfiles.
      const reported = ["yarn", "pnpm"].map((program) => run(program, ["config", "get", "registry"]).catch(() => ""));
      // Where Yarn is yet to be fetched, that name is in Corepack's address for it. It must not lead around a mirror.
      const corepack = await find("corepack");
      const search = ["--no-config", "--no-ignore", "--no-filename", "--only-matching", "https://[a-z.-]+/yarn/-/"];
      if (!mirror && corepack?.endsWith(".js"))
        reported.push(run("rg", [...search, dirname(corepack)]).catch(() => ""));
      return (await Promise.all(reported)).flatMap(urlsIn).map((url) => ({ url }));
    },
  };
};
