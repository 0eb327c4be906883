import { expect, test } from "vitest";
import { Repository } from "../../sim/github/person.ts";
import { useEngine } from "../support/engine.ts";
import { masked } from "../support/masked.ts";
import { done, held, write } from "../support/project.ts";
import { openPull } from "../support/pull.ts";
import { parentsOf } from "../support/pulls.ts";

const engine = useEngine();
const reply = async (thread) => masked(await thread.nextReply());

async function forksPull(forkedBy, options) {
  const thread = await openPull(engine, { forkedBy, config: { ci: { settleSeconds: 0 } }, ...options });
  const { repo } = thread;
  const fork = new Repository(repo.as(forkedBy).person, forkedBy, repo.name);
  return { thread, repo, fork, head: (await repo.pull(1)).head.sha };
}

async function approve(thread) {
  await engine.idle();
  await thread.comment("@kody approve");
  await engine.idle();
}

test("a fork that allows edits gets the push, on top of what its author adds, even on a branch named like the base", async () => {
  const turn = held(write("asked.md"));
  const { thread, repo, fork } = await forksPull("eda", { allowsEdits: true, branch: "main", turns: [turn, done] });
  const base = await repo.tip();
  await thread.comment("@kody fix the name");
  await turn.reached;
  const added = await fork.push("main", { "more.md": "more\n" });
  turn.release();
  for (const _commit of ["Kody's", "its merge with the author's"]) {
    expect(await reply(thread)).toContain("Approve");
    expect(await fork.tip()).toBe(added);
    await approve(thread);
  }
  expect((await thread.ended()).core).toMatchObject({ status: "succeeded" });
  expect(await parentsOf(fork, await fork.tip())).toContain(added);
  expect(await fork.read("asked.md")).toBe("asked.md\n");
  expect([await repo.branches(), await repo.tip()]).toEqual([["main"], base]);
});

test("a fork that allows none is carried on from the head that was approved, with no spend before that", async () => {
  const config = { access: { approveOutsideWork: false } };
  const { thread, repo, fork, head } = await forksPull("noa", { config, turns: [write("asked.md"), done] });
  await thread.comment("@kody fix the name");
  expect(await reply(thread)).toMatchInlineSnapshot(`
    "⏸️ **Approve a new pull request that carries on from \`<sha>\`?** Reply \`@kody approve\` or \`@kody deny <reason>\`.

    Kody cannot push to the fork of #1. Its author has not ticked “Allow edits by maintainers”, which an organisation's fork does not offer.

    It can put the author's commits, unchanged and up to <sha>, on a branch of this repository, and go on there. **CI then runs that code with this repository's secrets**, so read it first."
  `);
  expect([thread.modelRequests, await repo.branches()]).toEqual([[], ["main"]]);

  await fork.push("cart", { "unseen.md": "unseen\n" });
  await approve(thread);
  expect(await reply(thread)).toContain("This work goes on in #2");
  const carried = await repo.pull(2);
  expect(await parentsOf(repo, carried.head.sha)).toEqual([head]);
  expect(await repo.read("asked.md", carried.head.ref)).toBe("asked.md\n");
  expect(masked(carried.body)).toMatchInlineSnapshot(`
    "This carries on #1 by \`noa\`, whose fork Kody cannot push to. Their commits are here unchanged, up to <sha>, which \`<owner>\` approved.



    \`total\` subtracted. Now it adds.


    ## Gates

    Run by Kody on a clean checkout of <sha>.

    - ✅ **test** passed in <seconds>: \`node test/total.test.js\`

    Closes #1

    <sub>Asked by \`<owner>\` · 2 turns · <usage> · \`/runs/<run>\` on Kody's server</sub>"
  `);

  await thread.comment("@kody fix it again");
  expect(await reply(thread)).toContain("The work of #1 goes on in #2.");
  expect(thread.modelRequests).toHaveLength(2);
});

test("a watch on a fork pauses at an outsider's push, and follows the work when GitHub refuses a push there", async () => {
  const { thread, repo, fork } = await forksPull("wes", { allowsEdits: true });
  await repo.protect("main", { approvals: 1 });
  await thread.comment("@kody watch");
  await engine.idle();
  await repo.push("main", { "new.md": "new\n" });
  expect(await reply(thread)).toContain("Merged `main` into `cart`");
  await engine.idle();

  const theirs = await fork.push("cart", { "more.md": "more\n" });
  expect(await reply(thread)).toContain("The watch is paused");
  const main = await repo.push("main", { ".github/workflows/docs.yml": "on: fork\n" });
  await approve(thread);
  expect(await reply(thread)).toMatch(/GitHub refused Kody's push.*workflow/s);
  await approve(thread);
  expect(await fork.tip("cart")).toBe(theirs);
  expect(await parentsOf(repo, (await repo.pull(2)).head.sha)).toEqual([theirs, main]);

  await repo.review(2, { event: "APPROVE" });
  await engine.idle();
  expect((await thread.replies()).at(-1)).toContain("#2 can be merged");
});
