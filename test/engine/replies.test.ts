import { describe, expect, test } from "vitest";
import { httpError, submit } from "../../sim/model/index.ts";
import { useEngine } from "../support/engine.ts";
import { masked } from "../support/masked.ts";
import { done, fixBug, green, held, write } from "../support/project.ts";

const engine = useEngine();

/** All that Kody says in a thread when it is told this, besides the state comment. */
async function answerTo(thread, text) {
  const before = (await thread.replies()).length;
  await thread.comment(text);
  await engine.idle();
  return (await thread.replies()).slice(before).map(masked).join("\n\n=====\n\n");
}

describe("a run ends", () => {
  test("in a pull request", async () => {
    const thread = await engine.issue({ turns: [fixBug, done] });
    expect(await answerTo(thread, "@kody implement")).toBe("");
    expect(masked((await thread.state()).text)).toMatchInlineSnapshot(`
      "### ✅ Succeeded · \`implement\`

      Opened <url>/<owner>/shop/pull/2.

      - **Gates:** ✅ test passed
      - **Model:** \`groq/llama-3.3-70b-versatile\`
      - **Used:** 2 turns · <usage> · <seconds>
      - **Log:** \`/runs/<run>\` on Kody's server, asked by \`<owner>\`"
    `);
    expect(masked((await thread.pull()).body)).toMatchInlineSnapshot(`
      "\`total\` subtracted. Now it adds.


      ## Gates

      Run by Kody on a clean checkout of <sha>.

      - ✅ **test** passed in <seconds>: \`node test/total.test.js\`

      Closes #1

      <sub>Asked by \`<owner>\` · 2 turns · <usage> · \`/runs/<run>\` on Kody's server</sub>"
    `);
  });

  test("in a draft, if a gate stays red", async () => {
    const config = { quality: { testUnit: "test ! -e NOTES.md || { echo No notes, please.; exit 1; }" } };
    const thread = await engine.issue({ config, turns: ({ turn }) => (turn === 0 ? write("NOTES.md") : done) });
    expect(await answerTo(thread, "@kody implement")).toMatchInlineSnapshot(`
      "⚠️ **\`implement\` failed.** Gates failed: \`test\`.

      The work is pushed to <url>/<owner>/shop/pull/2, and is not ready.

      Comment \`@kody <what to try>\` to go on from there.

      <sub>3 turns · <usage></sub>"
    `);
    expect((await thread.pull()).draft).toBe(true);
  });

  test("in an answer, if nothing had to change", async () => {
    const thread = await engine.issue({ files: green, turns: [submit({ summary: "It adds already." })] });
    expect(await answerTo(thread, "@kody implement")).toMatchInlineSnapshot(`
      "ℹ️ **Kody made no change, so there is no pull request.**

      It adds already.

      <sub>1 turn · <usage></sub>"
    `);
  });

  test("with the agent's reason, if it is blocked", async () => {
    const thread = await engine.issue({ turns: [submit({ summary: "Which total?", blocked: true })] });
    expect(await answerTo(thread, "@kody implement")).toMatchInlineSnapshot(`
      "⚠️ **\`implement\` failed.** The agent could not do it.

      Which total?

      Reply with \`@kody implement <what it needs to know>\` to try again.

      Nothing was pushed.

      <sub>1 turn · <usage></sub>"
    `);
  });

  test("with the cause and the patch, if the model refuses a request", async () => {
    const thread = await engine.issue({ turns: [fixBug, httpError(400, "This request is malformed.")] });
    expect(await answerTo(thread, "@kody implement")).toMatchInlineSnapshot(`
      "⚠️ **\`implement\` failed.** The provider rejects even a fresh conversation: 400 This request is malformed.

      Try another model with \`--model\`.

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

      <sub>3 turns · <usage></sub>"
    `);
  });

  test("with who cancelled it", async () => {
    const first = held(done);
    const thread = await engine.issue({ turns: [first] });
    await thread.comment("@kody implement");
    await first.reached;
    expect(await answerTo(thread, "@kody cancel")).toMatchInlineSnapshot(`
      "🛑 **\`implement\` was cancelled.** \`<owner>\` cancelled it.

      \`@kody retry\` goes on from where it stopped.

      <sub>no model used</sub>"
    `);
  });
});

describe("Kody refuses, before any spend,", () => {
  async function refusal(text, thread) {
    const answer = await answerTo(thread, text);
    expect(thread.modelRequests).toEqual([]);
    return answer;
  }
  const onIssue = async (text, options = {}) => refusal(text, await engine.issue(options));

  test("a misspelt command", async () => {
    expect(await onIssue("@kody implment")).toMatchInlineSnapshot(
      `"There is no command \`implment\`. Did you mean \`@kody implement\`? \`@kody help\` lists them all."`,
    );
  });

  test("a flag that the command does not have", async () => {
    expect(await onIssue("@kody release --bmup minor")).toMatchInlineSnapshot(
      `"⚠️ \`release\` has no flag \`--bmup\`. It takes \`--bump\`, \`--dry-run\`, \`--prefer\`, \`--model\`, \`--budget\`, \`--attempts\`, \`--base\`, \`--in\`, \`--at\`."`,
    );
  });

  test("a pull request's command on an issue", async () => {
    expect(await onIssue("@kody review")).toMatchInlineSnapshot(`
      "⚠️ \`review\` works on a pull request, and this issue has none yet.

      \`@kody implement\` opens one."
    `);
  });

  test("a command on a closed issue", async () => {
    const thread = await engine.issue();
    await thread.repo.close(1);
    expect(await refusal("@kody implement", thread)).toMatchInlineSnapshot(`
      "⚠️ This issue is closed.

      Reopen it, then repeat the command."
    `);
  });

  test("to work by a config that it cannot read", async () => {
    const files = { "kody.config.json": '{\n  "setup": 7\n}' };
    expect(await onIssue("@kody implement", { files })).toMatchInlineSnapshot(`
      "⚠️ kody.config.json cannot be used:
      - setup: is 7; write text in double quotes

      Correct the file on the default branch. \`kody check\` tests a checkout before you push."
    `);
  });

  test("a command whose profile is broken", async () => {
    const files = { ".kody/executables/ship/profile.json": '{"scripts": {"preflight": [{"script": "aproval"}]}}' };
    expect(await onIssue("@kody ship", { files })).toMatchInlineSnapshot(`
      "⚠️ .kody/executables/ship/profile.json cannot be used:
      - scripts.preflight[0]: Kody has no step \`aproval\`; docs/steps.md lists them

      Correct the file on the default branch. \`kody check\` tests a checkout before you push."
    `);
  });

  test("a control word with nothing to act on", async () => {
    const thread = await engine.issue();
    const answers = [];
    for (const word of ["retry", "cancel", "approve", "takeover", "resume"])
      answers.push(`${word}: ${await refusal(`@kody ${word}`, thread)}`);
    expect(answers.join("\n")).toMatchInlineSnapshot(`
      "retry: ⚠️ Nothing has run here yet.

      \`@kody help\` lists the commands.
      cancel: Nothing was running or queued here.
      approve: Nothing here waits for approval.
      takeover: Nothing is running here, so there is nothing to take over.
      resume: ⚠️ Nothing has run here yet.

      \`@kody help\` lists the commands."
    `);
  });
});
