import { expect, test } from "vitest";
import { call, submit } from "../../sim/model/index.ts";
import { MINUTE, useEngine } from "../support/engine.ts";
import { done, fixBug } from "../support/project.ts";

const world = useEngine();

const pattern = (type, operator, text) => ({ type, parameters: { operator, pattern: text } });

test("a rule that would refuse the push is told before the model is paid, to a member who is not known as one", async () => {
  const config = { access: { allowedAssociations: ["MEMBER"] } };
  const thread = await world.issue({ turns: [fixBug, done], org: "acme", config });
  world.github.addMember("acme", "ana", "concealed");
  await thread.repo.addCollaborator("ana");
  await thread.repo.addRuleset([{ type: "creation" }, pattern("branch_name_pattern", "starts_with", "fix/")]);
  await thread.comment("@kody implement", "ana");
  expect((await thread.ended()).core.status).toBe("failed");
  expect((await thread.replies()).at(-1)).toMatch(/can create it.*must start with `fix\/`.*bypass list/s);
  expect(thread.modelRequests).toEqual([]);
});

test("a commit message follows the rules, and its merge outlasts a lagging head and a stale block", async () => {
  const turns = [fixBug, done, submit({ summary: "Done.", commit_message: "SHOP-1 Add up totals" })];
  const thread = await world.issue({ turns, config: { ci: { settleSeconds: 0 } } });
  await thread.repo.addRuleset([pattern("commit_message_pattern", "regex", "^SHOP-\\d+ ")]);
  await thread.run("@kody implement");
  const { number, head } = await thread.pull();
  expect((await thread.repo.request("GET", `/commits/${head.sha}`)).commit.message.trim()).toBe("SHOP-1 Add up totals");
  expect(thread.modelRequests[0].prompt).toContain("must match `^SHOP-");

  await thread.repo.push(head.ref, { "NOTES.md": "" }, { message: "SHOP-1 Add notes" });
  await world.github.delivered();
  const lags = [
    world.github.faults.lag({ of: "head", times: 3 }),
    world.github.faults.lag({ of: "merge-state", times: 2 }),
  ];
  await thread.comment("@kody merge");
  await world.skip(MINUTE);
  expect((await thread.ended()).core.lastOutcome.type).toBe("MERGE_COMPLETED");
  expect([(await thread.repo.pull(number)).merged, ...lags.map(({ hits }) => hits)]).toEqual([true, 3, 2]);
});

test("whatever GitHub fails at once the model has been asked, no turn is paid for twice", async () => {
  const faults = [];
  const thenGitHubFails = () => {
    const path = thread.repo.fullName;
    // More of each than one attempt at the run sits out.
    faults.push(
      world.github.faults.request({ effect: "error-before", path: `${path}.git`, times: 2 }),
      world.github.faults.rejectPush({
        reason: "Unable to determine if workflow can be created or updated due to timeout",
        times: 2,
      }),
      world.github.faults.request({
        effect: "secondary-limit",
        method: "POST",
        path: `${path}/pulls`,
        retryAfter: 0,
        times: 9,
      }),
    );
    return fixBug;
  };
  // The first edit is lost if its sandbox still needed git, so the model makes it twice.
  const thread = await world.issue({ turns: [thenGitHubFails, fixBug, done] });
  await thread.comment("@kody implement");
  await world.skip(10 * MINUTE);
  expect((await thread.ended()).core.status).toBe("succeeded");
  expect([thread.modelRequests.length, ...faults.map(({ hits }) => hits)]).toEqual([3, 2, 2, 9]);
});

test("a new worker that cannot fetch the branch pays for one turn, however often it tries", async () => {
  const thread = await world.issue({ turns: [call("ask", { question: "Cents?" }), fixBug, fixBug, done] });
  await thread.repo.push("1-totals-are-wrong", { "NOTES.md": "" });
  await thread.comment("@kody implement");
  await world.idle();
  await world.restart({ wipe: true });
  // This fetches the default branch alone.
  await thread.comment("@kody help");
  await world.idle();
  const outage = world.github.faults.request({ effect: "error-before", path: "shop.git", probability: 1 });
  await thread.comment("@kody yes");
  await world.skip(MINUTE);
  expect(outage.hits).toBeGreaterThan(2);
  expect(thread.modelRequests).toHaveLength(2);
  outage.remove();
  await world.skip(10 * MINUTE);
  expect((await thread.ended()).core.status).toBe("succeeded");
});

test("work that began before a workflow changed on main is pushed from the new main", async () => {
  const workflow = ".github/workflows/stale.yml";
  let moved: string;
  const thenMainMoves = async () => {
    moved = await thread.repo.push("main", { [workflow]: "on: issues" });
    return done;
  };
  const thread = await world.issue({ turns: [fixBug, thenMainMoves], files: { [workflow]: "on: fork" } });
  expect((await thread.run("@kody implement")).core.status).toBe("succeeded");
  const pull = await thread.pull();
  expect((await thread.repo.request("GET", `/commits/${pull.head.sha}`)).parents).toMatchObject([{ sha: moved }]);
  expect([pull.draft, thread.modelRequests.length]).toEqual([false, 2]);
  expect(pull.body).not.toContain(`${workflow}\`: modified`);
});
