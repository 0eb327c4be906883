import type { z } from "zod";
import { toFailure } from "../../errors.ts";
import { renderPost } from "../../github/posts.ts";
import { ensurePullRequest, getPull, setDraft } from "../../github/pulls.ts";
import { defuse } from "../../github/safe-text.ts";
import { type Pull, pullSchema } from "../../github/schemas.ts";
import { isBranchOfTask, linkPull, taskMarker } from "../../thread/tasks.ts";
import { deliveryWords, showHeldBack } from "../../thread/wording/delivery.ts";
import { spending } from "../../thread/wording/endings.ts";
import { sections } from "../../thread/wording/markdown.ts";
import {
  DRAFT_PREFIX,
  describeChanges,
  describeFailures,
  describeGates,
  describeRisks,
  pullRequestTitle,
  shortfall,
  whyNotReady,
} from "../../thread/wording/pull-request.ts";
import { type Branch, branchFact, currentBranch } from "../../work/branch.ts";
import type { Checks } from "../../work/gates.ts";
import { changedTests } from "../../workspace/test-changes.ts";
import { checksFact, issueFact, openedPullFact, pushedFact, resultFact, type resultSchema } from "../facts.ts";
import { defineStep, type StepContext } from "../step.ts";

const BEGIN = "<!-- kody:pr:begin (Kody rewrites all down to its end marker; write above or below) -->";
const END = "<!-- kody:pr:end -->";
const SUMMARY = { begin: "<!-- kody:summary:begin -->", end: "<!-- kody:summary:end -->" };
/** The parts of a body. Together they leave some room for what people add. */
const LIMITS = { warning: 2000, summary: 24_000, update: 8000, changes: 14_000, details: 20_000 };

type Pushed = z.infer<typeof pushedFact.schema> & { commit: string };

/** What the body tells of. */
interface Delivered {
  branch: Branch;
  pushed: Pushed;
  checks: Checks | undefined;
  result: z.infer<typeof resultSchema> | undefined;
}

function between(text: string, begin: string, end: string) {
  const [from, to] = [text.indexOf(begin), text.lastIndexOf(end)];
  return from >= 0 && to > from
    ? {
        before: text.slice(0, from),
        inside: text.slice(from + begin.length, to).trim(),
        after: text.slice(to + end.length),
      }
    : undefined;
}

/** The first run's summary stays, and each later push adds its own under it. */
function summaryFor(run: StepContext, { pushed, result }: Delivered, earlier: string | undefined): string {
  const departures = result?.departures?.trim().replace(/^none\.?$/i, "");
  const own = sections(
    result?.summary && defuse(result.summary),
    departures && `**Departures from the plan:** ${defuse(departures)}`,
  );
  const heading = `### Update in ${pushed.commit.slice(0, 7)}`;
  const fitted = (text: string, limit: number) => renderPost(run.github, { text, runLink: run.thread.runLink }, limit);
  if (!earlier) return fitted(own, LIMITS.summary);
  if (!own || !pushed.isNew || earlier.includes(heading) || earlier.startsWith(fitted(own, LIMITS.summary)))
    return fitted(earlier, LIMITS.summary);
  return sections(fitted(earlier, LIMITS.summary - LIMITS.update), heading, fitted(own, LIMITS.update));
}

/** Kody's section of the body. What a person wrote around it is theirs. */
async function bodyFor(run: StepContext, delivered: Delivered, existing = ""): Promise<string> {
  const { work, github, request, thread } = run;
  const { branch, pushed, checks } = delivered;
  const problem = whyNotReady(checks);
  const [store, tree] = [await work.store(), checks?.tree ?? pushed.commit];
  const [changes, tests, project] = await Promise.all([
    store.changes(branch.baseCommit, tree),
    changedTests(store, branch.baseCommit, tree),
    work.project(),
  ]);
  const part = (limit: number, text: string, trailer?: string) =>
    text && renderPost(github, { text, trailer, runLink: thread.runLink }, limit);
  const around = between(existing, BEGIN, END);
  const heldBack = pushed.heldBack.length > 0 && sections("## Held back", showHeldBack(pushed));

  const own = sections(
    BEGIN,
    problem && part(LIMITS.warning, `> [!WARNING]\n> This is not ready. ${problem}`),
    "## Summary",
    `${SUMMARY.begin}\n${summaryFor(run, delivered, between(around?.inside ?? "", SUMMARY.begin, SUMMARY.end)?.inside)}\n\n${SUMMARY.end}`,
    part(
      LIMITS.changes,
      sections(
        "## Changes",
        describeChanges(changes),
        "## Gates",
        checks?.gates.length && `Run by Kody on a clean checkout of ${pushed.commit}.`,
        describeGates(checks),
        describeRisks(changes, tests, project.steersGates),
      ),
      `Closes #${request.task}`,
    ),
    part(LIMITS.details, sections(describeFailures(checks), heldBack)),
    part(
      LIMITS.warning,
      `<sub>Asked by \`${request.by}\` · ${spending(run.thread.progress.current)} · ${thread.runLink}</sub>`,
    ),
    END,
  );
  const body = around ? `${around.before}${own}${around.after}` : sections(existing, own);
  return body.includes(taskMarker(request.task)) ? body : `${body}\n${taskMarker(request.task)}`;
}

/** Kody takes back only a draft that it made itself, which its title shows. */
async function refresh(run: StepContext, pull: Pull, delivered: Delivered, red: boolean): Promise<void> {
  if (red || pull.title.startsWith(DRAFT_PREFIX))
    await setDraft(run.github, pull, red).catch((error) => ignoreUnlessPassing(run, error));
  await run.github.edit(`pulls/${pull.number}`, pullSchema, async ({ title, body }) => {
    const bare = title.startsWith(DRAFT_PREFIX) ? title.slice(DRAFT_PREFIX.length) : title;
    return { title: red ? `${DRAFT_PREFIX}${bare}` : bare, body: await bodyFor(run, delivered, body) };
  });
}

function ignoreUnlessPassing({ services }: StepContext, err: unknown): void {
  const { code, retryable } = toFailure(err);
  if (retryable || code === "lease-lost") throw err;
  services.log.info({ err }, "GitHub refused a change that the pull request can do without");
}

export const ensurePr = defineStep({
  name: "ensurePr",
  describe:
    "Opens the pull request, as a draft while a gate is red or none ran, or brings Kody's part of its body up to date.",
  label: "Open the pull request",
  needs: { branch: branchFact },
  uses: { found: pushedFact, checks: checksFact, result: resultFact, issue: issueFact },
  gives: { pull: openedPullFact },
  afterFailure: ({ found, checks }) => found !== undefined && shortfall(checks) !== undefined,
  async run(run, { branch: given, found, checks, result, issue }) {
    const branch = currentBranch(run.work, given);
    const { github, request, services } = run;

    const known = branch.pull && { ...branch.pull, opened: false };
    if (!found?.commit || found.commit === branch.baseCommit || (known && !found.isNew && !checks))
      return { pull: known, skipped: true };
    const delivered = { branch, pushed: { ...found, commit: found.commit }, checks, result };
    const red = whyNotReady(checks) !== undefined;

    const title = pullRequestTitle(request.task, issue?.subject.title ?? request.title, red);
    const last = known && (await getPull(github, known.number));
    if (last?.state === "closed" && !last.merged_at) throw deliveryWords.closedMeanwhile(last.number);
    // One that was merged in the moment before the push lacks this commit.
    const existing = last && (last.state === "open" || last.head.sha === found.commit) ? last : undefined;
    const fresh = existing ? "" : await bodyFor(run, delivered);
    const pull =
      existing ??
      (await ensurePullRequest(github, { head: branch.name, base: branch.base, title, body: fresh, draft: red }));
    if (isBranchOfTask(pull.head.ref, request.task) && (await github.isKody(pull.user))) {
      await linkPull(services, request.repo, pull.number, request.task);
      if (pull.state === "open" && pull.body !== fresh) await refresh(run, pull, delivered, red);
    }
    await run.thread.updateTask((task) => ({
      ...task,
      pr: pull.number,
      state: { ...task.state, core: { ...task.state.core, prUrl: pull.html_url } },
    }));

    // An edit of the state comment notifies nobody. This does.
    if (!red && request.trigger !== "automatic" && pull.user.login !== request.by && !request.by.endsWith("[bot]")) {
      await github
        .send("POST", `pulls/${pull.number}/requested_reviewers`, { reviewers: [request.by] })
        .catch((error) => ignoreUnlessPassing(run, error));
    }
    return { pull: { number: pull.number, url: pull.html_url, opened: !existing } };
  },
});
