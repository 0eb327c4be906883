import { mkdir, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { build } from "esbuild";

const forNode = { bundle: true, platform: "node", target: "node20", logLevel: "warning", write: false };

const commonJsGlobals = `import { createRequire as kodyCreateRequire } from "node:module";
const require = kodyCreateRequire(import.meta.url);
const __dirname = import.meta.dirname;`;

const results = await Promise.all([
  // Split, so that a command loads only its own code and `kody serve` never loads the simulator. Libraries are bundled
  // too: finding their thousands of files would be two thirds of the time that Kody takes to start.
  build({
    ...forNode,
    entryPoints: ["src/cli/main.ts", "src/cli/web-main.ts"],
    outdir: "dist",
    format: "esm",
    splitting: true,
    keepNames: true,
    // Its default build requires its parts in a way that no bundler can follow.
    alias: { "jsonc-parser": "jsonc-parser/lib/esm/main.js" },
    banner: { js: commonJsGlobals },
  }),
  // One file with its libraries inside: it is all of Kody that a sandbox sees.
  build({ ...forNode, entryPoints: ["src/sandbox/guest/main.ts"], outfile: "dist/guest.cjs", format: "cjs" }),
  build({
    entryPoints: ["web/main.tsx", "web/main.css", "web/style.css", "web/icon.svg"],
    format: "esm",
    outdir: "dist/web",
    bundle: true,
    minify: true,
    loader: { ".svg": "copy" },
    logLevel: "warning",
    write: false,
  }),
]);

// Only what changed is touched, since a Kody that runs from this folder loads some of its files late.
const outputs = results.flatMap(({ outputFiles }) => outputFiles);
for (const { path, contents } of outputs) {
  if ((await readFile(path).catch(() => undefined))?.equals(contents)) continue;
  await mkdir(dirname(path), { recursive: true });
  await writeFile(path, contents, { mode: path.endsWith("/dist/main.js") ? 0o755 : 0o644 });
}
for (const name of await readdir("dist", { recursive: true })) {
  if (!outputs.some(({ path }) => path.startsWith(resolve("dist", name))))
    await rm(`dist/${name}`, { recursive: true, force: true });
}
