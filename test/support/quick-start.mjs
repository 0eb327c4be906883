// The suite starts Kody a hundred times, and finding and compiling its libraries is most of a start. So the
// conversations run a copy with the installed libraries linked in, whose compiled code is kept from one start to the
// next. test/cli starts Kody as it is shipped.
import { readFile } from "node:fs/promises";
import { resolve } from "node:path";
import { build } from "esbuild";

export const FOLDER = ".test-build";

/** Node 20 can keep the compiled code of a script, and not of a module. A script has no `await` at its top level. */
const asScript = {
  name: "as-script",
  setup: (bundler) =>
    bundler.onLoad({ filter: /src\/cli\/(web-)?main\.ts$/ }, async ({ path }) => ({
      loader: "ts",
      contents: `${(await readFile(path, "utf8")).replace(/^(?:#!.*)?([\s\S]*^import .*;)$/m, "$1\n(async () => {")}})();`,
    })),
};

const loader = `import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { Script } from "node:vm";

const filename = import.meta.dirname + "/kody.cjs";
const cache = import.meta.filename + ".cache";
const source = "(function (require, meta, __dirname) {" + readFileSync(filename, "utf8") + "\\n})";
const script = new Script(source, { filename, cachedData: existsSync(cache) ? readFileSync(cache) : undefined });
// By its end, a process has compiled most of what the next one will need.
process.on("exit", () => {
  if (existsSync(cache) || process.exitCode) return;
  writeFileSync(cache + process.pid, script.createCachedData());
  renameSync(cache + process.pid, cache);
});
script.runInThisContext()(createRequire(import.meta.url), import.meta, import.meta.dirname);
`;

export async function buildQuickStart(options) {
  const names = ["main", "web-main"];
  const entries = names.map((name) => `if (meta.url.endsWith("/${name}.js")) require("./src/cli/${name}.ts");`);
  const { outputFiles } = await build({
    ...options,
    stdin: { contents: entries.join("\n"), resolveDir: "." },
    outfile: `${FOLDER}/kody.cjs`,
    format: "cjs",
    keepNames: true,
    minifyWhitespace: true,
    legalComments: "none",
    plugins: [asScript],
    define: { "import.meta": "meta" },
    supported: { "dynamic-import": false },
    // Its default build requires its parts in a way that no bundler can follow.
    alias: { "jsonc-parser": "jsonc-parser/lib/esm/main.js" },
    // The clouds' SDKs import their own parts late, which breaks in a bundle.
    external: ["@anthropic-ai/*-sdk", "@aws-sdk/*", "@azure/*", "@smithy/*", "google-auth-library"],
  });
  const loaders = names.map((name) => ({ path: resolve(FOLDER, `${name}.js`), contents: Buffer.from(loader) }));
  return { outputFiles: [...outputFiles, ...loaders] };
}
