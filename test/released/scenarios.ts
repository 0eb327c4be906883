import { expect } from "vitest";
import { call, httpError, submit } from "../../sim/model/index.ts";
import { asking, byRole, command, rolesAsked } from "../support/flows.ts";
import { PATIENCE_MS } from "../support/patience.ts";
import { scriptProfile } from "../support/profiles.ts";
import { bash, done, fixBug, fixed, green, write } from "../support/project.ts";

/**
 * Tasks that an upgrade can catch half-way. `begin` runs on the released Kody, and `finish` on today's. In a script,
 * `pause(turn)` is the turn that the released Kody never gets an answer to, and `fail(turn)` one that it is refused.
 */

const ok = submit({ summary: "Fine." });
const pass = submit({ summary: "It is right.", verdict: "PASS", findings: [] });
const planned = submit({ summary: "1. Make it add." });
const patientCi = { ci: { settleSeconds: 0, timeoutMinutes: 10_080 } };
const steps = (...names) => names.map((script) => (typeof script === "string" ? { script } : script));

const lastAction = async (thread) => (await thread.ended()).core.lastOutcome.type;
const turnsAsked = (thread) => thread.modelRequests.map(({ turn }) => turn);

async function opensFix(thread, action = "RUN_COMPLETED") {
  await thread.until(async () => (await thread.state())?.core.lastOutcome?.type === action);
  const pull = await thread.pull();
  expect(pull.draft).toBe(false);
  expect(await thread.repo.read("src/total.js", pull.head.ref)).toBe(fixed);
  return pull;
}

const asksUntil = (text, words) => async (thread) => {
  await thread.comment(text);
  await thread.until(async () => (await thread.replies()).some((reply) => reply.includes(words)));
  await thread.shows("Waiting for");
};

export const scenarios = {
  "in mid-agent, with a second command behind it": {
    script: ({ pause }) => byRole({ implement: [bash("echo kept > notes.txt"), fixBug, pause(done)], research: [ok] }),
    async begin(thread, { paused }) {
      await thread.comment("@kody implement");
      await paused;
      await thread.comment("@kody research");
      await thread.settled();
    },
    async finish(thread) {
      expect(await lastAction(thread)).toBe("RESEARCH_COMPLETED");
      const { head } = await thread.pull();
      expect(await thread.repo.read("notes.txt", head.ref)).toBe("kept\n");
      expect(await thread.repo.read("src/total.js", head.ref)).toBe(fixed);
      expect(turnsAsked(thread)).toEqual([2, 0]);
    },
  },

  "in a round of repair": {
    script: ({ pause }) => [write("notes.txt"), done, pause(fixBug), done],
    begin: (thread, { paused }) => thread.comment("@kody implement").then(() => paused),
    async finish(thread) {
      await opensFix(thread);
      expect(turnsAsked(thread)).toEqual([2, 3]);
    },
  },

  "in mid-flow": {
    script: ({ pause, tag }) =>
      byRole({
        research: [ok],
        plan: [planned],
        implement: [fixBug, submit({ summary: `It adds. ${tag}` })],
        review: [pause(pass)],
      }),
    begin: (thread, { paused }) => thread.comment("@kody feature").then(() => paused),
    async finish(thread) {
      await opensFix(thread, "FEATURE_COMPLETED");
      expect(rolesAsked(thread)).toEqual(["review"]);
    },
  },

  "in an orchestrator's table": {
    options: {
      files: {
        ...asking("draft"),
        ...command("ship", {
          role: "orchestrator",
          scripts: {
            preflight: steps("loadIssueContext", "loadTaskState", "skipAgent"),
            postflight: steps(
              { script: "startFlow", with: { entry: "draft" } },
              {
                script: "finishFlow",
                with: { reason: "drafted" },
                runWhen: { "data.taskState.core.lastOutcome.type": "DRAFT_COMPLETED" },
              },
              "persistFlowState",
            ),
          },
        }),
      },
    },
    script: ({ pause }) => [pause(ok)],
    begin: (thread, { paused }) => thread.comment("@kody ship").then(() => paused),
    async finish(thread) {
      await thread.shows("The flow `ship` has ended: `drafted`");
    },
  },

  "in a lifecycle profile, after a script": {
    options: {
      files: scriptProfile("tidy", "echo made > made.txt", {
        lifecycle: "pr-branch",
        files: { "prompt.md": "{{issue.body}}" },
      }),
    },
    script: ({ pause }) => [fixBug, pause(done)],
    begin: (thread, { paused }) => thread.comment("@kody tidy").then(() => paused),
    async finish(thread) {
      const { head } = await opensFix(thread, "TIDY_COMPLETED");
      expect(await thread.repo.read("made.txt", head.ref)).toBe("made\n");
    },
  },

  failed: {
    script: ({ fail }) => [fixBug, fail(done)],
    begin: (thread) => thread.run("@kody implement"),
    async finish(thread) {
      expect(await lastAction(thread)).toBe("RUN_FAILED");
      await thread.comment("@kody retry");
      await opensFix(thread);
      expect(turnsAsked(thread)).toEqual([1]);
    },
  },

  "parked on the approval of an outsider's change": {
    options: { by: "stranger" },
    script: () => [fixBug, done],
    begin: asksUntil("@kody implement", "Approve the push"),
    async finish(thread) {
      await thread.comment("@kody approve");
      await opensFix(thread);
      expect((await thread.replies()).filter((reply) => reply.includes("Approve the push"))).toEqual([
        expect.stringContaining("+export const total = (a, b) => a + b;"),
      ]);
      expect(turnsAsked(thread)).toEqual([]);
    },
  },

  "parked on the approval of a plan": {
    script: ({ tag }) =>
      byRole({ plan: [planned], implement: [fixBug, submit({ summary: `It adds. ${tag}` })], review: [pass] }),
    begin: asksUntil("@kody chore --approve-plan", "Approve the plan"),
    async finish(thread) {
      await thread.comment("@kody approve");
      await opensFix(thread, "CHORE_COMPLETED");
      expect(rolesAsked(thread)).toEqual(["implement", "review"]);
      expect(thread.modelRequests[0].prompt).toContain("1. Make it add.");
    },
  },

  "parked on a question": {
    script: () => [fixBug, call("ask", { question: "Cents or dollars?" }), done],
    begin: asksUntil("@kody implement", "Cents or dollars?"),
    async finish(thread) {
      await thread.comment("@kody cents");
      await opensFix(thread);
      expect(JSON.stringify(thread.modelRequests[0].messages.at(-1))).toContain("cents");
    },
  },

  "taken over": {
    script: ({ pause }) => [fixBug, pause(done)],
    async begin(thread, { paused }) {
      await thread.comment("@kody implement");
      await paused;
      await asksUntil("@kody takeover", "It's yours")(thread);
    },
    async finish(thread) {
      await thread.comment("@kody resume");
      await opensFix(thread);
    },
  },

  "parked on CI, to merge": {
    options: { config: patientCi },
    script: () => [fixBug, done],
    async begin(thread) {
      await thread.run("@kody implement");
      await thread.repo.protect("main", { checks: ["ci"] });
      await thread.comment("@kody merge");
      await thread.shows("Waiting for CI on");
    },
    prepare: (thread) => thread.repo.protect("main", { checks: ["ci"] }),
    async finish(thread) {
      await thread.repo.setStatus((await thread.pull()).head.sha, "success");
      expect(await lastAction(thread)).toBe("MERGE_COMPLETED");
      expect(await thread.repo.read("src/total.js")).toBe(fixed);
    },
  },

  "parked on CI, to release": {
    options: { files: green, config: { setup: "", ...patientCi } },
    async begin(thread) {
      await thread.repo.protect("main", { checks: ["ci"] });
      await thread.comment("@kody release");
      await thread.shows("Waiting for CI on");
    },
    prepare: (thread) => thread.repo.protect("main", { checks: ["ci"] }),
    async finish(thread) {
      await thread.repo.setStatus(await thread.repo.tip("release/v1.0.1"), "success");
      expect(await lastAction(thread)).toBe("RELEASE_COMPLETED");
      expect((await thread.repo.list("/releases")).map(({ tag_name }) => tag_name)).toEqual(["v1.0.1"]);
    },
  },

  "with a plan and a remembered fact": {
    script: () => byRole({ plan: [planned], implement: [fixBug, done] }),
    async begin(thread) {
      await thread.comment("@kody remember prices are in cents");
      await thread.run("@kody plan");
    },
    async finish(thread) {
      await thread.comment("@kody implement");
      await opensFix(thread);
      expect(thread.modelRequests[0].prompt).toContain("1. Make it add.");
      expect(thread.modelRequests[0].prompt).toContain("prices are in cents");
    },
  },

  "with a schedule": {
    options: { files: scriptProfile("tick", "echo ticked", { schedule: "* * * * *" }) },
    async begin(thread) {
      await thread.comment("@kody status");
      await thread.nextReply();
    },
    async finish(thread, { thawedAt }) {
      const ticks = async () => {
        const { runs } = await (await thread.world.admin("/api/runs?command=tick&status=succeeded")).json();
        return runs.filter(({ createdAt }) => createdAt >= thawedAt);
      };
      await expect.poll(ticks, { timeout: PATIENCE_MS }).not.toEqual([]);
    },
  },

  "queued, with no free worker": {
    isLast: true,
    script: () => [fixBug, done],
    async begin(thread) {
      await thread.comment("@kody implement");
      await thread.settled();
    },
    finish: (thread) => opensFix(thread),
  },

  "heard, with no worker at all": {
    isAfterWorker: true,
    script: () => [fixBug, done],
    async begin(thread) {
      await thread.comment("@kody implement");
      await thread.world.github.delivered();
    },
    finish: (thread) => opensFix(thread),
  },
};

export const refusal = httpError(400, "The request is malformed.");
