import { Lexer, type MarkedToken, type Token, type Tokens } from "marked";
import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";
import { boot } from "../lib/api.ts";
import { Diff } from "./diff.tsx";

// Kody words its notices and requests for GitHub, in Markdown, and a model's text may stand inside them. Nothing is
// hidden from a person who approves: HTML, comments, images and the addresses of links are shown as they are written.

/** Only as Kody writes them, around whole lines. The same tags inside a sentence are someone's text. */
const wrappers = /^(?:<details(?: open)?><summary>(.*)<\/summary>|<\/details>|<sub>(.*)<\/sub>)$/gm;
/** A comment on GitHub holds half of this. */
const LONGEST_PARSED = 130_000;

/** Only addresses on GitHub become links, and none does with `inert`. */
export function Inline({ text, inert = false }: { text: string; inert?: boolean }) {
  return useMemo(() => <>{render(Lexer.lexInline(text), inert)}</>, [text, inert]);
}

export function Prose({ text }: { text: string }) {
  return useMemo(
    () => <div class="prose">{text.length > LONGEST_PARSED ? <pre>{text}</pre> : render(Lexer.lex(text), false)}</div>,
    [text],
  );
}

function render(tokens: Token[] | undefined, inert: boolean): ComponentChildren {
  // No extension is loaded, so there are no tokens of other kinds.
  return (tokens as MarkedToken[] | undefined)?.map((token) => renderOne(token, inert));
}

function renderOne(token: MarkedToken, inert: boolean): ComponentChildren {
  const inner = "tokens" in token ? render(token.tokens, inert) : undefined;
  switch (token.type) {
    case "space":
      return null;
    case "text":
    case "escape":
      return inner ?? token.text.replaceAll("&lt;", "<");
    case "paragraph":
      return <p>{inner}</p>;
    case "heading":
      return <h3>{inner}</h3>;
    case "strong":
      return <strong>{inner}</strong>;
    case "em":
      return <em>{inner}</em>;
    case "codespan":
      return <code>{token.text}</code>;
    case "code":
      if (token.lang === "diff") return <Diff patch={token.text} />;
      return <pre>{/\s/.test(token.lang ?? "") ? token.raw : token.text}</pre>;
    case "hr":
      return <hr />;
    case "blockquote":
      if (!token.text.startsWith("[!WARNING]\n")) return <blockquote>{inner}</blockquote>;
      return <div class="notice warn">{render(Lexer.lex(token.text.replace(/.*\n/, "")), inert)}</div>;
    case "list":
      return token.ordered ? (
        <ol start={Number(token.start)}>{render(token.items, inert)}</ol>
      ) : (
        <ul>{render(token.items, inert)}</ul>
      );
    case "list_item":
      return <li>{inner}</li>;
    case "table":
      if (dropsCells(token)) return <pre>{token.raw}</pre>;
      return (
        <div class="scrolls">
          <table>
            {[token.header, ...token.rows].map((cells) => (
              <tr>
                {cells.map(({ header, tokens }) =>
                  header ? <th>{render(tokens, inert)}</th> : <td>{render(tokens, inert)}</td>,
                )}
              </tr>
            ))}
          </table>
        </div>
      );
    case "link":
      return token.title ? token.raw : renderLink(token, inert);
    case "html":
      return token.block ? renderHtml(token.raw.trim()) : token.raw;
    default:
      return token.raw;
  }
}

/** A row's cells beyond those of the header are left out of a table. */
function dropsCells({ raw, header }: Tokens.Table): boolean {
  return raw.split("\n").some((row) => row.replace(/^\s*\||\|\s*$/g, "").split(/(?<!\\)\|/).length > header.length);
}

function renderHtml(written: string): ComponentChildren {
  const bare = written.replace(wrappers, "$1$2").trim();
  return bare && <p>{bare === written ? written : <Inline text={bare} />}</p>;
}

function renderLink({ raw, href, text }: { raw: string; href: string; text: string }, inert: boolean) {
  if (/^run \w+$/.test(text)) return text;
  if (!href.startsWith(`${boot.gitHubUrl}/`)) return raw;
  const name = text === href ? href.slice(boot.gitHubUrl.length + 1).replace(/\/(pull|issues)\/(\d+)$/, "#$2") : text;
  return inert ? <span>{name}</span> : <a href={href}>{name}</a>;
}
