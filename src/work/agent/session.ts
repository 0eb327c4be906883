import { INTERRUPTED } from "../../agent/calls.ts";
import { Conversation, runAgent } from "../../agent/index.ts";
import type { AgentEnd, AgentTask, Tool } from "../../agent/types.ts";
import { KodyError } from "../../errors.ts";
import { moment } from "../../figures.ts";
import type { Models } from "../../models/types.ts";
import { parseMarkerReply } from "../../profile/original/replies.ts";
import type { Profile } from "../../profile/types.ts";
import type { Attempt, Position } from "../../runner/attempt.ts";
import { expired, park, waitForReply } from "../../runner/durable.ts";
import { Halt } from "../../runner/halt.ts";
import { systemPrompt } from "../../runner/system-prompt.ts";
import { DAY_MS } from "../../store/keys.ts";
import { missingToolchains } from "../../workspace/index.ts";
import { createAgentHost, usesFileToolsOnly } from "./host.ts";
import { agentTools } from "./tools.ts";

/** The longest that a run waits, in one stretch, for any of its models to come back. */
const MODEL_WAIT_MS = DAY_MS;

/** One profile's conversation with its agent, for as many rounds as its steps ask for. */
export class AgentSession {
  private started: Promise<{ conversation: Conversation; models: Models; tools: Tool[] }> | undefined;
  private turnsInherited = 0;

  constructor(
    private readonly attempt: Attempt,
    private readonly profile: Profile,
    private readonly scope: string,
  ) {}

  /** Whether the agent has been given its task, and so can be asked for more. */
  get hasBegun(): boolean {
    return this.entries().length > 0;
  }

  /** Tells the agent something, unless it was told under that key before, and lets it work until it submits. */
  async converse(at: Position, message: { key: string; text: string }): Promise<Record<string, unknown> | Halt> {
    const { attempt, profile } = this;
    const { agent } = attempt.catalog.config;
    this.started ??= this.start();
    const { conversation, models, tools } = await this.started;
    const sinceRetry = this.entries({ sinceRetry: true });
    const { host, caughtUp } = createAgentHost(attempt, this.scope, conversation);
    const task: AgentTask = {
      system: systemPrompt(profile),
      tools,
      mayAsk: profile.agent.tools.includes("ask") && attempt.request.place !== undefined,
      // The files are back at the last checkpoint, so a rerun leaves them as one run would have.
      mayRerun: (calls) =>
        usesFileToolsOnly(calls) || attempt.journal.all("agent", "checkpointing").at(-1)?.type === "checkpointing",
      resultSchema: profile.resultSchema,
      resultFromText: readMarkers,
      limits: {
        turns: profile.agent.maxTurns ?? agent.maxTurns,
        turnsUsed: sinceRetry.filter(({ entry }) => entry.type === "replied").length,
        deadline: Date.now() + agent.timeoutMinutes * 60_000 - sinceRetry.reduce((sum, { ms }) => sum + ms, 0),
      },
      models: {
        contextWindow: () => models.contextWindow(),
        complete: (request, signal) => caughtUp().then(() => models.complete(request, signal)),
      },
      host,
      signal: attempt.signal,
    };
    const end = await runAgent(conversation, [message, ...this.interruptionNews(conversation)], task);
    if (end.kind === "submitted") return end.result;
    return (await this.halt(at, end, conversation.turns)) ?? this.converse(at, message);
  }

  /** A conversation that another attempt began goes on in a new sandbox. One that has only its answer left to give need not know. */
  private interruptionNews(conversation: Conversation): { key: string; text: string }[] {
    const calls = conversation.latest?.reply.message.calls ?? [];
    const hasEnded =
      conversation.latest !== undefined &&
      (calls.length === 0 || calls.some(({ name }) => name === "submit" || name === "ask"));
    if (this.turnsInherited !== conversation.turns || conversation.turns === 0 || hasEnded) return [];
    const lost = this.attempt.journal
      .all("started")
      .findLast(({ scope, turn }) => scope === this.scope && turn > conversation.turns);
    const news =
      "The run was interrupted and goes on in a new sandbox. Your file changes are kept. Background processes and ignored files that you made are gone.";
    const text = lost ? `${news} Your next call (${lost.call}) was ${INTERRUPTED}; the files are as before it.` : news;
    return [{ key: `interrupted ${conversation.turns}`, text }];
  }

  /** Undefined when what the agent waits for has come meanwhile. */
  private async halt(
    at: Position,
    end: Exclude<AgentEnd, { kind: "submitted" }>,
    turn: number,
  ): Promise<Halt | undefined> {
    switch (end.kind) {
      case "paused":
        return new Halt({ yield: true });
      case "limit":
        return new Halt({ stop: limitReached(end) });
      case "asked": {
        const comment = `❓ ${end.question}\n\nTo answer, reply with \`@kody <your answer>\`.`;
        const wait = { kind: "answer", key: `answer ${this.scope}${turn}`, label: "an answer", comment } as const;
        const reply = await waitForReply(this.attempt, at, wait);
        return reply instanceof Halt ? reply : undefined;
      }
      case "cooling": {
        const label = `a model to come back: all are cooling down until ${moment(end.until)}`;
        this.attempt.progress.notice(end.detail);
        const wait = { kind: "cooldown", key: `cooldown ${turn}`, label, timeoutMs: MODEL_WAIT_MS } as const;
        const halt = await park(this.attempt, at, { ...wait, recheckInMs: end.until - Date.now() });
        return halt === "expired" ? expired("a model to come back", MODEL_WAIT_MS) : halt;
      }
    }
  }

  /** All that can be known to fail is checked here, before the first request is paid for. */
  private async start() {
    const { attempt, profile } = this;
    const { services, checkout, catalog, progress, mailbox, request } = attempt;
    const models = services.models.select({
      agent: catalog.config.agent,
      profile: { name: profile.name, ...profile.agent },
      flag: mailbox.all("retry").findLast((retry) => retry.model)?.model ?? request.model,
      onNotice: (text) => progress.notice(text),
      onUnfinished: (usage, model) => attempt.meter.charge(usage, model),
      onSwitch: ({ from, to, reason }) => {
        progress.notice(`Switched from \`${from}\` to \`${to}\`: ${reason}`);
        services.store.statistics.countFallback(from, to, reason).catch(() => {});
      },
    });
    if (checkout.isWritable) {
      const missing = await missingToolchains(await checkout.project(), services.sandboxHost);
      if (missing.length > 0) {
        throw new KodyError(
          "toolchain",
          `This project needs ${missing.map((name) => `\`${name}\``).join(" and ")}, which Kody's machine lacks.`,
          {
            hint: "Ask Kody's operator to install it, or name other commands under `setup` and `quality` in kody.config.json.",
          },
        );
      }
    }
    if (!checkout.place) checkout.open({ branch: request.repo.defaultBranch, commit: catalog.commit });
    // The sandbox starts while the first request is in flight. If it cannot, the first tool call says why.
    checkout.workspace().catch(() => {});
    const conversation = new Conversation(this.entries().map(({ entry }) => entry));
    this.turnsInherited = conversation.turns;
    const { host } = createAgentHost(attempt, this.scope, conversation);
    return { conversation, models, tools: await agentTools(attempt, profile, { models, host }) };
  }

  private entries({ sinceRetry = false } = {}) {
    const entries = this.attempt.journal.all("agent", "retried");
    const from = sinceRetry ? entries.findLastIndex(({ type }) => type === "retried") + 1 : 0;
    return entries
      .slice(from)
      .flatMap((entry) => (entry.type === "agent" && entry.scope === this.scope ? [entry] : []));
  }
}

function limitReached({ limit, what }: Extract<AgentEnd, { kind: "limit" }>) {
  const hints = {
    turns:
      "`@kody retry` goes on from here with as many turns again; `agent.maxTurns` in kody.config.json sets the limit.",
    time: "`@kody retry` goes on from here with as much time again; `agent.timeoutMinutes` in kody.config.json sets the limit.",
    budget:
      "`@kody retry` goes on from here with a new budget for the run, and `@kody retry --budget 10` sets its size.",
    loop: "`@kody retry --model <provider/model>` goes on with another model, or give a new command with more guidance.",
  };
  return {
    reason: limit === "loop" ? `The agent was stopped: ${what}.` : `The agent reached ${what}.`,
    hint: hints[limit],
  };
}

/** A reply in the `DONE` and `PR_SUMMARY:` form is one more way to submit. */
function readMarkers(text: string): Record<string, unknown> | undefined {
  const reply = parseMarkerReply(text);
  if (!reply) return undefined;
  if (reply.status === "failed") return { summary: reply.reason, blocked: true };
  const { status, commitMessage, planDeviations, ...rest } = reply;
  return JSON.parse(JSON.stringify({ ...rest, commit_message: commitMessage, departures: planDeviations }));
}
