import { mkdir, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { dirname, resolve } from "node:path";

// With --global, npm prepares a package from git without the tools that build it.
const { build } = await import("esbuild").catch((error) => {
  if (error.code !== "ERR_MODULE_NOT_FOUND") throw error;
  console.error(`Kody cannot be built, as esbuild is not installed.
In a clone, run: npm ci
To install from git, pack first: npm install --global "$(npm pack --silent git+URL)"`);
  process.exit(1);
});

const forNode = { bundle: true, platform: "node", target: "node20", logLevel: "warning", write: false };

// Split, so that a command loads only the libraries that it uses.
const commands = {
  ...forNode,
  entryPoints: ["src/cli/main.ts", "src/cli/web-main.ts"],
  format: "esm",
  splitting: true,
  keepNames: true,
};

const forTests = process.argv.includes("--for-tests") && (await import("../test/support/quick-start.mjs"));

const results = await Promise.all([
  // Libraries stay outside, so that what runs is what npm installs, audits and updates.
  build({ ...commands, outdir: "dist", packages: "external" }),
  ...(forTests ? [forTests.buildQuickStart(forNode)] : []),
  // One file with its libraries inside: it is all of Kody that a sandbox sees.
  build({ ...forNode, entryPoints: ["src/sandbox/guest/main.ts"], outfile: "dist/guest.cjs", format: "cjs" }),
  // These run in a sandbox too. Two of their libraries cannot be bundled, so each is brought there as npm installed it.
  build({
    ...forNode,
    entryPoints: ["scale-image", "browser", "page-text"].map((name) => `src/sandbox/guest/${name}.ts`),
    outdir: "dist",
    outExtension: { ".js": ".cjs" },
    format: "cjs",
    external: ["sharp", "playwright-core"],
  }),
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
for (const folder of ["dist", ...(forTests ? [forTests.FOLDER] : [])]) {
  for (const name of await readdir(folder, { recursive: true })) {
    if (!outputs.some(({ path }) => path.startsWith(resolve(folder, name))))
      await rm(`${folder}/${name}`, { recursive: true, force: true });
  }
}
