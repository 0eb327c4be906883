import { dirname } from "node:path";
import { z } from "zod";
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

/** npm's settings serve pnpm, Yarn, Bun and Corepack too. */
export const npm: Manager = async ({ environment, find, run }) => {
  const config = z
    .record(z.string(), z.unknown())
    .parse(JSON.parse((await run("npm", ["config", "list", "--json"])) ?? "{}"));
  const entries = Object.entries(config).flatMap(([key, value]) =>
    /^(@[\w.-]+:)?registry$/.test(key) ? urlsIn(String(value)).map((url) => ({ key, url })) : [],
  );
  const main = entries.find(({ key }) => key === "registry")?.url.replace(/\/$/, "");
  const cafile = typeof config.cafile === "string" ? config.cafile : undefined;
  const { COREPACK_INTEGRITY_KEYS } = environment;
  const lines = [
    ...entries.map(({ key, url }) => `${key}=${url}`),
    ...(cafile ? ["cafile=/etc/kody/ca/npm"] : []),
    ...["update-notifier=false", "audit=false", "fund=false"],
  ];
  return {
    // As the global file, so that a repository's own .npmrc still has the last word.
    files: { "kody/npmrc": `${lines.join("\n")}\n`, ...(cafile && { "kody/ca/npm": { copyOf: cafile } }) },
    env: {
      ...withoutEmpty({
        NPM_CONFIG_GLOBALCONFIG: "/etc/kody/npmrc",
        YARN_NPM_REGISTRY_SERVER: main,
        COREPACK_NPM_REGISTRY: main,
      }),
      // Public keys for a mirror that signs with its own. An operator whose mirror does not sign sets it empty.
      ...(COREPACK_INTEGRITY_KEYS !== undefined && { COREPACK_INTEGRITY_KEYS }),
    },
    registries: entries.map(({ key, url }) => (key === "registry" ? registry(url) : { url })),
    async defaults() {
      // Yarn has a name of its own for the public registry, and writes it into lockfiles.
      const reported = ["yarn", "pnpm"].map((program) => run(program, ["config", "get", "registry"]).catch(() => ""));
      // Where Yarn is yet to be fetched, that name is in Corepack's address for it.
      const corepack = await find("corepack");
      const search = ["--no-config", "--no-ignore", "--no-filename", "--only-matching", "https://[a-z.-]+/yarn/-/"];
      if (corepack?.endsWith(".js")) reported.push(run("rg", [...search, dirname(corepack)]).catch(() => ""));
      return (await Promise.all(reported)).flatMap(urlsIn).map((url) => ({ url }));
    },
  };
};
