import { stripVTControlCharacters } from "node:util";
import { findNodes, type Located, parseLimitMs, rewrite } from "./markdown.ts";

/** A zero-width space: it breaks syntax and cannot be seen. */
const gap = "\u200B";

/** Shorter values would match ordinary words, and masking those gives the value away. */
const shortestSecret = 4;

const credentialPatterns = [
  /ghs_[A-Za-z0-9._-]{36,}/,
  /gh[pour]_[A-Za-z0-9]{36,}/,
  /github_pat_\w{36,}/,
  /\bsk-(?:ant|proj|or|svcacct|admin)-[\w-]{20,}/,
  /\b(?:sk-|gsk_|xai-|npm_)[A-Za-z0-9]{32,}/,
  /\bAIza[\w-]{35}/,
  /\b(?:AKIA|ASIA)[A-Z0-9]{16}\b/,
  /\bxox[abprs]-[A-Za-z0-9-]{20,}/,
  /(?<![\w-])eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{10,}/,
  /-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?:(?:\s|\\[nr])+[A-Za-z0-9+/=]{16,})+(?:[\s\w+/=\\]{0,24}-----END [A-Z ]{0,30}-----)?/,
  /(?<=x-access-token:)[\w.-]{8,}(?=@)/,
  // The base64 of "x-access-token:", as in git's Authorization header.
  /eC1hY2Nlc3MtdG9rZW46[A-Za-z0-9+/=]+/,
].map(({ source }) => new RegExp(source, "g"));

/** A page has thousands of short texts, and one look at each costs a tenth of a look for every pattern. */
const anyCredential = new RegExp(credentialPatterns.map(({ source }) => source).join("|"));

/** `knownOnly` leaves alone what merely has the shape of a credential, for text that must stay exact. */
export type Redact = (text: string, options?: { knownOnly: true }) => string;

/** Masks these values, their usual encodings, and anything shaped like a well-known credential. */
export function createRedactor(secrets: Iterable<string>): Redact {
  const forms = [...new Set([...secrets].flatMap(formsOf))];
  return (text, options) => {
    // Spans are gathered first, since masking one of two overlapping secrets would leave part of the other.
    const spans = (options?.knownOnly || !anyCredential.test(text) ? [] : credentialPatterns).flatMap((pattern) =>
      [...text.matchAll(pattern)].map((match): [number, number] => [match.index, match.index + match[0].length]),
    );
    for (const form of forms) {
      for (let at = text.indexOf(form); at >= 0; at = text.indexOf(form, at + 1)) spans.push([at, at + form.length]);
    }
    let result = "";
    let position = 0;
    for (const [start, end] of spans.sort(([a], [b]) => a - b)) {
      if (start >= position) result += `${text.slice(position, start)}[redacted]`;
      position = Math.max(position, end);
    }
    return result + text.slice(position);
  };
}

function formsOf(value: string): string[] {
  const secret = value.trim();
  if (secret.length < shortestSecret) return [];
  const bytes = Buffer.from(secret);
  // Inside a longer text, base64 depends on where the value starts. Characters shared with a neighbour are left off.
  const embedded = [0, 1, 2].map((shift) =>
    Buffer.concat([Buffer.alloc(shift), bytes])
      .toString("base64")
      .slice(Math.ceil((shift * 4) / 3), Math.floor(((shift + bytes.length) * 4) / 3)),
  );
  const base64 = [bytes.toString("base64"), ...embedded].filter(({ length }) => length >= 8);
  return [
    secret,
    JSON.stringify(secret).slice(1, -1),
    encodeURIComponent(bytes.toString()),
    new URLSearchParams({ v: secret }).toString().slice("v=".length),
    ...base64,
    ...base64.map((form) => form.replaceAll("+", "-").replaceAll("/", "_")),
    ...secret
      .split("\n")
      .map((line) => line.trim())
      .filter((line) => line.length >= 16 && !line.startsWith("-----")),
  ];
}

const closingKeyword =
  /((?<![a-z0-9])(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?)[\s:*_~]+)(?=[[<(\\]{0,2}(?:(?:[\w.-]+\/[\w.-]+)?#\d|GH-\d|&(?:#|num;)|https?:\/\/\S{1,300}\/(?:issues|pull)\/\d))/gi;
const mentionSign = /(?<![a-z0-9])(@|&#0*64;|&#x0*40;|&commat;)(?=[a-z0-9&])/gi;
const harmlessTag = /^<(?:\/?(?:details|summary|sub|sup|kbd|b|i)|details open|br ?\/?|https?:\/\/[^\s<>]*)>/i;

/**
 * A model's text, made safe to post: it notifies nobody, closes no issue, loads nothing, hides nothing and
 * leaves nothing open for the text that follows it. Code keeps its text.
 */
export function defuse(modelText: string): string {
  let text = breakMarkers(printable(modelText));
  // Escaping a tag can change what counts as code, so repeat until nothing changes.
  for (let round = 0; round < 5; round++) {
    const nodes = findCode(text);
    if (!nodes) break;
    const source = text;
    const code = codeOnGitHub(nodes, source);
    text = rewrite(source, code, { between: defuseProse });
    if (text === source)
      return text + closingFence(text, nodes) + closingTags(rewrite(text, code, { inside: () => "" }));
  }
  return fenced(modelText);
}

function findCode(text: string): Located[] | undefined {
  return /[`\t]|~~~| {4}/.test(text) ? findNodes(text, ["code", "inlineCode"], parseLimitMs.posting) : [];
}

/** GitHub adds tables, whose `|` splits a code span, and footnotes, whose indented lines are prose. */
function codeOnGitHub(nodes: Located[], text: string): Located[] {
  const hasFootnote = /\[\^[^\]\s]{1,100}\]:/.test(text);
  const hasTable = text
    .split("\n")
    .some((line) => /^[ \t>|:-]+$/.test(line) && /[|:]/.test(line) && line.includes("-"));
  return nodes.filter(({ node, start, end }) => {
    const source = text.slice(start, end);
    return node.type === "code" ? !(hasFootnote && /^[ \t]/.test(source)) : !(hasTable && /(?<!\\)\||\n/.test(source));
  });
}

function defuseProse(text: string): string {
  return text
    .replace(/\\?<(?=[a-z/!?])/gi, (opening, at: number) =>
      harmlessTag.test(text.slice(at, at + 2000)) ? opening : "&lt;",
    )
    .replaceAll("![", `!${gap}[`)
    .replace(/https?:\/\/[^\s<>)\]]+/g, (url) => url.replace(/(?<![a-z0-9])@/gi, "%40"))
    .replace(mentionSign, `$1${gap}`)
    .replace(closingKeyword, "$1issue ");
}

/** Markers are found by plain search, so not even code may hold one. */
function breakMarkers(text: string): string {
  return text.replace(/<!(?=--\s*kody)/gi, `<!${gap}`).replace(/Tracking-Issue(?=:)/gi, `$&${gap}`);
}

/** Without terminal escapes and control characters, and with LF line ends. */
function printable(text: string): string {
  return stripVTControlCharacters(text)
    .replace(/\r\n?/g, "\n")
    .replace(/(?![\n\t])\p{Cc}/gu, "")
    .replace(/\p{Cs}/gu, "\uFFFD");
}

/** What closes a fence that runs to the end of the text. One in a quote or a list ends with its container. */
function closingFence(text: string, nodes: Located[]): string {
  const last = nodes.at(-1);
  if (last?.node.type !== "code" || text.slice(last.end).trim()) return "";
  const prefix = text.slice(text.lastIndexOf("\n", last.start) + 1, last.start);
  const [opening = "", ...rest] = text.slice(last.start, last.end).split("\n");
  const fence = /^(`{3,}|~{3,})/.exec(opening)?.[0];
  if (!fence || /[^ \uFEFF]/.test(prefix)) return "";
  const closed = new RegExp(`^ {0,${prefix.length + 3}}${fence}+[ \\t]*$`).test(rest.at(-1) ?? "");
  return closed ? "" : `${text.endsWith("\n") ? "" : "\n"}${prefix.replace("\uFEFF", "")}${fence}`;
}

function closingTags(prose: string): string {
  let open = 0;
  for (const [, slash] of prose.matchAll(/<(\/?)details(?: open)?>/gi)) open = Math.max(0, open + (slash ? -1 : 1));
  return "\n\n</details>".repeat(open);
}

/** At most `max` UTF-16 units. A text that is cut ends in `note`, outside any fence. */
export function fitText(text: string, max: number, note: string): string {
  if (text.length <= max) return text;
  const ending = note ? `\n\n${note}` : "";
  // The spare room is for closing a fence, which saves parsing a second time.
  for (let room = max - ending.length - 8; room > 0; ) {
    const fitted = closeOff(cut(text, room)) + ending;
    if (fitted.length <= max) return fitted;
    room -= Math.max(fitted.length - max, 16);
  }
  return cut(note, max);
}

function closeOff(head: string): string {
  const nodes = findCode(head);
  if (!nodes) return fenced(head);
  // A cut through a code span or a comment would turn its start into live text, or hide the note.
  const tail = Math.max(nodes.at(-1)?.end ?? 0, head.lastIndexOf("\n\n"));
  const opened = head.slice(tail).search(/`|<!--(?![\s\S]*-->)/);
  const kept = opened < 0 ? head : head.slice(0, tail + opened);
  return kept + closingFence(kept, nodes) + closingTags(rewrite(kept, nodes, { inside: () => "" }));
}

/** The start of a text, never with half a character at its end. */
export function cut(text: string, length: number): string {
  return text.slice(0, Math.max(0, length)).replace(/[\uD800-\uDBFF]$/, "");
}

/** One line of code, whatever the text holds. */
export function inlineCode(text: string): string {
  const line = breakMarkers(printable(text).replaceAll("\n", " ")) || " ";
  const ticks = "`".repeat(longestTickRun(line) + 1);
  const padding = line.trim() && /^[` ]|[` ]$/.test(line) ? " " : "";
  return ticks + padding + line + padding + ticks;
}

/** A block of code, whatever the text holds. */
export function fenced(text: string, language = ""): string {
  const body = breakMarkers(printable(text)).replace(/\n$/, "");
  const fence = "`".repeat(Math.max(3, longestTickRun(body) + 1));
  return `${fence}${language.replace(/[^\w+#.-]/g, "")}\n${body}\n${fence}`;
}

function longestTickRun(text: string): number {
  return (text.match(/`+/g) ?? []).reduce((longest, run) => Math.max(longest, run.length), 0);
}

const htmlComment = /<!--(?:-?>|[\s\S]*?(?:-->|$))/g;
// One joiner or emoji selector after a non-ASCII character is part of ordinary writing.
const invisible =
  /(?<=[^\p{ASCII}\p{DI}])(\uFE0F\u200D?|[\u200C\u200D])|\p{Default_Ignorable_Code_Point}|(?![\n\r\t])\p{Cc}/gu;

/** For prompts: leaves out what a person who read the text on GitHub did not see. */
export function stripHiddenText(markdown: string): string {
  const nodes = /<!--|\]:/.test(markdown) ? findNodes(markdown, ["html", "definition", "linkReference"]) : [];
  const used = new Set(nodes?.flatMap(({ node }) => (node.type === "linkReference" ? node.identifier : [])));
  const visible = nodes
    ? rewrite(markdown, nodes, {
        // A definition that no link uses, such as `[//]: # (text)`, is Markdown's own kind of comment.
        inside: (source, node) =>
          node.type === "definition" && !used.has(node.identifier) && !node.identifier.startsWith("^")
            ? ""
            : source.replace(htmlComment, ""),
      })
    : markdown.replace(htmlComment, "");
  return visible.replace(invisible, "$1");
}

/** A commit message that closes no issue, mentions nobody, skips no CI and speaks for no other author. */
export function defuseCommitMessage(text: string): string {
  return breakMarkers(printable(text))
    .replace(/^[ \t]*(?:(?:co-authored|signed-off|reviewed|acked)-by|on-behalf-of|skip-checks)[ \t]*:.*\n?/gim, "")
    .replace(/\[(skip ci|ci skip|no ci|skip actions|actions skip)\]/gi, "($1)")
    .replace(/(?<![a-z0-9])@(?=[a-z0-9])(?![\w-]+\/)/gi, `@${gap}`)
    .replace(closingKeyword, "$1issue ")
    .trim();
}
