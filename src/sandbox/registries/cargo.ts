import { join } from "node:path";
import { parse as parseToml, stringify } from "smol-toml";
import { z } from "zod";
import { below, type Manager, type Registry, urlsIn } from "./manager.ts";

const address = z.string().transform((text) => text.replace(/https?:\/\/.*/, (url) => urlsIn(url)[0] ?? ""));
// Parsing drops every other key, and so every token.
const configSchema = z.object({
  source: z
    .record(z.string(), z.object({ registry: address.optional(), "replace-with": z.string().optional() }))
    .default({}),
  registries: z.record(z.string(), z.object({ index: address.optional() })).default({}),
});

function index(url: string): Registry {
  return {
    url,
    async downloads(visit) {
      const { dl } = z
        .object({ dl: z.string() })
        .parse(JSON.parse((await visit(below(url, "config.json"), "GET")).text));
      return dl.includes("{") ? [dl] : [dl, (await visit(below(dl, "libc/0.2.150/download"), "HEAD")).url];
    },
  };
}

/** Stable Cargo cannot print its settings, so they come from its file, and its default from the program itself. */
export const cargo: Manager = async ({ environment, home, find, read, run }) => {
  const folder = environment.CARGO_HOME ?? join(home, ".cargo");
  const config = configSchema.parse(
    parseToml((await read(join(folder, "config"))) || (await read(join(folder, "config.toml")))),
  );
  const fromVariables = Object.entries(environment).flatMap(([name, value]) =>
    /^CARGO_REGISTRIES_\w+_INDEX$/.test(name) && value ? [[name, address.parse(value)] as const] : [],
  );
  // A source that is a folder on the host does not exist in a sandbox, so nothing may be replaced with it.
  const exists = (name = "") => Boolean(config.source[name]?.registry ?? config.registries[name]?.index);
  const source = Object.fromEntries(
    Object.entries(config.source).filter(([, entry]) => entry.registry ?? exists(entry["replace-with"])),
  );
  const text = stringify({ source, registries: config.registries });
  return {
    files: { "kody/cargo/config.toml": text },
    env: Object.fromEntries(fromVariables),
    registries: [text, ...fromVariables.map(([, value]) => value)].flatMap(urlsIn).map(index),
    async defaults() {
      if (source["crates-io"]) return [];
      const program = (await run("rustup", ["which", "cargo"]))?.trim() ?? (await find("cargo"));
      if (!program) return [];
      const found = await run("rg", [
        "--no-config",
        "--text",
        "--only-matching",
        "sparse\\+https://[a-z.-]+/",
        program,
      ]);
      return urlsIn(found).map(index);
    },
  };
};
