import { z } from "zod";
import { type Files, parseOrNothing } from "../files.ts";
import type { Stack } from "./stack.ts";

const texts = z.record(z.string(), z.string().catch("")).catch({});
const manifestSchema = z.object({
  name: z.string().catch(""),
  version: z.string().catch(""),
  packageManager: z.string().catch(""),
  engines: texts,
  volta: texts,
  scripts: texts,
  dependencies: texts,
  devDependencies: texts,
  optionalDependencies: texts,
  peerDependencies: texts,
  workspaces: z.unknown().optional(),
});

export function parseManifest(text: string): z.output<typeof manifestSchema> {
  return manifestSchema.safeParse(parseOrNothing(JSON.parse, text)).data ?? manifestSchema.parse({});
}

const managers = {
  pnpm: {
    lockfiles: ["pnpm-lock.yaml"],
    locked: "pnpm install --frozen-lockfile",
    loose: "pnpm install --no-lockfile",
  },
  yarn: { lockfiles: ["yarn.lock"], locked: "yarn install --frozen-lockfile", loose: "yarn install --no-lockfile" },
  bun: {
    lockfiles: ["bun.lock", "bun.lockb"],
    locked: "bun install --frozen-lockfile",
    loose: "bun install --no-save",
  },
  npm: {
    lockfiles: ["package-lock.json", "npm-shrinkwrap.json"],
    locked: "npm ci --no-audit --no-fund",
    loose: "npm install --no-package-lock --no-audit --no-fund",
  },
};
const managerNames = ["pnpm", "yarn", "bun", "npm"] as const;

/** The patterns below run on the host over any tree's scripts, and take quadratic time at worst. */
const MAX_SCRIPT_LENGTH = 5000;
const placeholder = /no tests? specified|^(echo [^&|;]*(&& exit \d)?|exit \d|true|:)?$/i;
const rewrites = /--(write|fix|apply)(?![\w-]*dry)|\b(prettier|biome)\b[^&|;]* -w\b|\bdprint fmt\b/;
const onlyChecks = /--check|--list-different|\bprettier\b[^&|;]* -[cl]\b|\b(biome (format|check|ci)|dprint check)\b/;
const neverEnds = /--watch(All)?(?![\w=-])/;
const typeScripts = "typecheck type-check check-types check:types check:type types:check test:types tsc".split(" ");
const bunTestFile = /[._](test|spec)\.[cm]?[jt]sx?$/;
const installsHooks = /^(is-ci \|\| )?(npx )?(husky|simple-git-hooks|lefthook)\b[^&;]*$/;

export async function detectNode(files: Files): Promise<Stack | undefined> {
  if (!files.has("package.json")) return undefined;
  const manifest = parseManifest(await files.read("package.json"));
  const { scripts, dependencies, devDependencies, optionalDependencies, peerDependencies } = manifest;
  const isLocked = (name: keyof typeof managers) => managers[name].lockfiles.some(files.has);
  const manager =
    managerNames.find((name) => manifest.packageManager.startsWith(`${name}@`)) ??
    managerNames.find(isLocked) ??
    (files.has("pnpm-workspace.yaml") ? "pnpm" : "npm");

  const packages = { ...dependencies, ...devDependencies, ...optionalDependencies, ...peerDependencies };
  const needsInstall =
    Object.keys(packages).length > 0 ||
    manifest.workspaces !== undefined ||
    files.has("pnpm-workspace.yaml") ||
    ["preinstall", "install", "postinstall"].some((name) => name in scripts);
  const isModernYarn = manager === "yarn" && (files.has(".yarnrc.yml") || /^yarn@[2-9]/.test(manifest.packageManager));
  const install = isModernYarn
    ? `yarn install ${isLocked("yarn") ? "--immutable" : "--no-immutable"}`
    : managers[manager][isLocked(manager) ? "locked" : "loose"];

  // Bun brings its own runner, so its projects often have no script for it.
  const usesBunTest = manager === "bun" && !scripts.test && files.paths.some((path) => bunTestFile.test(path));

  /** The command for the first of these scripts that only checks. */
  function gate(names: string[], fits: (body: string) => boolean = () => true): string | undefined {
    const name = names.find((name) => {
      const body = expand(name, scripts).slice(0, MAX_SCRIPT_LENGTH);
      return !placeholder.test(body) && !rewrites.test(body) && !neverEnds.test(body) && fits(body);
    });
    // An audit asks an outside service, and would fail tests that have passed.
    if (name === "test" && manager === "npm" && /\baud(it)?\b/.test(scripts.posttest ?? "")) {
      return `${scripts.pretest ? "npm run pretest && " : ""}npm test --ignore-scripts`;
    }
    return name && (name === "test" && manager !== "bun" ? `${manager} test` : `${manager} run ${name}`);
  }

  return {
    tools: manager === "bun" ? ["node", "bun"] : ["node"],
    setup: needsInstall ? install : undefined,
    build: scripts.prepare && !installsHooks.test(scripts.prepare) ? `${manager} run prepare` : undefined,
    typecheck: gate(typeScripts),
    test: gate(["test", "test:unit", "test:ci", "check:test"]) ?? (usesBunTest ? "bun test" : undefined),
    lint: gate(["lint", "lint:check", "check:lint", "test:lint", "eslint"]),
    format:
      gate([
        "format:check",
        "format-check",
        "check:format",
        "check-format",
        "fmt:check",
        "prettier:check",
        "test:format",
      ]) ?? gate(["format", "fmt", "prettier"], (body) => onlyChecks.test(body)),
  };
}

/** A script's text, followed by that of the scripts that it calls. */
function expand(name: string, scripts: Record<string, string>): string {
  const names = new Set([name]);
  for (const each of names) {
    for (const [, called = ""] of (scripts[each] ?? "").matchAll(/\b(?:npm|pnpm|yarn|bun) (?:run )?([\w:.-]+)/g)) {
      if (Object.hasOwn(scripts, called)) names.add(called);
    }
  }
  return [...names].map((each) => scripts[each]?.trim() ?? "").join(" && ");
}
