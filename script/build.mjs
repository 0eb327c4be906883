import { rm } from "node:fs/promises";
import { build } from "esbuild";

const forNode = { bundle: true, platform: "node", target: "node20", logLevel: "warning" };

await rm("dist", { recursive: true, force: true });
await Promise.all([
  // Split, so that a command loads only its own code and `kody serve` never loads the simulator.
  build({
    ...forNode,
    entryPoints: ["src/cli/main.ts"],
    outdir: "dist",
    format: "esm",
    packages: "external",
    splitting: true,
    sourcemap: true,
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
  }),
]);
