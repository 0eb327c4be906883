import { join } from "node:path";
import { parse as parseToml } from "smol-toml";
import { z } from "zod";
import { below, type Machine, type Manager, type Registry, urlsIn, withoutEmpty } from "./manager.ts";
import { pythonMirror } from "./mirrors.ts";

/** A system's Python may come without pip, which each virtual environment then brings along. */
const FIND_PIP = `
import glob, os, runpy, sys
sys.path += glob.glob(os.path.dirname(os.__file__) + "/ensurepip/_bundled/pip-*.whl") + glob.glob("/usr/share/python-wheels/pip-*.whl")`;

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

/** The public index and the origin of its files, as pip knows them. */
async function publicIndex({ run }: Machine): Promise<string[]> {
  const script = `${FIND_PIP}
from pip._internal.models.index import PyPI
print(PyPI.simple_url, "https://" + PyPI.file_storage_domain)`;
  return urlsIn(await run("python3", ["-c", script]).catch(() => ""));
}

/** How to serve a manager whose main index is `main`. Only where no mirror can stand in is it told that address. */
async function throughMirror(machine: Machine, main: string | undefined, variable: string) {
  const [index, files] = main ? await publicIndex(machine) : [];
  const told = withoutEmpty({ [variable]: main });
  if (!main || !index || !files || below(main, "") === below(index, "")) return { told };
  return { told: {}, mirror: pythonMirror(main, index, files), publishing: { env: told } };
}

export const pip: Manager = async (machine) => {
  const { find, run } = machine;
  const program = (await find("pip3")) ? "pip3" : "pip";
  const ask = async (args: string[]) =>
    (await run(program, args)) ??
    run("python3", ["-c", `${FIND_PIP}\nrunpy.run_module("pip", run_name="__main__")`, ...args]);
  const listed = (await ask(["config", "list"])) ?? "";
  const setting = (key: string) =>
    [":env:", "install", "global"]
      .map((section) => new RegExp(`^${section}\\.${key}='(.*)'$`, "m").exec(listed)?.[1])
      .find(Boolean)
      ?.replaceAll("\\n", " ");
  const [main] = urlsIn(setting("index-url"));
  const extra = urlsIn(setting("extra-index-url"));
  const { told, ...mirrored } = await throughMirror(machine, main, "PIP_INDEX_URL");
  return {
    ...mirrored,
    caFile: setting("cert"),
    unchecked: setting("trusted-host")?.match(/\S+/g) ?? [],
    env: withoutEmpty({
      ...told,
      PIP_EXTRA_INDEX_URL: extra.join(" "),
      PIP_TRUSTED_HOST: setting("trusted-host"),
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

const uvConfigSchema = z.object({
  "index-url": z.string().optional(),
  "extra-index-url": z.array(z.string()).default([]),
  index: z.array(z.object({ url: z.string(), default: z.boolean().default(false) })).default([]),
});

/** uv reads none of pip's settings, and has no command that prints its own. */
export const uv: Manager = async (machine) => {
  const { environment, home, read, run } = machine;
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
  const { told, ...mirrored } = await throughMirror(machine, main, "UV_DEFAULT_INDEX");
  return {
    ...mirrored,
    env: withoutEmpty({ ...told, UV_INDEX: extra.join(" ") }),
    registries: [...(main ? [main] : []), ...extra].map(index),
    async defaults() {
      if (main) return [];
      return urlsIn(
        /--default-index.*?by default: (\S+)/s.exec((await run("uv", ["pip", "install", "--help"])) ?? "")?.[1],
      ).map(index);
    },
  };
};
