export interface DoneReply {
  status: "done";
  /** The text under `DONE` and `PR_SUMMARY:`, or else the reply without its markers. */
  summary: string;
  commitMessage?: string;
  feedbackActions?: string;
  planDeviations?: string;
  priorArt?: number[];
  verdict?: "PASS" | "CONCERNS" | "FAIL";
}

export type MarkerReply = DoneReply | { status: "failed"; reason: string };

interface Line {
  text: string;
  fenced: boolean;
  marker?: string;
  value: string;
}

// Models often dress a marker as a heading or in bold.
const done = /^[#*_ ]{0,8}DONE[*_.! ]{0,8}$/i;
const failed = /^[#*_ ]{0,8}(FAILED)[*_]{0,2}:(?:\*\*|__)?(.*)$/s;
const field =
  /^[#*_ ]{0,8}(COMMIT_MSG|PR_SUMMARY|FEEDBACK_ACTIONS|PLAN_DEVIATIONS|PRIOR_ART)[*_]{0,2}:(?:\*\*|__)?(.*)$/is;
const verdictHeading = /^#{1,6} {0,4}Verdict[*: ]{1,8}(PASS|CONCERNS|FAIL)\b/i;

/** Only in capitals, since an ordinary summary may well open with "Done.". */
export function opensWithMarker(text: string): boolean {
  return /^(```\w*\r?\n)?[#*_ ]{0,8}(DONE[*_.! ]{0,8}\r?\n|(FAILED|COMMIT_MSG)[*_]{0,2}:)/.test(text.trimStart());
}

/** Reads a reply in the `DONE` / `FAILED:` form. The last block of markers decides; undefined if there is none. */
export function parseMarkerReply(reply: string): MarkerReply | undefined {
  const lines = splitLines(reply);
  const start = lastBlockStart(lines);
  const opening = lines[start];
  if (opening?.marker === "FAILED") {
    const reason = [opening.value, ...lines.slice(start + 1).map(({ text }) => text)].join("\n").trim();
    return { status: "failed", reason: reason || "The agent gave no reason." };
  }

  const heading = lines.find(({ text, fenced }) => !fenced && verdictHeading.test(text));
  const word = verdictHeading.exec(heading?.text ?? "")?.[1]?.toUpperCase();
  const verdict = (["PASS", "CONCERNS", "FAIL"] as const).find((known) => known === word);
  const fields = readFields(lines.slice(start));
  const succeeded = lines.slice(start).some(({ marker }) => marker === "DONE" || marker === "COMMIT_MSG");
  if (!succeeded && !verdict) return undefined;

  const prose = lines.filter(({ marker }) => !marker).map(({ text }) => text);
  const summary = fields.has("PR_SUMMARY")
    ? `${fields.get("DONE") ?? ""}\n\n${fields.get("PR_SUMMARY")}`
    : prose.join("\n");
  return {
    status: "done",
    summary: summary.trim(),
    commitMessage: fields.get("COMMIT_MSG"),
    feedbackActions: fields.get("FEEDBACK_ACTIONS"),
    planDeviations: fields.get("PLAN_DEVIATIONS"),
    priorArt: fields.has("PRIOR_ART") ? (fields.get("PRIOR_ART")?.match(/\d+/g) ?? []).map(Number) : undefined,
    verdict,
  };
}

function splitLines(reply: string): Line[] {
  const whole = reply.trim().replaceAll("\r\n", "\n");
  // A reply that is one fenced block is the form copied from the prompt, not a quotation.
  const unwrapped = /^```\w*\n((?:(?!\n```)[\s\S])*)\n```$/.exec(whole.length < 20_000 ? whole : "")?.[1] ?? whole;
  let fence = "";
  return unwrapped.split("\n").map((text) => {
    const [, run = "", info = ""] = /^ {0,3}(`{3,}|~{3,})(.*)$/s.exec(text) ?? [];
    const fenced = fence !== "";
    if (!fenced && !info.includes("`")) fence = run;
    else if (fenced && run.startsWith(fence) && info.trim() === "") fence = "";
    if (fenced) return { text, fenced, value: "" };
    if (done.test(text.trimEnd())) return { text, fenced, marker: "DONE", value: "" };
    const [, marker, value = ""] = failed.exec(text) ?? field.exec(text) ?? [];
    return { text, fenced, marker: marker?.toUpperCase(), value: value.trim() };
  });
}

/** Where the last block begins. A summary may quote a log's `FAILED:` line, or end in `DONE`, and still be one block. */
function lastBlockStart(lines: Line[]): number {
  let start = 0;
  let seen = new Set<string>();
  let lastDone = 0;
  for (const [index, { marker }] of lines.entries()) {
    if (!marker) continue;
    if (marker === "FAILED" && seen.has("PR_SUMMARY") && lines[index - 1]?.text.trim()) continue;
    if (marker === "DONE") lastDone = index;
    const recovers = seen.has("FAILED") && (marker === "DONE" || marker === "COMMIT_MSG");
    const repeats = marker !== "DONE" && seen.has(marker) && lastDone > start;
    if (marker === "FAILED" || recovers || repeats) {
      start = repeats && marker !== "FAILED" && !recovers ? lastDone : index;
      seen = new Set();
    }
    seen.add(marker);
  }
  return start;
}

function readFields(lines: Line[]): Map<string, string> {
  const fields = new Map<string, string[]>();
  let open: string[] = [];
  for (const { text, marker, value } of lines) {
    if (marker === undefined || marker === "FAILED") open.push(text);
    else if (marker === "COMMIT_MSG" || marker === "PRIOR_ART") fields.set(marker, [value]);
    // A `DONE` further down does not end the field that it stands in.
    else if (marker !== "DONE" || fields.size === 0) {
      open = [value];
      fields.set(marker, open);
    }
  }
  return new Map([...fields].map(([marker, text]) => [marker, text.join("\n").trim()]));
}

/** A reply in the `DONE` and `PR_SUMMARY:` form is one more way to submit. */
export function resultFromMarkers(text: string): Record<string, unknown> | undefined {
  const reply = parseMarkerReply(text);
  if (!reply) return undefined;
  if (reply.status === "failed") return { summary: reply.reason, blocked: true };
  const { status, commitMessage, planDeviations, ...rest } = reply;
  return JSON.parse(JSON.stringify({ ...rest, commit_message: commitMessage, departures: planDeviations }));
}

/** A review's `## Verdict:` heading, and its summary without that. */
export function splitVerdict(summary: string) {
  const reply = parseMarkerReply(summary);
  const verdict = reply?.status === "done" ? reply.verdict : undefined;
  return { verdict, rest: verdict ? summary.replace(new RegExp(`${verdictHeading.source}[*_ ]*`, "im"), "") : summary };
}

/** What stands after `classification:` or `reason:` in a summary. */
export function labelledLine(text: string, label: string): string | undefined {
  return new RegExp(`^\\W{0,8}${label}[*_]{0,2}:[*_\` ]{0,8}(.+)$`, "im").exec(text)?.[1];
}

/** A reproduction's `TEST_PATH:`, and the text after its `FAILURE_SIGNATURE:`. */
export function reproMarkers(text: string) {
  return { path: /^TEST_PATH:[ `]*([^\n`]+)/m.exec(text)?.[1], signature: text.split(/^FAILURE_SIGNATURE:/m)[1] ?? "" };
}

/** Whether a result has bullets under `FEEDBACK_ACTIONS:`. */
export function listsFeedbackActions(result: Record<string, unknown>): boolean {
  const inSummary = parseMarkerReply(`DONE\n${result.summary}`);
  const actions = result.feedbackActions ?? (inSummary?.status === "done" && inSummary.feedbackActions);
  return /^\s*([-*+]|\d+[.)])\s+\S/m.test(String(actions));
}
