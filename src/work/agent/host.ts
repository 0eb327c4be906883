import { INTERRUPTED } from "../../agent/calls.ts";
import type { Conversation } from "../../agent/index.ts";
import type { AgentHost } from "../../agent/types.ts";
import type { ToolCall } from "../../models/types.ts";
import { type Attempt, pendingTakeover } from "../../runner/attempt.ts";
import { reasons } from "../../workspace/policy.ts";
import { expectChecks } from "../gates.ts";
import { attachedImages, threadsOf } from "../images/attached.ts";
import type { Work } from "../work.ts";
import type { Meter } from "./meter.ts";

const MOST_EXCLUSIONS_TOLD = 10;
const editingTools = ["write", "edit"];
const fileTools = [...editingTools, "read", "grep", "glob"];

/** Such calls start no process, so the same calls on the same files always come to the same. */
export function usesFileToolsOnly(calls: ToolCall[]): boolean {
  return calls.every(({ name }) => fileTools.includes(name));
}

/** Connects an agent's loop to its run: the journal, the mailbox, the budget and the state comment. */
export function createAgentHost(work: Work, meter: Meter, scope: string, conversation: Conversation) {
  const { attempt, checkout } = work;
  const { journal, progress } = attempt;
  const { checkpoints } = checkout;
  const latestCalls = () => conversation.latest?.reply.message.calls ?? [];
  let lastRecordAt = Date.now();
  let turnStored = Promise.resolve();
  let turnBeforeStored = turnStored;

  const host: AgentHost = {
    record(entry, { touchedFiles }) {
      const turn = { type: "agent", scope, entry, ms: Date.now() - lastRecordAt } as const;
      lastRecordAt += turn.ms;
      progress.changed();
      if (entry.type !== "ran") return journal.append(turn);

      const calls = latestCalls();
      const edits = calls.filter(({ name }, index) => editingTools.includes(name) && !entry.results[index]?.isError);
      // A call that was cut off may or may not have changed its file.
      const wasCutOff = attempt.signal.aborted || entry.results.some(({ output }) => output.startsWith(INTERRUPTED));
      const isRepeatable = usesFileToolsOnly(calls) && !wasCutOff;
      turnBeforeStored = turnStored;
      if (touchedFiles) {
        if (checkout.isWritable) expectChecks(work);
        turnStored = checkpoints.recordTurn(isRepeatable ? { ...turn, edits } : turn, wasCutOff);
      } else {
        journal.append(turn);
        turnStored = journal.flush();
      }
    },
    async recorded(call) {
      if (usesFileToolsOnly(latestCalls())) return checkpoints.atRest();
      // A command can reach beyond the files, so it must be on record before it starts.
      await Promise.all([
        turnStored,
        checkpoints.beforeCommand({ type: "started", scope, turn: conversation.turns, call }),
      ]);
    },
    messages() {
      // An agent that has finished is not called back for what the pull request names anyway.
      const isWorking = latestCalls().length > 0 && !latestCalls().some(({ name }) => name === "submit");
      return [...unheardMessages(attempt), ...(isWorking ? exclusionNews(work) : [])];
    },
    imagesIn: (text, seen, signal) => attachedImages(work, { text, seen, threads: threadsOf(attempt) }, signal),
    loadImage: (id) => work.images.load(id),
    shouldPause: () => pendingTakeover(attempt) !== undefined,
    charge: (usage, model) => meter.chargeTurn(usage, model),
    budget: () => meter.status(),
    diff: () => checkpoints.save().then(() => checkout.patch()),
    activity: (text) => progress.activity(text),
  };

  /** Awaited before each model request, so that a crash never costs more than one finished turn. */
  const caughtUp = () => turnBeforeStored;
  return { host, caughtUp };
}

function unheardMessages(attempt: Attempt): { key: string; text: string }[] {
  const { mailbox } = attempt;
  if (mailbox.count === 0) return [];
  const said = mailbox.all("say").map((mail) => ({ ...mail, text: `${mail.by} adds:\n${mail.text}` }));
  const replies = mailbox.all("reply").flatMap((mail) => {
    if (mail.wait.startsWith("answer ")) return [{ ...mail, text: `${mail.by} answers:\n${mail.text}` }];
    if (!mail.wait.startsWith("takeover ")) return [];
    const news = `${mail.by} took over and has now handed back. The workspace is at the branch's tip, with any commits of theirs: read \`git log\` before you go on.`;
    return [{ ...mail, text: mail.text ? `${news} Their note:\n${mail.text}` : news }];
  });
  const redone = mailbox
    .all("retry")
    .flatMap((mail) =>
      mail.from === "agent" ? [{ ...mail, text: `${mail.by} asks you to go over the task again.` }] : [],
    );
  const heard = new Set(attempt.journal.heard());
  // What a person adds holds for the rest of a flow, so each of its agents is told. An answer is for the one that asked.
  return [...said, ...[...replies, ...redone].filter(({ id }) => !heard.has(id))].map(({ id, text }) => ({
    key: id,
    text,
  }));
}

/** What the agent meant to keep and cannot, as soon as a checkpoint finds it. It knows itself what it has ignored. */
function exclusionNews({ checkout }: Work): { key: string; text: string }[] {
  const causes = ["large", "nested", "unreadable"];
  const found = (checkout.isWritable && checkout.state?.excluded?.filter(({ cause }) => causes.includes(cause))) || [];
  return found.slice(0, MOST_EXCLUSIONS_TOLD).map(({ path, cause }) => ({
    key: `${cause} ${path}`,
    text: `${path} is not saved and will not be committed (${reasons[cause]}). All else is kept.`,
  }));
}
