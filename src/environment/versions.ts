import semver from "semver";

const NODE_LTS: Record<string, string> = {
  erbium: "12",
  fermium: "14",
  gallium: "16",
  hydrogen: "18",
  iron: "20",
  jod: "22",
  krypton: "24",
};
const NEWEST_NODE_LTS = Math.max(...Object.values(NODE_LTS).map(Number));

const toolNames: Record<string, string> = {
  nodejs: "node",
  golang: "go",
  jdk: "java",
  openjdk: "java",
  mvn: "maven",
  python3: "python",
  "dotnet-core": "dotnet",
  "dotnet-sdk": "dotnet",
};

export function toolName(written: string): string {
  const name = written.trim().toLowerCase();
  return Object.hasOwn(toolNames, name) ? (toolNames[name] as string) : name;
}

/**
 * A version as people write it for a tool (`v20`, `1.21.x`, `lts/iron`, `temurin-17`, `~=3.9`), as a range.
 * Undefined for what is no release of the usual implementation, such as `pypy3.10`, `3.14t`, `28-ea` or `nightly`.
 */
export function toRange(tool: string, written: string): string | undefined {
  let text = written.trim().toLowerCase().slice(0, 200);
  if (tool === "node") {
    if (/^(latest|current|node|stable)$/.test(text)) return `>=${NEWEST_NODE_LTS}`;
    const lts = /^lts(?:[/-](.+))?$/.exec(text);
    if (lts) return NODE_LTS[lts[1] ?? ""] ?? String(NEWEST_NODE_LTS + 2 * (Number(lts[1]) || 0));
  }
  if (/^(|x|\*|latest|(old)?stable|lts|system|ruby)$/.test(text)) return "*";
  if (tool === "python" && /^3(\.x)?$/.test(text)) return "*";
  if (tool === "go" && /^\^?1(\.x)?$/.test(text)) return "*";
  if (tool === "java" && /^\w/.test(text))
    text = /^(?:[a-z]+-)*(?:1\.(?=[5-9]\b))?(\d+)(?![\d.]*-ea)\b/.exec(text)?.[1] ?? "none";
  // An SDK's patch number is a feature band, and a newer one builds the same projects.
  if (tool === "dotnet") text = /^\d+(\.\d+)?/.exec(text)?.[0] ?? text;
  const range = text
    .replace(/^(v|go|ruby-|c?python-?)(?=\d)/, "")
    .replace(/!=\s*[\d.*]+/g, "")
    .replace(/~[=>]\s*(\d+\.\d+\.\d+)/g, "~$1")
    .replace(/~[=>]\s*/g, "^")
    .replace(/==+/g, "")
    .replace(/\s*\|\|?\s*/g, " || ")
    .replace(/(\.[x*]+)+(?=$|[\s,])/g, "")
    .replace(/([<>=^~])\s+/g, "$1")
    .replace(/[\s,]+/g, " ")
    .trim();
  return /^[\d.<>=^~| -]+$/.test(range) && semver.validRange(range) ? range : undefined;
}

const alternatives = (range: string) => range.split(" || ");

/** The versions that are in both. Undefined if there is none. */
export function intersect(a: string, b: string): string | undefined {
  if (a === "*" || b === "*" || a === b) return a === "*" ? b : a;
  if (!semver.validRange(a) || !semver.validRange(b)) return undefined;
  const shared = alternatives(a).flatMap((x) =>
    alternatives(b)
      .filter((y) => semver.intersects(x, y))
      .map((y) => (semver.subset(x, y) ? x : semver.subset(y, x) ? y : `${x} ${y}`)),
  );
  return shared.length > 0 ? union(shared) : undefined;
}

export function union(ranges: string[]): string {
  const all = [...new Set(ranges.flatMap(alternatives))];
  return all.includes("*") ? "*" : all.join(" || ");
}
