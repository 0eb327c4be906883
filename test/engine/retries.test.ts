import { expect, test } from "vitest";
import { DAY, MINUTE, useEngine } from "../support/engine.ts";
import { masked } from "../support/masked.ts";
import { done, fixBug } from "../support/project.ts";

const engine = useEngine();
const opening = { method: "POST", path: /\/pulls$/ };

async function implementThrough(fault) {
  const thread = await engine.issue({ turns: [fixBug, done] });
  const injected = engine.github.faults.request({ ...opening, times: Infinity, ...fault });
  await thread.comment("@kody implement");
  await injected.struck;
  return { thread, injected };
}

test("an outage of GitHub's holds a run up in sight, and when it ends the run goes on without the agent", async () => {
  const { thread, injected } = await implementThrough({ effect: "error-before" });
  await engine.skip(10_000);
  expect(masked((await thread.shows("Held up")).text)).toMatchInlineSnapshot(`
    "### 🕒 Queued · \`implement\`

    - [x] Work on the task
    - [x] Run the gates
    - [x] Push
    - [ ] **Open the pull request**

    - **Gates:** ✅ test passed
    - **Model:** \`groq/llama-3.3-70b-versatile\`
    - **Used:** 2 turns · <usage> · <seconds>
    - **Log:** \`/runs/<run>\` on Kody's server, asked by \`<owner>\`

    > Held up, and will try again: GitHub answered POST /repos/<owner>/shop/pulls with 502: Server Error - https://docs.github.com/rest"
  `);
  expect(await thread.replies()).toEqual([]);

  injected.remove();
  await engine.skip(MINUTE);
  expect((await thread.ended()).core).toMatchObject({ status: "succeeded", attempts: { implement: 1 } });
  expect(thread.modelRequests).toHaveLength(2);
});

test("retries are finite, and an ended run's records expire", async () => {
  const { thread } = await implementThrough({ effect: "error-before" });
  await engine.skip(25 * MINUTE);
  expect(await thread.replies()).toEqual([]);
  await engine.skip(10 * MINUTE);

  const { core, runId } = await thread.ended();
  expect(core.status).toBe("failed");
  expect(masked(await thread.nextReply())).toMatchInlineSnapshot(`
    "⚠️ **\`implement\` failed.** GitHub answered POST /repos/<owner>/shop/pulls with 502: Server Error - https://docs.github.com/rest

    \`@kody retry\` goes on from where it stopped.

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
  expect(thread.modelRequests).toHaveLength(2);
  for (const part of ["", ":journal", ":packs", ":patch"])
    expect(await engine.redis.pttl(`kody:run:${runId}${part}`)).toBeGreaterThan(0);
});

test("a refusal is not repeated, however long Kody is left alone", async () => {
  const { thread, injected } = await implementThrough({ effect: "forbidden" });
  await engine.skip(DAY);
  expect(injected.hits).toBe(1);
  expect(masked(await thread.nextReply())).toMatchInlineSnapshot(`
    "⚠️ **\`implement\` failed.** GitHub answered POST /repos/<owner>/shop/pulls with 403: Resource not accessible by integration - https://docs.github.com/rest

    Check the App's permissions, and that the installation has accepted them.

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

test("a run that waits for its next try can be cancelled, and is not tried again", async () => {
  const { thread, injected } = await implementThrough({ effect: "error-before" });
  await engine.idle();
  expect((await thread.run("@kody cancel")).core.status).toBe("cancelled");
  injected.remove();
  await engine.skip(DAY);
  expect(await thread.repo.pulls()).toEqual([]);
});
