import { CommitParser } from "conventional-commits-parser";
import { type Tagged, tagOf } from "./version.ts";

export interface Commit {
  sha: string;
  message: string;
}

const LONGEST_SUBJECT = 300;
const LONGEST_MESSAGE = 10_000;
const NO_CHANGES = "No changes since the last release.";

const groupOfType = new Map([
  ["feat", "Features"],
  ["fix", "Fixes"],
  ["perf", "Performance"],
  ["refactor", "Refactoring"],
  ["docs", "Docs"],
  ...["chore", "build", "ci", "test", "style"].map((type) => [type, "Chores"] as const),
]);
const groups = [...new Set(groupOfType.values()), "Other"];

const parser = new CommitParser({
  headerPattern: /^(\w+)(?:\(([^()]*)\))?!?: +(\S.*)$/,
  breakingHeaderPattern: /^(\w+)(?:\(([^()]*)\))?!: +(\S.*)$/,
  issuePrefixes: [],
});

/** Outside code, a tag or a comment would hide the lines after it, and an image would be loaded. */
function asText(subject: string): string {
  return subject.replace(/\\.|(?<!`)`[^`]+`(?!`)|<|`|!(?=\[)|^#(?=#* )/g, (found) =>
    found.length > 1 ? found : `\\${found}`,
  );
}

function entryFor({ sha, message }: Commit): { group: string; line: string }[] {
  const [first = "", ...body] = message.slice(0, LONGEST_MESSAGE).trim().split("\n");
  const header =
    first
      .replace(/[\s\p{Cc}]+/gu, " ")
      .trim()
      .slice(0, LONGEST_SUBJECT)
      .trim() || "(no message)";
  if (/^chore(\(release\))?: (release )?(\S*[v@/-])?\d+\.\d+\.\d+/i.test(header)) return [];
  const { type, scope, subject, notes } = parser.parse([header, ...body].join("\n"));
  const group = groupOfType.get(type?.toLowerCase() ?? "");
  const text = asText(group ? `${scope ? `${scope}: ` : ""}${subject}` : header);
  return [
    { group: group ?? "Other", line: `- ${notes.length > 0 ? "**Breaking:** " : ""}${text} (${sha.slice(0, 7)})` },
  ];
}

/** Adds a line for each commit that the notes do not name yet, at the top of its group. The rest stays as it is. */
export function addToNotes(notes: string, commits: Commit[]): string {
  const listed = new Set(notes.match(/\b[0-9a-f]{7}/g));
  const entries = commits.filter(({ sha }) => !listed.has(sha.slice(0, 7))).flatMap(entryFor);
  if (entries.length === 0) return notes || NO_CHANGES;
  let result = notes === NO_CHANGES ? "" : notes;
  for (const group of groups) {
    const lines = entries.flatMap((entry) => (entry.group === group ? [entry.line] : [])).join("\n");
    if (!lines) continue;
    const heading = new RegExp(`^### ${group}\n+(?=[-*] )`, "m");
    result = heading.test(result)
      ? result.replace(heading, (found) => `${found}${lines}\n`)
      : `${result}${result && "\n\n"}### ${group}\n\n${lines}`;
  }
  return result;
}

interface Heading {
  level: number;
  version: string | undefined;
  start: number;
  end: number;
}

function headingsOf(changelog: string): Heading[] {
  const headings: Heading[] = [];
  let fence: string | undefined;
  // A fence, a heading with hashes, or one that is underlined.
  const marked = /^(\uFEFF?) {0,3}(?:(?:(`{3,}|~{3,})|(#{1,6})[ \t])(.*)|([\w[].{0,200})\r?\n(={3,}|-{3,})[ \t]*$)/gm;
  for (const match of changelog.matchAll(marked)) {
    const [line, bom = "", ticks, marks, afterMarks, underlined, underline] = match;
    const rest = afterMarks ?? underlined ?? "";
    const hashes = marks ?? (underline && (underline.startsWith("=") ? "#" : "##"));
    if (fence) {
      if (ticks?.startsWith(fence) && !rest.trim()) fence = undefined;
    } else if (hashes) {
      const version = /^\s*(?:version |release )?\[?v?(\d+\.\d+(?:[\w.+-]*\w)?)/i.exec(rest)?.[1];
      headings.push({ level: hashes.length, version, start: match.index + bom.length, end: match.index + line.length });
    } else if (!rest.includes("`")) {
      fence = ticks;
    }
  }
  return headings;
}

/** Where the text under a version's heading lies, without the blank lines around it. */
function locate(changelog: string, version: string): { start: number; end: number } | undefined {
  const headings = headingsOf(changelog);
  const own = headings.find((heading) => heading.version === version);
  if (!own) return undefined;
  // Some tools head a patch release with `###`, as they do the groups within it.
  const next = headings.find(
    (heading) => heading.start > own.start && (heading.version || heading.level <= Math.min(own.level, 2)),
  );
  const text = changelog.slice(own.end, next?.start).trimEnd();
  return { start: own.end + (/^\s*\n/.exec(text)?.[0].length ?? 0), end: own.end + text.length };
}

/** The text under a version's heading, with LF line ends. */
export function findNotes(changelog: string, version: string): string | undefined {
  const place = locate(changelog, version);
  return place && changelog.slice(place.start, place.end).replaceAll("\r\n", "\n");
}

function withLineEndsOf(changelog: string, text: string): string {
  return /^[^\n]*\r\n/.test(changelog) ? text.replaceAll("\n", "\r\n") : text;
}

/** Adds commits to a version's section. A changelog that has none stays as it is. */
export function extendSection(changelog: string, version: string, commits: Commit[]): string {
  const place = locate(changelog, version);
  const notes = findNotes(changelog, version) ?? "";
  const extended = addToNotes(notes, commits);
  if (!place || extended === notes) return changelog;
  const text = withLineEndsOf(changelog, notes ? extended : `\n\n${extended}`);
  return changelog.slice(0, place.start) + text + changelog.slice(place.end);
}

type NewSection = Tagged & { date: string; commits: Commit[] };

/** In the form of the newest release's heading, unless that says more than its version, its date and where to compare. */
function headingLike(newest: Heading | undefined, changelog: string, release: NewSection): string {
  const { version: last = "", level = 2, start, end } = newest ?? {};
  const [text = "", underline] = newest ? changelog.slice(start, end).split(/\r?\n/) : [];
  const isPlain = /^[#\s]*(version |release )?\[?v?[\w.+-]+\]?(\(\S+\))?[\s(/–—-]*(\d{4}-\d\d-\d\d)?\)?\s*$/i.test(
    text,
  );
  if (!isPlain) return `${"#".repeat(Math.min(level, 2))} ${tagOf(release)} — ${release.date}`;
  const heading = text
    .replaceAll(last, release.version)
    .replace(/(?<=\/compare\/)\S+?(?=\.\.\.)/, tagOf({ ...release, version: last }))
    .replace(/\d{4}-\d\d-\d\d/, release.date)
    .replace(/^#{3,}/, "##");
  return underline ? `${heading}\n${underline}` : heading;
}

/** Puts a new section above the newest release, and so below any introduction. One that a person wrote ahead is kept. */
export function addSection(changelog: string, release: NewSection): string {
  const { version, commits } = release;
  if (locate(changelog, version))
    return findNotes(changelog, version) ? changelog : extendSection(changelog, version, commits);
  const newest = headingsOf(changelog).find((heading) => heading.version);
  const section = `${headingLike(newest, changelog, release)}\n\n${addToNotes("", commits)}\n`;
  if (!changelog.trim()) return `# Changelog\n\n${section}`;
  const [before, after] = [changelog.slice(0, newest?.start), newest ? changelog.slice(newest.start) : ""];
  const gap = /^\uFEFF?$|\n\r?\n$/.test(before) ? "" : before.endsWith("\n") ? "\n" : "\n\n";
  return before + withLineEndsOf(changelog, `${gap}${section}${after && "\n"}`) + after;
}
