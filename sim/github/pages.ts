import { z } from "zod";
import { loginPattern } from "./auth.ts";
import { Reply, redirect } from "./reply.ts";

export const loginSchema = z.string().trim().regex(loginPattern);

const escapeHtml = (text: string) => text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);

interface Form {
  title: string;
  action: string;
  hidden: Record<string, string>;
  field: { label: string; name: string; value?: string };
  button: string;
}

function page(title: string, content = ""): Reply {
  const html = `<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>${escapeHtml(title)}</title>
<body style="font: 16px system-ui; max-width: 28rem; margin: 4rem auto; padding: 1rem">
<p>Simulated GitHub</p><h1>${escapeHtml(title)}</h1>${content}`;
  return new Reply(200, html, { "content-type": "text/html; charset=utf-8" });
}

export const notice = (title: string) => page(title);

/** Each of GitHub's pages that Kody sends a browser to is one field and one button here. */
export function formPage({ title, action, hidden, field, button }: Form): Reply {
  const input = (name: string, value: string, more: string) =>
    `<input name="${escapeHtml(name)}" value="${escapeHtml(value)}" ${more}>`;
  const carried = Object.entries(hidden).map(([name, value]) => input(name, value, 'type="hidden"'));
  const asked = `<label>${field.label} ${input(field.name, field.value ?? "", "required autofocus")}</label>`;
  return page(
    title,
    `<form method="post" action="${escapeHtml(action)}">${carried.join("")}${asked} <button>${button}</button></form>`,
  );
}

export function redirectWith(address: string, parameters: Record<string, string | undefined>): Reply {
  const url = new URL(address);
  for (const [name, value] of Object.entries(parameters)) if (value) url.searchParams.set(name, value);
  return redirect(url.href);
}
