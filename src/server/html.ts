import type { FastifyReply } from "fastify";

// Pages that the server draws itself: set-up's, and the one that says why a page could not be served.

export class Markup {
  constructor(readonly text: string) {}
}

type Part = string | Markup | false | undefined | Part[];

/** Whatever is put in stays text, unless it was made by this tag too. */
export function html(strings: TemplateStringsArray, ...parts: Part[]): Markup {
  const render = (part: Part): string => {
    if (part instanceof Markup) return part.text;
    if (Array.isArray(part)) return part.map(render).join("");
    return (part || "").replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
  };
  return new Markup(String.raw({ raw: strings }, ...parts.map(render)));
}

export function page(
  title: string,
  content: Markup,
  { above, problem }: { above?: Markup; problem?: string | undefined } = {},
): Markup {
  return html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${title} · Kody</title>
<link rel="icon" href="/assets/icon.svg">
<link rel="stylesheet" href="/assets/style.css">
<main class="narrow stack">
  ${above}
  <h1>${title}</h1>
  ${problem && html`<p class="notice bad" role="alert">${problem}</p>`}
  ${content}
</main>`;
}

export function sendHtml(reply: FastifyReply, status: number, { text }: Markup): FastifyReply {
  return reply.code(status).type("text/html; charset=utf-8").header("cache-control", "no-store").send(text);
}
