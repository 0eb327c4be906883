import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { interpret } from "../../src/command/interpret.ts";
import { packagePath } from "../../src/paths.ts";
import { loadBuiltIns } from "../../src/profile/catalog.ts";
import { steps } from "../../src/steps/index.ts";

const profiles = [...(await loadBuiltIns(steps)).values()];
const examples = { "provider/model": "a/b", number: "1", sha: "abcd123", name: "ready" };

/** Each command that Kody's source spells out in backticks, with an example in place of each `<placeholder>`. */
const advised = readdirSync(packagePath("src"), { recursive: true })
  .filter((file) => file.endsWith(".ts"))
  .flatMap((file) => [...readFileSync(packagePath(`src/${file}`), "utf8").matchAll(/`@kody ([a-z][^`\\$]*)\\?`/g)])
  .map(([, text]) => text.replace(/<([^>]+)>/g, (_, name) => examples[name] ?? "use cents"));

test("every command that Kody advises is one that it takes, with those flags", () => {
  expect(new Set(advised).size).toBeGreaterThan(30);
  const notTaken = [...new Set(advised)].filter((after) =>
    (["issue", "pr"] as const).every((on) => {
      const { kind } = interpret({ before: "", after }, { on, profiles, aliases: {} });
      // Named without the words that it needs, a control word gets a reply that shows them.
      return kind !== "command" && kind !== "control" && !/^(remember|forget|signal)$/.test(after);
    }),
  );
  expect(notTaken).toEqual([]);
});
