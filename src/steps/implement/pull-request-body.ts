import { hash } from "node:crypto";
import type { z } from "zod";
import type { Change } from "../../git/types.ts";
import { renderPost } from "../../github/posts.ts";
import { defuse } from "../../github/safe-text.ts";
import { BEGIN, between, descriptionIn, END, SUMMARY } from "../../thread/pull-body.ts";
import { taskMarker } from "../../thread/tasks.ts";
import { baseWords } from "../../thread/wording/base.ts";
import { showHeldBack } from "../../thread/wording/delivery.ts";
import { spendingOnTask } from "../../thread/wording/endings.ts";
import { sections } from "../../thread/wording/markdown.ts";
import { describeFailures, describeGates, describeRisks, whyNotReady } from "../../thread/wording/pull-request.ts";
import type { Branch } from "../../work/branch.ts";
import type { Checks } from "../../work/gates.ts";
import { findScratch } from "../../work/scratch.ts";
import { changedTests } from "../../workspace/test-changes.ts";
import type { pushedFact, resultSchema } from "../facts.ts";
import type { StepContext } from "../step.ts";

const SCREENSHOTS = { begin: "<!-- kody:screenshots:begin -->", end: "<!-- kody:screenshots:end -->" };

/** The parts of a body. Together they leave some room for what people add. */
const LIMITS = { warning: 2000, summary: 24_000, update: 8000, changes: 14_000, details: 20_000 };

type Pushed = z.infer<typeof pushedFact.schema> & { commit: string };

/** A pull request as it stands, with its title less the mark of a draft. */
type Existing = { title: string; body: string };

/** What the body tells of. */
export interface Delivered {
  branch: Branch;
  pushed: Pushed;
  checks: Checks | undefined;
  result: z.infer<typeof resultSchema> | undefined;
  /** Ready to post. Without new ones, those of an earlier push stay. */
  screenshots?: string;
}

/** The run pushed and checked nothing, so what the pull request says of its gates still holds. */
export const onlyRewords = ({ pushed, checks }: Delivered) => !pushed.isNew && !checks;

/** Hashes of the title and the description as Kody last wrote them, by which it knows a person's edit. */
const wroteMarker = /<!-- kody:wrote:v1 (\w+) (\w+) -->/;
const digest = (text: string) => hash("sha256", text.replaceAll("\r\n", "\n").trim()).slice(0, 12);

/** Which of the two are still as Kody wrote them, and so Kody's to change. */
export function unedited({ title, body }: { title: string; body: string }) {
  const [, ofTitle, ofDescription] = wroteMarker.exec(body) ?? [];
  return { title: ofTitle === digest(title), description: ofDescription === digest(descriptionIn(body) ?? "") };
}

/** The agent's description of the whole change. Without a new one, or after a person's edit, each push adds its summary. */
function descriptionFor(
  run: StepContext,
  { branch, pushed, result, checks }: Delivered,
  existing: Existing | undefined,
  changes: Change[],
): string {
  const earlier = existing && descriptionIn(existing.body);
  // What this run wrote before it went back to a turn tells of work that is undone.
  const isUndone = !branch.pull && result && run.work.attempt.journal.all("turned-back").length > 0;
  const isNew = result?.description !== undefined || isUndone;
  const isWhole = !existing || !earlier || (isNew && unedited(existing).description);
  const departures = result?.departures?.trim().replace(/^none\.?$/i, "");
  const text = (isWhole ? result?.description : undefined) ?? result?.summary ?? "";
  const own = sections(
    defuse(
      untickUnproven(
        text,
        changes,
        checks !== undefined && whyNotReady(checks) === undefined && checks.redOnBase.length === 0,
      ),
    ),
    departures && `**Departures from the plan:** ${defuse(departures)}`,
  );
  const heading = `### Update in ${pushed.commit.slice(0, 7)}`;
  const fitted = (text: string, limit: number) => renderPost(run.github, { text, runLink: run.thread.runLink }, limit);
  if (isWhole) return fitted(own, LIMITS.summary);
  if (!own || !pushed.isNew || earlier.includes(heading) || earlier.startsWith(fitted(own, LIMITS.summary)))
    return fitted(earlier, LIMITS.summary);
  return sections(fitted(earlier, LIMITS.summary - LIMITS.update), heading, fitted(own, LIMITS.update));
}

/** Takes the tick from each box that Kody can see is not true, or that only a person could tick. */
export function untickUnproven(text: string, changes: Pick<Change, "path">[], hasPassed: boolean): string {
  const touches = (pattern: RegExp) => changes.some(({ path }) => pattern.test(path));
  const claimsWork = /\b(add|updat|writ|wrote|includ)/i;
  const isUntrue = (claim: string) =>
    /\b(CLA|DCO|I agree|I certify|code of conduct|manually|by hand|human)\b/i.test(claim) ||
    (!hasPassed && /\b(pass|green|succeed)/i.test(claim)) ||
    (claimsWork.test(claim) && /\btests?\b/i.test(claim) && !touches(/test|spec|\.rs$/i)) ||
    (claimsWork.test(claim) && /change ?(log|set)/i.test(claim) && !touches(/change|news|history/i)) ||
    (claimsWork.test(claim) &&
      /\b(docs|documentation|readme)\b/i.test(claim) &&
      !touches(/docs?\/|\.(mdx?|rst|adoc|txt)$/i));
  return text.replace(/^([ \t]*(?:[-*+]|\d+[.)]) )\[[xX]\](.*)$/gm, (line, bullet, claim) =>
    isUntrue(claim) ? `${bullet}[ ]${claim}` : line,
  );
}

/** Kody's section of the body. What a person wrote around it is theirs. */
export async function bodyFor(
  run: StepContext,
  delivered: Delivered,
  title: string,
  existing?: Existing,
): Promise<string> {
  const { work, github, request, thread } = run;
  const { branch, pushed, checks } = delivered;
  const problem = whyNotReady(checks);
  const [store, tree] = [await work.store(), checks?.tree ?? pushed.commit];
  const [changes, tests, project, task] = await Promise.all([
    store.changes(branch.baseCommit, tree),
    changedTests(store, branch.baseCommit, tree),
    work.project(),
    thread.task(),
  ]);
  const part = (limit: number, text: string, trailer?: string) =>
    text && renderPost(github, { text, trailer, runLink: thread.runLink }, limit);
  const around = between(existing?.body ?? "", BEGIN, END);
  const description = descriptionFor(run, delivered, existing, changes);
  // What a person has edited stays theirs, whatever Kody adds to it.
  const own = existing ? unedited(existing) : { title: true, description: true };
  const wrote = [own.title ? digest(title) : "edited", own.description || !around ? digest(description) : "edited"];
  const marker = `<!-- kody:wrote:v1 ${wrote.join(" ")} -->`;
  const summary = `${SUMMARY.begin}\n${description}\n\n${SUMMARY.end}`;
  const kept = onlyRewords(delivered) && between(existing?.body ?? "", SUMMARY.begin, SUMMARY.end);
  if (kept) return `${kept.before}${summary}${kept.after.replace(wroteMarker, marker)}`;

  const heldBack = pushed.heldBack.length > 0 && sections("## Held back", showHeldBack(pushed));
  const screenshots =
    delivered.screenshots || between(around?.inside ?? "", SCREENSHOTS.begin, SCREENSHOTS.end)?.inside;
  const section = sections(
    BEGIN,
    problem && part(LIMITS.warning, `> [!WARNING]\n> This is not ready. ${problem}`),
    summary,
    screenshots && sections(SCREENSHOTS.begin, screenshots, SCREENSHOTS.end),
    part(
      LIMITS.changes,
      sections(
        "## Gates",
        checks?.gates.length && `Run by Kody on a clean checkout of ${pushed.commit}.`,
        describeGates(checks),
        describeRisks(changes, tests, project.steersGates, await findScratch(store, branch.baseCommit, changes)),
      ),
    ),
    part(LIMITS.details, sections(describeFailures(checks), heldBack)),
    task.state.core.portOf ? baseWords.portOf(task.state.core.portOf) : `Closes #${request.task}`,
    part(
      LIMITS.warning,
      `<sub>Asked by \`${request.by}\` · ${spendingOnTask(thread.progress.current, task.spent, run.durable.runId)} · ${thread.runLink}</sub>`,
    ),
    `${marker}\n${END}`,
  );
  const body = around ? `${around.before}${section}${around.after}` : sections(existing?.body, section);
  return body.includes(taskMarker(request.task)) ? body : `${body}\n${taskMarker(request.task)}`;
}
