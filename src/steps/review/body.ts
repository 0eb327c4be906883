import { count } from "../../figures.ts";
import { BODY_LIMIT, renderPost } from "../../github/posts.ts";
import type { NewInlineComment } from "../../github/reviews.ts";
import { fenced, inlineCode } from "../../github/safe-text.ts";
import { linesOf, type Patch, takeWhatFits } from "../../steps/review/diff.ts";
import type { Finding, Severity } from "../../steps/review/findings.ts";
import { markFinding, type ReviewRecord, recordMarker } from "../../steps/review/record.ts";
import type { End } from "../../store/run-record.ts";
import { spending } from "../../thread/wording/endings.ts";
import { bullets, collapsed, sections } from "../../thread/wording/markdown.ts";
import { reviewWords } from "../../thread/wording/steps/review.ts";
import type { StepContext } from "../step.ts";
import type { TargetPull } from "../target-pull.ts";

/** How a review reads on GitHub. */

const LIMITS = { summary: 30_000, finding: 6000, suggestion: 4000, list: 5000, preview: 500, names: 100 };
/** For headings, and for the note on findings that did not fit. */
const SPARE_ROOM = 500;

const badges: Record<Severity, string> = { blocker: "🔴 Blocker", major: "🟠 Major", minor: "🔵 Minor" };

type Linked = { severity: Severity; title: string; url: string };

export interface ReviewText {
  record: ReviewRecord;
  summary: string;
  /** Ready to post. */
  screenshots?: string;
  stillOpen: Linked[];
  settled: Linked[];
  scope: { since?: string | undefined; files: number; leftOut: string[] };
  /** The head, if it is no longer the commit that was reviewed. */
  movedTo: string | undefined;
}

/** A finding as a comment on its lines. Undefined unless it is in a hunk, since one stray line fails a whole review. */
export function asInlineComment(run: StepContext, finding: Finding, patch?: Patch): NewInlineComment | undefined {
  const { path, line, suggestion } = finding;
  if (!path || !line) return undefined;
  const end = Math.max(line, finding.end_line ?? line);
  const lines = patch?.hunks
    .map((hunk) => linesOf(hunk).filter(({ number = 0 }) => number >= line && number <= end))
    .find((inHunk) => inHunk.length > 0);
  const [first, last] = [lines?.[0]?.number, lines?.at(-1)?.number];
  if (!lines || !first || !last) return undefined;

  // One click commits a suggestion, so it is offered only whole, unaltered and on exactly its lines.
  const code = suggestion?.replaceAll("\r\n", "\n").replace(/\n$/, "");
  const isNew = code !== lines.map(({ text }) => text.slice(1).replace(/\r$/, "")).join("\n");
  const block = run.github.redact(fenced(code ?? "", "suggestion"));
  const isWhole = block.length <= LIMITS.suggestion && block.includes(`\n${code}\n`);
  const offered = code && isNew && isWhole && first === line && last === end ? block : undefined;
  const body = showFinding(run, { ...finding, suggestion: isNew && !offered ? code : undefined }, { offered });
  return { path, body, line: last, side: "RIGHT", ...(first < last && { start_line: first, start_side: "RIGHT" }) };
}

function showFinding(
  run: StepContext,
  finding: Finding,
  { where, offered }: { where?: string; offered?: string },
): string {
  const { severity, title, body, suggestion } = finding;
  const text = sections(
    `**${badges[severity]}:** ${title}`,
    where,
    body.trim() !== title && body.trim(),
    suggestion && fenced(suggestion),
  );
  return markFinding(
    finding,
    renderPost(run.github, { text, trailer: offered, runLink: run.thread.runLink }, LIMITS.finding),
  );
}

function linkTo({ github }: StepContext, commit: string, { path, line, end_line }: Finding): string | undefined {
  if (!path) return undefined;
  const encoded = Buffer.from(path).toString().split("/").map(encodeURIComponent).join("/");
  const lines = line ? `#L${line}${end_line && end_line > line ? `-L${end_line}` : ""}` : "";
  return `[${inlineCode(line ? `${path}:${line}` : path)}](${github.webUrl}/blob/${commit}/${encoded.replaceAll("(", "%28").replaceAll(")", "%29")}${lines})`;
}

/** `findings` are those that have no inline comment, worst first. */
export function reviewBody(run: StepContext, review: ReviewText, findings: Finding[]): string {
  const { record, summary, stillOpen, settled, scope, movedTo } = review;
  const part = (text: string | false, limit = LIMITS.list) =>
    text && renderPost(run.github, { text, runLink: run.thread.runLink }, limit);
  const list = (heading: string, items: Linked[]) =>
    items.length > 0 &&
    sections(heading, bullets(items.map(({ severity, title, url }) => `[${badges[severity]}](${url}): ${title}`)));
  const commit = record.commit.slice(0, 7);
  const range = scope.since ? `the changes from ${scope.since.slice(0, 7)} to ${commit}` : commit;

  const opening = sections(
    record.verdict ? `## Verdict: ${record.verdict}` : reviewWords.noVerdict,
    movedTo && reviewWords.branchMoved(commit, movedTo),
    part(summary, LIMITS.summary),
    recordMarker(record),
  );
  const closing = sections(
    review.screenshots,
    part(list("### Still open from earlier reviews", stillOpen)),
    part(list("### Settled since the last review", settled)),
    part(describeLeftOut(scope), 2 * LIMITS.list),
    part(`<sub>Reviewed ${range} · ${spending(run.thread.progress.current)} · ${run.thread.runLink}</sub>`),
  );
  const texts = findings.map((finding) => showFinding(run, finding, { where: linkTo(run, record.commit, finding) }));
  const shown = takeWhatFits(texts, BODY_LIMIT - SPARE_ROOM - opening.length - closing.length, (it) => it.length + 2);
  return sections(
    opening,
    texts.length > 0 && "### Findings without an inline comment",
    ...shown,
    shown.length < texts.length && `_${count(texts.length - shown.length, "more finding")} did not fit here._`,
    closing,
  );
}

function describeLeftOut({ files, leftOut }: ReviewText["scope"]): string | false {
  const names = leftOut.slice(0, LIMITS.names).map(inlineCode);
  const more = leftOut.length > names.length && `and ${leftOut.length - names.length} more`;
  return (
    leftOut.length > 0 &&
    sections(
      `**Left out: ${leftOut.length} of ${count(files, "file")}**, for size or as generated. The agent could open them, but take them as not reviewed.`,
      collapsed("The files", bullets([...names, more])),
    )
  );
}

/** A review that finds faults has done its job, so every verdict is a success. No verdict is never a pass. */
export function reviewOutcome(pr: TargetPull, review: { html_url: string }, record: ReviewRecord, text: string) {
  const { verdict, isPartial } = record;
  const part = isPartial ? ", with some files left out" : "";
  const said = verdict ?? "CONCERNS";
  const next = said === "PASS" || pr.isFork ? "" : reviewWords.fixNext;
  return {
    status: "succeeded",
    type: `REVIEW_${said}`,
    payload: { verdict: said, bodyPreview: text.slice(0, LIMITS.preview), reviewUrl: review.html_url },
    headline: `[The review](${review.html_url}) ${verdict ? `says **${verdict}**` : "gives no verdict"}${part}.${next}`,
  } satisfies End;
}
