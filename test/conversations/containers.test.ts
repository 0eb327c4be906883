import { expect, test } from "vitest";
import { submit } from "../../sim/model/index.ts";
import { asking, byRole, command, rolesAsked } from "../support/flows.ts";
import { held } from "../support/project.ts";
import { useSharedWorld } from "../support/world.ts";

const world = useSharedWorld();

const ok = submit({ summary: "Fine." });
const then = (exec, next) => ({ exec, next: { "*": next } });

test("a killed worker goes on inside the child, and retry --from takes the flow back to a child", async () => {
  const judging = held(ok);
  const children = [then("draft", "judge"), then("judge", "notes"), then("notes", "done")];
  const files = { ...asking("draft"), ...asking("judge"), ...asking("notes"), ...command("ship", { children }) };
  const thread = await world.issue({ files, turns: byRole({ draft: [ok], judge: [judging], notes: [ok] }) });
  await thread.comment("@kody ship");
  await judging.reached;
  const during = await thread.shows("- [x] Draft\n- [ ] **Judge**\n- [ ] Notes");
  expect(during.flow).toMatchObject({ name: "ship", step: "judge", issueNumber: 1 });

  await world.restart();
  judging.release();
  expect((await thread.ended()).core.attempts).toEqual({ draft: 1, judge: 1, notes: 1, ship: 1 });
  expect(rolesAsked(thread)).toEqual(["draft", "judge", "judge", "notes"]);

  const again = await thread.run("@kody retry --from judge");
  expect(again.core.attempts).toEqual({ draft: 1, judge: 2, notes: 2, ship: 2 });
  expect(again.text).toContain("- [x] Draft\n- [x] Judge\n- [x] Notes\n");
});
