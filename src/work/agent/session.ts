import { z } from "zod";
import { INTERRUPTED } from "../../agent/calls.ts";
import { Conversation, runAgent } from "../../agent/index.ts";
import type { AgentEnd, AgentTask, Tool } from "../../agent/types.ts";
import { missingToolchains } from "../../environment/toolchains.ts";
import { hasCode } from "../../errors.ts";
import type { Selection } from "../../models/selection.ts";
import type { Completion, ModelRequest, Models } from "../../models/types.ts";
import { resultFromMarkers } from "../../profile/original/replies.ts";
import { hasTrait } from "../../profile/plan.ts";
import type { Profile } from "../../profile/types.ts";
import type { Attempt } from "../../runner/attempt.ts";
import type { Durable } from "../../runner/durable.ts";
import { defineFact } from "../../runner/step.ts";
import { Interruption } from "../../runner/supervise.ts";
import { DAY_MS } from "../../store/keys.ts";
import type { MailOf } from "../../store/mail.ts";
import { agentWords } from "../../thread/wording/agent.ts";
import { waitWords } from "../../thread/wording/waits.ts";
import { withScreenshots } from "../browser/screenshots.ts";
import { startChecks } from "../gates.ts";
import type { Work } from "../work.ts";
import { briefing } from "./briefing.ts";
import { Escalation } from "./escalation.ts";
import { createAgentHost, usesFileToolsOnly } from "./host.ts";
import type { Meter } from "./meter.ts";
import { agentTools, systemPrompt } from "./tools.ts";

/** The longest that a run waits, in one stretch, for any of its models to come back. */
const MODEL_WAIT_MS = DAY_MS;

/** The arguments of the agent's `submit`, valid against the profile's result schema. */
export const replyFact = defineFact("reply", z.record(z.string(), z.unknown()));

interface Message {
  key: string;
  text: string;
}

/** One profile's conversation with its agent, for as many rounds as its steps ask for. */
export class AgentSession {
  private started: Promise<{ conversation: Conversation; tools: Tool[]; system: string }> | undefined;
  private turnsInherited = 0;
  private chosen: { rung: string; models: Models } | undefined;
  private readonly attempt: Attempt;

  constructor(
    private readonly work: Work,
    private readonly meter: Meter,
    private readonly profile: Profile,
    private readonly scope: string,
  ) {
    this.attempt = work.attempt;
  }

  /** A conversation of its own, on a track's work and the same budget. */
  in(work: Work, profile: Profile): AgentSession {
    return new AgentSession(work, this.meter, profile, this.scope);
  }

  /** Whether the agent has been given its task, and so can be asked for more. */
  get hasBegun(): boolean {
    return this.entries().length > 0;
  }

  /** What the agent wrote in its latest turn. */
  get lastWords(): string {
    return (
      this.entries()
        .flatMap(({ entry }) => (entry.type === "replied" ? entry.message.text : []))
        .at(-1) ?? ""
    );
  }

  /** Each result that it submitted in a step that has finished, oldest first. */
  get results(): unknown[] {
    return this.attempt.journal
      .all("step")
      .flatMap(({ scope, gave }) => (scope === this.scope && gave[replyFact.name]) || []);
  }

  /** What people said to it while it worked. */
  get heard(): MailOf<"say">[] {
    const heard = this.attempt.journal.heard();
    return this.attempt.mailbox.all("say").filter(({ id }) => heard.includes(id));
  }

  get escalation(): Escalation {
    const mayEdit = this.profile.agent.tools.some((tool) => tool === "write" || tool === "edit" || tool === "bash");
    return new Escalation(this.attempt, this.scope, this.selection, mayEdit && this.work.checkout.isWritable);
  }

  /** Tells the agent something, unless it was told under that key before, and lets it work until it submits. */
  async converse(durable: Durable, message: Message): Promise<Record<string, unknown>> {
    this.started ??= this.start();
    const { conversation } = await this.started;
    for (;;) {
      const { escalation } = this;
      const climb = (cause: "blocked" | "loop" | "no result") => escalation.climb(cause, `turn ${conversation.turns}`);
      let end: AgentEnd | undefined;
      try {
        end = await this.runLoop([...escalation.messages(), message]);
      } catch (error) {
        if (hasCode(error, "agent") && climb("no result")) continue;
        throw error;
      } finally {
        escalation.report();
        if (end?.kind !== "submitted" || end.result.blocked === true) this.work.gates.stopEarly();
      }
      if (end.kind === "submitted") {
        if (end.result.blocked !== true || !climb("blocked")) return end.result;
      } else if (end.kind !== "limit" || end.limit !== "loop" || !climb("loop")) {
        await this.waitOut(durable, end, conversation.turns);
      }
    }
  }

  private async runLoop(messages: Message[]): Promise<AgentEnd> {
    const { attempt, profile } = this;
    const { agent } = attempt.catalog.config;
    this.started ??= this.start();
    const { conversation, tools, system } = await this.started;
    const models = this.models();
    // Each turn counts as progress, so a workspace that cannot be made, as while GitHub is down, would buy one per attempt.
    if (this.turnsInherited === conversation.turns && conversation.latest?.results?.some(({ isError }) => isError))
      await (await this.work.checkout.workspace()).sandbox();
    const sinceRetry = this.entries({ sinceRetry: true });
    const { host, caughtUp } = createAgentHost(this.work, this.meter, this.scope, conversation);
    const task: AgentTask = {
      system,
      tools,
      mayAsk: profile.agent.tools.includes("ask") && attempt.request.place !== undefined,
      // The files are back at the last checkpoint, so a rerun leaves them as one run would have.
      mayRerun: (calls) =>
        usesFileToolsOnly(calls) || attempt.journal.all("agent", "checkpointing").at(-1)?.type === "checkpointing",
      resultSchema: withScreenshots(profile.resultSchema, tools),
      resultFromText: resultFromMarkers,
      limits: {
        turns: profile.agent.maxTurns ?? agent.maxTurns,
        turnsUsed: sinceRetry.filter(({ entry }) => entry.type === "replied").length,
        deadline: Date.now() + agent.timeoutMinutes * 60_000 - sinceRetry.reduce((sum, { ms }) => sum + ms, 0),
      },
      models: {
        contextWindow: () => models.contextWindow(),
        complete: (request, signal) => caughtUp().then(() => this.complete(models, request, signal)),
      },
      host,
      signal: attempt.signal,
    };
    return runAgent(conversation, [...messages, ...this.interruptionNews(conversation)], task);
  }

  /** A summary takes the model seconds to write, so the gates start as soon as a reply begins with `submit`. */
  private complete(models: Models, request: ModelRequest, signal: AbortSignal): Promise<Completion> {
    if (!hasTrait(this.profile, "repairsWork")) return models.complete(request, signal);
    let starting: Promise<void> | undefined;
    const onCall = (name: string) => {
      // What goes wrong here is reported when the work is checked.
      starting ??= name === "submit" ? startChecks(this.work).catch(() => {}) : Promise.resolve();
    };
    // A call that follows in the same reply must not change the files while they are read.
    return models.complete({ ...request, onCall }, signal).finally(() => starting);
  }

  /** A conversation that another attempt began goes on in a new sandbox. One that has only its answer left to give need not know. */
  private interruptionNews(conversation: Conversation): Message[] {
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

  /** Another attempt, or the same one after a rewind, can ask something else at the same turn. */
  private questionKey(turn: number): string {
    const { journal } = this.attempt;
    const rewinds = journal.all("turned-back").length;
    return `answer ${this.scope}${turn}${journal.track ? ` attempt ${journal.track}` : ""}${rewinds ? ` rewind ${rewinds}` : ""}`;
  }

  /** Returns only if what the agent waits for has come meanwhile. */
  private async waitOut(
    durable: Durable,
    end: Exclude<AgentEnd, { kind: "submitted" }>,
    turn: number,
  ): Promise<unknown> {
    switch (end.kind) {
      case "paused":
        throw new Interruption("takeover");
      case "limit":
        throw agentWords.limitReached(end);
      case "asked":
        return durable.waitForReply({
          kind: "answer",
          key: this.questionKey(turn),
          ...waitWords.question(end.question),
        });
      case "cooling": {
        this.meter.refuseToPayAgain(end.detail);
        this.attempt.progress.notice(end.detail);
        const wait = { kind: "cooldown", key: `cooldown ${turn}`, label: waitWords.cooldown(end.until) } as const;
        return durable.waitFor(
          { ...wait, timeoutMs: MODEL_WAIT_MS, recheckInMs: end.until - Date.now() },
          () => undefined,
        );
      }
    }
  }

  private get selection(): Selection {
    const { catalog, mailbox, request } = this.attempt;
    return {
      agent: catalog.config.agent,
      profile: { name: this.profile.name, ...this.profile.agent },
      flag: mailbox.all("retry").findLast((retry) => retry.model)?.model ?? request.model,
    };
  }

  /** Those of the rung that the conversation is on. */
  private models(): Models {
    const { meter } = this;
    const { services, progress } = this.attempt;
    const { rung } = this.escalation;
    if (this.chosen?.rung === JSON.stringify(rung)) return this.chosen.models;
    const models = services.models.select({
      ...this.selection,
      rung,
      onNotice: (text) => progress.notice(text),
      onUnfinished: (usage, model) => meter.chargeUnanswered(usage, model),
      reserve: (usd, signal) => meter.reserve(usd, signal),
      onSwitch: ({ from, to, reason }) => {
        progress.notice(agentWords.switched(from, to, reason));
        services.store.statistics.countFallback(from, to, reason).catch(() => {});
      },
    });
    this.chosen = { rung: JSON.stringify(rung), models };
    return models;
  }

  /** All that can be known to fail is checked here, before the first request is paid for. */
  private async start() {
    const { work, meter, profile } = this;
    const { checkout } = work;
    this.models();
    if (checkout.isWritable) {
      const { project, provision } = await work.provided();
      const missing = missingToolchains(project, provision);
      if (missing.length > 0) throw agentWords.noToolchain(missing);
    }
    checkout.openDefault();
    // The sandbox starts while the first request is in flight. If it cannot, the first tool call says why.
    checkout.workspace().catch(() => {});
    const conversation = new Conversation(this.entries().map(({ entry }) => entry));
    this.turnsInherited = conversation.turns;
    const { host } = createAgentHost(work, meter, this.scope, conversation);
    const system = systemPrompt(profile, profile.agent.tools.includes("bash") ? await briefing(work) : undefined);
    const models: Models = {
      contextWindow: () => this.models().contextWindow(),
      complete: (request, signal) => this.models().complete(request, signal),
    };
    return {
      conversation,
      system,
      tools: await agentTools(work, { profile, scope: this.scope }, { models, host }),
    };
  }

  private entries({ sinceRetry = false } = {}) {
    const entries = this.attempt.journal.all("agent", "retried");
    const from = sinceRetry ? entries.findLastIndex(({ type }) => type === "retried") + 1 : 0;
    return entries
      .slice(from)
      .flatMap((entry) => (entry.type === "agent" && entry.scope === this.scope ? [entry] : []));
  }
}
