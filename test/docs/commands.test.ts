import { test } from "vitest";
import { loadBuiltIns } from "../../src/profile/catalog.ts";
import { steps } from "../../src/steps/index.ts";
import { commandTable, controlTable } from "../../src/thread/wording/help.ts";
import { expectGenerated } from "./generated.ts";

test("docs/commands.md lists the built-in commands and the steering words as they are", async () => {
  const commands = commandTable((await loadBuiltIns(steps)).values());
  await expectGenerated("docs/commands.md", { commands, controls: controlTable() });
});
