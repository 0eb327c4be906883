import { boot } from "../lib/api.ts";
import { Diff } from "./diff.tsx";

// Kody words its notices and requests for GitHub, in Markdown, and a model's text may stand inside them. This shows the
// little that Kody itself uses and leaves the rest as written, so that nothing is hidden from a person who approves.

const inlineParts = /(`[^`\n]+`|\*\*[^*\n]+\*\*|\[[^[\]\n]+\]\(https?:[^\s()]+\)|https?:\/\/[^\s<>()]*[\w/])/;
const fencedParts = /^(`{3,})(\w*)\n([\s\S]*?)\n?^\1$/m;
/** Only as Kody writes them, around whole lines. The same tags inside a sentence are someone's text. */
const wrappers =
  /^(?:<details(?: open)?><summary>(.*)<\/summary>|<\/details>|<sub>(.*)<\/sub>|> \[!WARNING\]\n> (.*))$/gm;

/** Only addresses on GitHub become links, and none does with `inert`. */
export function Inline({ text, inert = false }: { text: string; inert?: boolean }) {
  const parts = text.split(inlineParts).map((part, at) => {
    if (at % 2 === 0) return part;
    if (part.startsWith("`")) return <code key={at}>{part.slice(1, -1)}</code>;
    if (part.startsWith("*"))
      return (
        <strong key={at}>
          <Inline text={part.slice(2, -2)} inert={inert} />
        </strong>
      );
    return <Link key={at} written={part} inert={inert} />;
  });
  return <>{parts}</>;
}

function Link({ written, inert }: { written: string; inert: boolean }) {
  const [, label, url = written] = written.match(/^\[(.+)\]\((.+)\)$/) ?? [];
  if (/^run \w+$/.test(label ?? "")) return <>{label}</>;
  if (!url.startsWith(`${boot.gitHubUrl}/`)) return <>{written}</>;
  const name = label ?? url.slice(boot.gitHubUrl.length + 1).replace(/\/(pull|issues)\/(\d+)$/, "#$2");
  return inert ? <span>{name}</span> : <a href={url}>{name}</a>;
}

export function Prose({ text }: { text: string }) {
  const pieces = text.split(fencedParts);
  // Four pieces repeat: text, then a block's fence, its language and its content.
  const blocks = pieces.map((piece, at) => {
    if (at % 4 === 3) return pieces[at - 1] === "diff" ? <Diff key={at} patch={piece} /> : <pre key={at}>{piece}</pre>;
    const paragraphs =
      at % 4 === 0
        ? piece
            .replace(wrappers, "$1$2$3")
            .replace(/^- /gm, "• ")
            .trim()
            .split(/\n{2,}/)
            .filter(Boolean)
        : [];
    return paragraphs.map((paragraph, index) => (
      <p key={`${at} ${index}`}>
        <Inline text={paragraph} />
      </p>
    ));
  });
  return <div class="prose">{blocks}</div>;
}
