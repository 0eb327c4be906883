import { spawnSync } from "node:child_process";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";

export const LONG_MODULES = 5;

export type Operation =
  | { kind: "read"; path: string }
  | { kind: "search"; pattern: string }
  | { kind: "edit"; path: string; from: string; to: string }
  | { kind: "write"; path: string; content: string }
  | { kind: "shell"; command: string };

const modules = Array.from({ length: LONG_MODULES }, (_, index) => index + 1);

/** A small Node project. Each module has two faults, and a test that fails until both are fixed. */
export const projectFiles: Record<string, string> = {
  "package.json": JSON.stringify({
    name: "prices",
    type: "module",
    scripts: { test: "node --test test/price1.test.js" },
  }),
  ".gitignore": "node_modules\n",
  ...Object.fromEntries(
    modules.flatMap((n) => [
      [`docs/price${n}.md`, `# Prices ${n}\n\n\`add${n}\` adds two prices, and \`double${n}\` doubles one.\n`],
      [`src/price${n}.js`, `export const add${n} = (a, b) => a - b;\nexport const double${n} = (a) => a * 3;\n`],
      [
        `test/price${n}.test.js`,
        `import assert from "node:assert";\nimport test from "node:test";\nimport { add${n}, double${n} } from "../src/price${n}.js";\n\ntest("prices", () => assert.deepEqual([add${n}(2, 3), double${n}(4)], [5, 8]));\n`,
      ],
    ]),
  ),
};

/** Ten calls for each module: three reads, two searches, two edits, one write and two commands. */
export function operations(moduleCount: number): Operation[] {
  return modules.slice(0, moduleCount).flatMap((n): Operation[] => {
    const path = `src/price${n}.js`;
    return [
      { kind: "read", path: `docs/price${n}.md` },
      { kind: "search", pattern: `add${n}` },
      { kind: "read", path },
      { kind: "search", pattern: `double${n}` },
      { kind: "read", path: `test/price${n}.test.js` },
      {
        kind: "edit",
        path,
        from: `export const add${n} = (a, b) => a - b;`,
        to: `export const add${n} = (a, b) => a + b;`,
      },
      {
        kind: "edit",
        path,
        from: `export const double${n} = (a) => a * 3;`,
        to: `export const double${n} = (a) => a * 2;`,
      },
      { kind: "write", path: `docs/change${n}.md`, content: `Fixed add${n} and double${n}.\n` },
      { kind: "shell", command: `wc -l ${path}` },
      { kind: "shell", command: `node --test test/price${n}.test.js` },
    ];
  });
}

/** The same operations with no agent around them. */
export async function performDirectly(folder: string, list: Operation[], env: NodeJS.ProcessEnv): Promise<void> {
  for (const operation of list) {
    const path = "path" in operation ? join(folder, operation.path) : "";
    if (operation.kind === "read") await readFile(path, "utf8");
    else if (operation.kind === "write") await writeFile(path, operation.content);
    else if (operation.kind === "edit")
      await writeFile(path, (await readFile(path, "utf8")).replace(operation.from, operation.to));
    else if (operation.kind === "search") spawnSync("rg", ["-n", operation.pattern, "."], { cwd: folder, env });
    else spawnSync("bash", ["-c", operation.command], { cwd: folder, env });
  }
}
