import { join } from "node:path";
import { parse as parseToml } from "smol-toml";
import { z } from "zod";
import { below, type Manager, type Registry, urlsIn, withoutEmpty } from "./manager.ts";

function index(url: string): Registry {
  return {
    url,
    async downloads(visit) {
      const page = await visit(below(url, "pip/"), "GET");
      const link = [...page.text.matchAll(/href="([^"]+\.whl[^"]*)"/g)].at(-1)?.[1];
      if (!link) return [];
      const file = new URL(link, page.url).href;
      return [file, (await visit(file, "HEAD")).url];
    },
  };
}

export const pip: Manager = async ({ find, run }) => {
  const program = (await find("pip3")) ? "pip3" : "pip";
  // A system's Python may come without pip, which each virtual environment then brings along.
  const ask = async (args: string[]) => (await run(program, args)) ?? run("python3", ["-c", BUNDLED_PIP, ...args]);
  const listed = (await ask(["config", "list"])) ?? "";
  const setting = (key: string) =>
    [":env:", "install", "global"]
      .map((section) => new RegExp(`^${section}\\.${key}='(.*)'$`, "m").exec(listed)?.[1])
      .find(Boolean)
      ?.replaceAll("\\n", " ");
  const [main] = urlsIn(setting("index-url"));
  const extra = urlsIn(setting("extra-index-url"));
  const cert = setting("cert");
  return {
    files: cert ? { "kody/ca/pip": { copyOf: cert } } : undefined,
    env: withoutEmpty({
      PIP_INDEX_URL: main,
      PIP_EXTRA_INDEX_URL: extra.join(" "),
      PIP_TRUSTED_HOST: setting("trusted-host"),
      PIP_CERT: cert && "/etc/kody/ca/pip",
      PIP_DISABLE_PIP_VERSION_CHECK: "1",
    }),
    registries: [...(main ? [main] : []), ...extra].map(index),
    async defaults() {
      if (main) return [];
      return urlsIn(/--index-url <url>.*?\(default:? (\S+)\)/.exec((await ask(["install", "--help"])) ?? "")?.[1]).map(
        index,
      );
    },
  };
};

const BUNDLED_PIP = `
import ensurepip, glob, runpy, sys
sys.path[:0] = glob.glob(ensurepip.__path__[0] + "/_bundled/pip-*.whl") + glob.glob("/usr/share/python-wheels/pip-*.whl")
runpy.run_module("pip", run_name="__main__")`;

const uvConfigSchema = z.object({
  "index-url": z.string().optional(),
  "extra-index-url": z.array(z.string()).default([]),
  index: z.array(z.object({ url: z.string(), default: z.boolean().default(false) })).default([]),
});

/** uv reads none of pip's settings, and has no command that prints its own. */
export const uv: Manager = async ({ environment, home, read, run }) => {
  const own = environment.UV_CONFIG_FILE ?? join(environment.XDG_CONFIG_HOME ?? join(home, ".config"), "uv/uv.toml");
  const config = uvConfigSchema.parse(parseToml((await read(own)) || (await read("/etc/uv/uv.toml"))));
  const [main] = [
    environment.UV_DEFAULT_INDEX,
    environment.UV_INDEX_URL,
    config.index.find((entry) => entry.default)?.url,
    config["index-url"],
  ].flatMap(urlsIn);
  const extra = [
    environment.UV_INDEX,
    environment.UV_EXTRA_INDEX_URL,
    ...config.index.filter((entry) => !entry.default).map(({ url }) => url),
    ...config["extra-index-url"],
  ].flatMap(urlsIn);
  return {
    env: withoutEmpty({ UV_DEFAULT_INDEX: main, UV_INDEX: extra.join(" ") }),
    registries: [...(main ? [main] : []), ...extra].map(index),
    async defaults() {
      if (main) return [];
      return urlsIn(
        /--default-index.*?by default: (\S+)/s.exec((await run("uv", ["pip", "install", "--help"])) ?? "")?.[1],
      ).map(index);
    },
  };
};
