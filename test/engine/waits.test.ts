import { expect, test } from "vitest";
import { call, rateLimited } from "../../sim/model/index.ts";
import { DAY, MINUTE, useEngine } from "../support/engine.ts";
import { command } from "../support/flows.ts";
import { masked } from "../support/masked.ts";
import { done, fixBug, held, write } from "../support/project.ts";
import { personsPull } from "../support/pulls.ts";

const engine = useEngine();
const steps = (name, ...preflight) => command(name, { scripts: { preflight, postflight: [] } });
const gate = (options = {}) => steps("gate", { script: "approval", with: { message: "Ship it?", ...options } });
const reply = async (thread) => masked(await thread.nextReply());

async function waiting(files, text) {
  const thread = await engine.issue({ files });
  await thread.comment(text);
  await engine.idle();
  return thread;
}

test("an approval is awaited for a week, through a restart, and retry waits for another", async () => {
  const thread = await waiting(gate(), "@kody gate");
  expect(await reply(thread)).toMatchInlineSnapshot(`
    "⏸️ **Approve the next step?** Reply \`@kody approve\` or \`@kody deny <reason>\`.

    Ship it?"
  `);
  await engine.skip(7 * DAY - MINUTE);
  await engine.restart();
  await engine.idle();
  expect(masked((await thread.state()).text)).toMatchInlineSnapshot(`
    "### ⏸️ Waiting · \`gate\`

    Waiting for approval of the next step, until <time> at the latest.

    - [ ] **Wait for approval**

    - **Used:** no model used · <seconds>
    - **Log:** \`/runs/<run>\` on Kody's server, asked by \`<owner>\`"
  `);

  await engine.skip(MINUTE);
  expect(await reply(thread)).toMatchInlineSnapshot(`
    "⚠️ **\`gate\` failed.** Kody waited 7 days for approval of the next step.

    \`@kody retry\` waits again.

    <sub>no model used</sub>"
  `);
  expect((await thread.ended()).core.status).toBe("failed");

  await thread.comment("@kody retry");
  await engine.skip(6 * DAY);
  expect((await thread.run("@kody approve")).core.status).toBe("succeeded");
});

test("a denial cancels the run with its reason, and the old deadline does nothing", async () => {
  const thread = await waiting(gate({ timeoutMinutes: 30 }), "@kody gate");
  await thread.nextReply();
  expect((await thread.run("@kody deny Not on a Friday")).core.status).toBe("cancelled");
  expect(await reply(thread)).toMatchInlineSnapshot(`
    "🛑 **\`gate\` was cancelled.** \`<owner>\` denied the next step: Not on a Friday

    Give a new command that says what should change.

    <sub>no model used</sub>"
  `);

  await engine.skip(DAY);
  expect(await thread.replies()).toHaveLength(2);
});

test("a signal of another name neither ends a wait nor moves its deadline", async () => {
  const files = steps("deploy", { script: "waitForSignal", with: { name: "staged", timeoutMinutes: 60 } });
  const thread = await waiting(files, "@kody deploy");
  expect(await reply(thread)).toMatchInlineSnapshot(
    `"⏸️ Kody waits for the signal \`staged\`. Comment \`@kody signal staged\` to send it."`,
  );
  await engine.skip(59 * MINUTE);
  await thread.comment("@kody signal tested");
  await engine.idle();
  expect(await thread.replies()).toHaveLength(1);

  await engine.skip(MINUTE);
  expect(await reply(thread)).toMatchInlineSnapshot(`
    "⚠️ **\`deploy\` failed.** Kody waited 60 min for the signal \`staged\`.

    \`@kody retry\` waits again.

    <sub>no model used</sub>"
  `);
});

test("a question that nobody answers ends the run, and keeps its work", async () => {
  const thread = await engine.issue({ turns: [fixBug, call("ask", { question: "Round up or down?" })] });
  await thread.comment("@kody implement");
  expect(await reply(thread)).toMatchInlineSnapshot(`
    "❓ Round up or down?

    To answer, reply with \`@kody <your answer>\`."
  `);
  await engine.skip(7 * DAY);
  expect(await reply(thread)).toMatchInlineSnapshot(`
    "⚠️ **\`implement\` failed.** Kody waited 7 days for an answer.

    \`@kody retry\` waits again.

    The work so far is kept as a patch at \`/runs/<run>\` on Kody's server.

    <details><summary>The patch</summary>

    \`\`\`diff
    diff --git a/src/total.js b/src/total.js
    index <sha>..<sha> 100644
    --- a/src/total.js
    +++ b/src/total.js
    @@ -1 +1 @@
    -export const total = (a, b) => a - b;
    +export const total = (a, b) => a + b;
    \`\`\`

    </details>

    <sub>2 turns · <usage></sub>"
  `);
});

test("a waiting question lets the next command run, and is superseded once that changes the work", async () => {
  const thread = await engine.issue({ turns: [write("A.md"), call("ask", { question: "Which?" })] });
  await thread.comment("@kody implement");
  await thread.nextReply();
  thread.script([fixBug, done]);
  await thread.comment("@kody implement");
  expect(await reply(thread)).toMatchInlineSnapshot(
    `"↪️ A later \`implement\` changed the work that was shown, so \`implement\` no longer waits for an answer. Its patch is kept at \`/runs/<run>\` on Kody's server."`,
  );
  expect((await thread.ended()).core).toMatchObject({ status: "succeeded", lastOutcome: { type: "RUN_COMPLETED" } });
});

test("a run that was taken over waits for resume, and not for ever", async () => {
  const stuck = held(done);
  const thread = await engine.issue({ turns: [write("DRAFT.md"), stuck] });
  await thread.comment("@kody implement");
  await stuck.reached;
  await thread.comment("@kody takeover");
  expect(await reply(thread)).toMatchInlineSnapshot(`
    "🤝 **It's yours.**

    The work so far is on \`1-totals-are-wrong\`, at \`<sha>\`. No gates were run on it.

    \`\`\`sh
    git fetch origin 1-totals-are-wrong
    git switch 1-totals-are-wrong
    \`\`\`

    Its last calls:

    - \`write DRAFT.md\`

    Push any commits of your own, then comment \`@kody resume <note>\`, and Kody goes on from them in the same conversation.

    <sub>1 turn · <usage></sub>"
  `);
  await engine.skip(30 * DAY);
  expect(await reply(thread)).toMatchInlineSnapshot(`
    "⚠️ **\`implement\` failed.** Kody waited 30 days for \`@kody resume\`.

    \`@kody retry\` waits again.

    The work so far is kept as a patch at \`/runs/<run>\` on Kody's server.

    <details><summary>The patch</summary>

    \`\`\`diff
    diff --git a/DRAFT.md b/DRAFT.md
    new file mode 100644
    index <sha>..<sha>
    --- /dev/null
    +++ b/DRAFT.md
    @@ -0,0 +1 @@
    +DRAFT.md
    \`\`\`

    </details>

    <sub>1 turn · <usage></sub>"
  `);
});

test("with every model cooling down, the run parks and says until when", async () => {
  const thread = await engine.issue({ turns: [rateLimited(600)] });
  await thread.comment("@kody implement");
  await engine.idle();
  expect(masked((await thread.state()).text)).toMatchInlineSnapshot(`
    "### ⏸️ Waiting · \`implement\`

    Waiting for a model to come back: all are cooling down until <time>.

    - [ ] **Work on the task**
    - [ ] Run the gates
    - [ ] Push
    - [ ] Open the pull request

    - **Used:** no model used · <seconds>
    - **Log:** \`/runs/<run>\` on Kody's server, asked by \`<owner>\`

    > groq/llama-3.3-70b-versatile: rate limited."
  `);
  expect(thread.modelRequests).toHaveLength(1);
});

test("a result of CI whose webhook was lost is found at the next look", async () => {
  const { thread, repo, head } = await personsPull(engine);
  await repo.setStatus(head, "pending");
  await thread.comment("@kody merge");
  await engine.idle();
  expect(masked((await thread.state()).text)).toMatchInlineSnapshot(`
    "### ⏸️ Waiting · \`merge\`

    Waiting for CI on \`<sha>\`, until <time> at the latest.

    - [ ] **Wait for CI and merge**

    - **Used:** no model used · <seconds>
    - **Log:** \`/runs/<run>\` on Kody's server, asked by \`<owner>\`"
  `);
  engine.github.faults.delivery({ effect: "drop", event: "status" });
  await repo.setStatus(head, "success");
  await engine.idle();
  expect((await repo.pull(1)).merged_at).toBeNull();

  await engine.skip(10 * MINUTE);
  expect((await repo.pull(1)).merged_at).not.toBeNull();
  expect(await reply(thread)).toMatchInlineSnapshot(
    `"✅ Merged #1 into \`main\` as <sha>. CI passed on \`<sha>\`: \`ci\`."`,
  );
});

test("CI that never ends is not waited for past its limit, and nothing is merged", async () => {
  const { thread, repo, head } = await personsPull(engine, { config: { ci: { timeoutMinutes: 10 } } });
  await repo.setStatus(head, "pending");
  await thread.comment("@kody merge");
  await engine.skip(9 * MINUTE);
  expect(await thread.replies()).toEqual([]);
  await engine.skip(MINUTE);
  expect(await reply(thread)).toMatchInlineSnapshot(`
    "⚠️ **#1 was not merged.** CI on \`<sha>\` did not finish in time. Kody was still waiting for \`ci\`.

    When it is ready, comment \`@kody merge\` again."
  `);
  expect((await repo.pull(1)).merged_at).toBeNull();
});
