import { findNodes, rewrite } from "../github/markdown.ts";
import { startOfQuotedMail } from "./quoted-mail.ts";

/** What a person wrote on each side of Kody's name. */
export interface Mention {
  before: string;
  after: string;
}

/** A cheap test that is never wrong when it says no. Without `handles`, a mention of anyone passes. */
export function mightMention(text: string, handles?: readonly string[]): boolean {
  return (handles ? mentionPattern(handles) : /(?<![a-z0-9])@[a-z0-9]/i).test(text);
}

/**
 * The mention that GitHub would render as one, outside quotes, quoted mail, code, links and comments. Of several, the first
 * that opens a line counts, since "Thanks @kody!" may come before the command.
 */
export function findMention(body: string, handles: readonly string[]): Mention | undefined {
  if (!mightMention(body, handles)) return undefined;
  const text = body.replace(/^\uFEFF/, "").replace(/\r\n?/g, "\n");
  // Nothing can enclose the very start of a text, so the usual command needs no parsing.
  const [first] = text.matchAll(mentionPattern(handles));
  const mentions = first?.index === 0 ? [first] : [...ownWords(text).matchAll(mentionPattern(handles))];
  const mention = mentions.find(({ index }) => index === 0 || text[index - 1] === "\n") ?? mentions[0];
  if (!mention) return undefined;
  return { before: text.slice(0, mention.index), after: text.slice(mention.index + mention[0].length) };
}

function mentionPattern(handles: readonly string[]): RegExp {
  const names = handles.map((handle) => handle.replace(/^@|\[bot\]$/g, "").replace(/[^\w-]/g, "\\$&"));
  // An underscore beside the name is emphasis, unless it joins the name to a word.
  return new RegExp(`(?<![a-z0-9]_{0,3}|[/\`])@(?:${names.join("|")})(?:\\[bot\\])?(?![-/]|[._]{0,3}[a-z0-9])`, "gi");
}

const blank = (source: string) => " ".repeat(source.length);
const tagOrComment = /<!--(?:-?>|[\s\S]*?(?:-->|$))|<(\/?)([a-z][a-z0-9]*)(?![a-z0-9])[^<>]*>/gi;
const silentElements = new Set(["a", "blockquote", "code", "pre", "script", "style", "tt"]);
const roughlySilent =
  /^[ \t]*(```|~~~)[\s\S]*?(?:^[ \t]*\1|(?![\s\S]))|^(?: {4}|\t|.*[>`]).*|<!--[\s\S]*?(?:-->|(?![\s\S]))/gm;

function ownWords(text: string): string {
  const spoken = spokenText(text);
  return spoken.slice(0, startOfQuotedMail(text, spoken));
}

/** The text at its own length, with all that cannot hold a mention blanked out. */
function spokenText(text: string): string {
  const nodes = findNodes(text, [
    "blockquote",
    "code",
    "inlineCode",
    "link",
    "linkReference",
    "image",
    "imageReference",
    "definition",
    "html",
  ]);
  if (!nodes) return text.replace(roughlySilent, blank);

  let depth = 0;
  const between = (source: string) => (depth > 0 ? blank(source) : source.replace(/https?:\/\/\S+/g, blank));
  return rewrite(text, nodes, {
    between,
    inside(source, node) {
      if (node.type !== "html") return blank(source);
      let spoken = "";
      for (const { 0: tag, 1: slash, 2: name = "", index } of source.matchAll(tagOrComment)) {
        spoken += between(source.slice(spoken.length, index)) + blank(tag);
        if (silentElements.has(name.toLowerCase())) depth = Math.max(0, depth + (slash ? -1 : 1));
      }
      return spoken + between(source.slice(spoken.length));
    },
  });
}
