import { z } from "zod";
import { KodyError } from "../errors.ts";
import { spending } from "../figures.ts";
import { branchTip } from "../github/lookups.ts";
import { fenced, inlineCode } from "../github/safe-text.ts";
import { bullets, sections } from "../markdown.ts";
import { type Attempt, type Position, pendingTakeover } from "../runner/attempt.ts";
import { waitForReply } from "../runner/durable.ts";
import { Halt } from "../runner/halt.ts";
import { DAY_MS } from "../store/keys.ts";
import { withBranch } from "../thread/task-record.ts";
import { updateTask } from "../thread/tasks.ts";
import { showPatch } from "../thread/wording/endings.ts";
import { commitTree, integrate, pushCommit } from "./deliver.ts";

const HANDED_OVER_FOR_MS = 30 * DAY_MS;

/** Serves `@kody takeover`, if one is pending. Afterwards the agent goes on, even if it had already submitted. */
export async function serveTakeover(attempt: Attempt): Promise<Halt | undefined> {
  const takeover = pendingTakeover(attempt);
  if (!takeover) return undefined;
  const { journal } = attempt;
  const halt = await handOver(attempt, { scope: "", step: `takeover ${takeover.id}` }, takeover.id);
  if (halt) return halt;
  const scope = journal.all("agent").at(-1)?.scope;
  const [, parent = "", child] = scope?.match(/^(.*\/)?([^/]+)\/$/) ?? [];
  if (scope !== undefined && !(child && journal.finished(parent, child)))
    journal.append({ type: "rewound", scope, step: "agent" });
  journal.append({ type: "handed-back", mail: takeover.id });
  return undefined;
}

/** Pushes the work so far, waits for `@kody resume`, then moves to the branch's new tip. */
export async function handOver(attempt: Attempt, at: Position, key: string): Promise<Halt | undefined> {
  const { journal, checkout, api } = attempt;
  if (!journal.memo({ ...at, key: "standing" })) {
    const pushed = checkout.isWritable ? await pushUnchecked(attempt, at) : "This run has changed no code.";
    if (pushed instanceof Halt) return pushed;
    journal.append({ type: "memo", ...at, key: "standing", value: describeStanding(attempt, pushed) });
  }
  const comment = z.string().parse(journal.memo({ ...at, key: "standing" })?.value);
  const wait = {
    kind: "takeover",
    key: `takeover ${key}`,
    label: "`@kody resume`",
    comment,
    timeoutMs: HANDED_OVER_FOR_MS,
  } as const;
  const reply = await waitForReply(attempt, at, wait);
  if (reply instanceof Halt) return reply;

  const { place } = checkout;
  if (!place || !checkout.isWritable) return undefined;
  const tip = await branchTip(api, place.branch);
  if (!tip && place.remote) {
    throw new KodyError(
      "branch-moved",
      `The branch \`${place.branch}\` was deleted, so there is nothing to go on from.`,
      {
        hint: "`@kody retry --fresh` starts again.",
      },
    );
  }
  if (tip) checkout.open({ branch: place.branch, commit: tip, remote: tip });
  return undefined;
}

async function pushUnchecked(attempt: Attempt, at: Position): Promise<string | Halt> {
  const { checkout, services, request } = attempt;
  for (;;) {
    const { tree, parents, changes, conflicted, heldBackPatch } = await checkout.candidate();
    const { branch = "", remote } = checkout.place ?? {};
    if (conflicted.length > 0) {
      return sections(
        "A merge with conflicts was under way, so nothing was pushed.",
        showPatch("The work so far", await checkout.patch()),
      );
    }
    const [head = ""] = parents;
    const isNew = changes.length > 0 || parents.length > 1;
    const commit = isNew
      ? await commitTree(attempt, at, { tree, parents, message: "chore: hand over work in progress" })
      : head;
    const pushed =
      commit === remote ? { moved: false as const } : await pushCommit(attempt, at, commit, "No gates were run on it.");
    if (pushed instanceof Halt) return pushed;
    if (pushed.moved) {
      await integrate(attempt, commit, pushed.tip);
      continue;
    }
    await updateTask(services, request, (task) => withBranch(task, branch));
    const quoted = /^[\w./-]+$/.test(branch) ? branch : `'${branch.replaceAll("'", "'\\''")}'`;
    return sections(
      `The work so far is on ${inlineCode(branch)}, at \`${commit.slice(0, 7)}\`. No gates were run on it.`,
      fenced(`git fetch origin ${quoted}\ngit switch ${quoted}`, "sh"),
      heldBackPatch && showPatch("Held back by the path policy, and not pushed", heldBackPatch),
    );
  }
}

function describeStanding({ journal, progress }: Attempt, code: string): string {
  const replies = journal.all("agent").flatMap(({ entry }) => (entry.type === "replied" ? [entry.message] : []));
  const lastWords = replies
    .findLast(({ text }) => text.trim())
    ?.text.trim()
    .slice(0, 1500);
  const lastCalls = replies.flatMap(({ calls }) => calls).slice(-5);
  const subjectOf = ({ path, command, pattern }: Record<string, unknown>) =>
    String(path ?? command ?? pattern ?? "").slice(0, 120);
  return sections(
    "🤝 **It's yours.**",
    code,
    lastWords && `The agent last said:\n\n${lastWords.replace(/^/gm, "> ")}`,
    lastCalls.length > 0 &&
      `Its last calls:\n\n${bullets(lastCalls.map((call) => inlineCode(`${call.name} ${subjectOf(call.arguments)}`.trim())))}`,
    "Push any commits of your own, then comment `@kody resume <note>`, and Kody goes on from them in the same conversation.",
    `<sub>${spending(progress.current)}</sub>`,
  );
}
