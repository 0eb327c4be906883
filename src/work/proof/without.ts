import type { Files } from "../../environment/files.ts";
import type { Change, RunStore } from "../../git/types.ts";
import { touchedPaths } from "../../workspace/policy.ts";

/** An item at the top of a Rust file that only tests see, laid out as rustfmt does. */
const rustTests =
  /^#\[(?:cfg\((?:all\()?test\b|(?:\w+::)?test\b).*\n(?:#.*\n)*(?:.*[;}]\r?$|[\s\S]*?^[}\])];?\r?$)\n?/gm;

const withoutTests = (source: string) => source.replace(rustTests, "").trim();

/** Rust keeps tests in the file that they test. This is the old code with the new tests. */
export function graftRustTests(old: string, now: string): string {
  return `${[withoutTests(old), ...(now.match(rustTests) ?? [])].join("\n")}\n`;
}

interface Sides {
  base: string;
  tree: string;
  changes: Change[];
  before: Files;
  after: Files;
  /** The changed files that tests are made of. */
  testPaths: string[];
}

/** The base with the change's tests. `undone` are the files in which that differs from the change. */
export async function withoutChange(store: RunStore, { base, tree, changes, before, after, testPaths }: Sides) {
  const kept = new Set(testPaths);
  const undone = new Set(touchedPaths(changes.filter(({ path }) => !kept.has(path))));
  const grafts: Record<string, string> = {};
  for (const path of [...undone].filter((path) => path.endsWith(".rs") && before.has(path) && after.has(path))) {
    const [old, now] = await Promise.all([before.read(path), after.read(path)]);
    if (withoutTests(old) === withoutTests(now)) undone.delete(path);
    else grafts[path] = graftRustTests(old, now);
  }
  const restored = await store.restoreFiles(tree, base, [...undone]);
  return {
    tree: Object.keys(grafts).length > 0 ? await store.writeFiles(restored, grafts) : restored,
    undone: [...undone],
  };
}
