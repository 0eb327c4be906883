import { readFileSync } from "node:fs";
import type { Mount, SandboxHost, SandboxOptions } from "../../sandbox/types.ts";
import type { Addition, Entry } from "./types.ts";

const MULTIARCH = process.arch === "arm64" ? "aarch64-linux-gnu" : "x86_64-linux-gnu";

/** Where programs must be told to look in a layer, if it cannot lie over /usr. */
const SEARCH_PATHS = {
  LD_LIBRARY_PATH: ["lib", `lib/${MULTIARCH}`],
  LIBRARY_PATH: ["lib", `lib/${MULTIARCH}`],
  CPATH: ["include", `include/${MULTIARCH}`],
  PKG_CONFIG_PATH: [`lib/${MULTIARCH}/pkgconfig`, "lib/pkgconfig", "share/pkgconfig"],
  CMAKE_PREFIX_PATH: [""],
};

/** Earlier additions come first on PATH, and their variables win. */
export function combine(additions: readonly Addition[]): Required<Addition> {
  const distinct = (entries: Entry[]) => [...new Map(entries.map((entry) => [entry.id, entry])).values()];
  const layers = distinct(additions.flatMap(({ layers = [] }) => layers));
  return {
    layers,
    entries: distinct([...additions.flatMap(({ entries = [] }) => entries), ...layers]),
    mounts: additions.flatMap(({ mounts = [] }) => mounts),
    path: [...new Set(additions.flatMap(({ path = [] }) => path))],
    env: Object.assign({}, ...additions.map(({ env }) => env).reverse()),
  };
}

/** The kernel refuses an overlay that would uncover what another mount hides, as on WSL or with `docker --init`. */
export function canLayer(host: SandboxHost): boolean {
  return host.hasOverlay && !/^\S+ \/usr\//m.test(readFileSync("/proc/self/mounts", "utf8"));
}

/** The options' own variables win. */
export function withAddition(options: SandboxOptions, addition: Addition, host: SandboxHost): SandboxOptions {
  const { entries, layers, mounts, path, env } = combine([addition]);
  const shown = entries.map(({ files, prefix }): Mount => ({ mode: "read", source: files, target: prefix }));
  const isOverlaid = layers.length > 0 && canLayer(host);
  const overlaid = (isOverlaid ? layers : []).flatMap(({ files }) =>
    ["/usr", "/etc"].map((target): Mount => ({ mode: "layer", source: files + target, target })),
  );
  const searched = isOverlaid ? [] : layers;
  const within = (folders: string[]) =>
    searched.flatMap(({ prefix }) => folders.map((name) => `${prefix}/usr/${name}`));
  const searchPaths = Object.entries(searched.length > 0 ? SEARCH_PATHS : {}).map(([name, folders]) => [
    name,
    within(folders).join(":"),
  ]);
  // A folder of the host's holds other programs too, which must not hide those that were installed to a pin.
  const isHosts = (folder: string) => Number(!entries.some(({ prefix }) => folder.startsWith(prefix)));
  return {
    ...options,
    mounts: [...options.mounts, ...shown, ...overlaid, ...mounts],
    path: [...(options.path ?? []), ...path.toSorted((a, b) => isHosts(a) - isHosts(b)), ...within(["bin"])],
    env: { ...Object.fromEntries(searchPaths), ...env, ...options.env },
  };
}
