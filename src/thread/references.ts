/** How one post points to another: by answering it, or by a link. */

/** A shorter quotation could be of anyone. */
const QUOTE_LENGTH = 20;
const MOST_QUOTES = 50;

const flat = (text: string) => text.replace(/\s+/g, " ").trim();

/** Code and quotations are not the writer's own words: `#1` in a stack trace links to nothing. */
function ownWords(markdown: string): string {
  let fence = "";
  const lines = markdown.split("\n").filter((line) => {
    const mark = /^\s*(`{3,}|~{3,})/.exec(line)?.[1];
    const isCode = fence !== "" || mark !== undefined;
    if (mark) fence = !fence ? mark : mark.startsWith(fence) ? "" : fence;
    return !isCode && !/^(\s*>| {4}|\t)/.test(line);
  });
  return lines.join("\n").replace(/`[^`\n]*`/g, " ");
}

/** Tells whether a reply mentions a post's author or quotes the post. */
export function answeredBy(reply: string): (post: { user: { login: string }; body: string }) => boolean {
  const mentions = new Set(ownWords(reply.toLowerCase()).match(/(?<![\w/])@[\w-]+/g));
  const quotes = [...reply.matchAll(/^ {0,3}>(.*)/gm)]
    .map(([, line = ""]) => flat(line))
    .filter(({ length }) => length >= QUOTE_LENGTH)
    .slice(0, MOST_QUOTES);
  return ({ user, body }) => {
    if (mentions.has(`@${user.login.toLowerCase().replace(/\[bot\]$/, "")}`)) return true;
    const text = quotes.length > 0 ? flat(body) : "";
    return quotes.some((quote) => text.includes(quote));
  };
}

export interface Link {
  number: number;
  /** One post of that thread. */
  post?: { kind: "issuecomment-" | "discussion_r" | "pullrequestreview-"; id: number };
}

const link =
  /(?<![\w&/[>#=-])(?:(?<repo>[\w.-]{1,100}\/[\w.-]{1,100})?#|(?<url>https?:\/\/[^\s/]{1,255}\/[\w.-]{1,100}\/[\w.-]{1,100})\/(?:issues|pull)\/)(?<number>[1-9]\d{0,8})\b(?:(?:\/files|\/changes)?#(?<kind>issuecomment-|discussion_r|r|pullrequestreview-)(?<id>\d{1,15}))?/g;

/** The links to threads of the repository at `webUrl`. */
export function linksIn(markdown: string, webUrl: string): Link[] {
  const home = webUrl.toLowerCase();
  return [...ownWords(markdown).matchAll(link)].flatMap(({ groups: { repo, url, number, kind, id } = {} }) => {
    const isHere = url ? url.toLowerCase() === home : !repo || home.endsWith(`/${repo.toLowerCase()}`);
    const post = kind && ({ kind: kind === "r" ? "discussion_r" : kind, id: Number(id) } as Link["post"]);
    return isHere ? [{ number: Number(number), ...(post && { post }) }] : [];
  });
}
