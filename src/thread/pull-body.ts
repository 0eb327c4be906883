import { sections } from "./wording/markdown.ts";

/** The markers in the body of Kody's pull request: around its whole section, and around the agent's description. */
export const BEGIN = "<!-- kody:pr:begin (Kody rewrites all down to its end marker; write above or below) -->";
export const END = "<!-- kody:pr:end -->";
export const SUMMARY = { begin: "<!-- kody:summary:begin -->", end: "<!-- kody:summary:end -->" };

export function between(text: string, begin: string, end: string) {
  const [from, to] = [text.indexOf(begin), text.lastIndexOf(end)];
  return from >= 0 && to > from
    ? {
        before: text.slice(0, from),
        inside: text.slice(from + begin.length, to).trim(),
        after: text.slice(to + end.length),
      }
    : undefined;
}

export function descriptionIn(body: string): string | undefined {
  return between(between(body, BEGIN, END)?.inside ?? "", SUMMARY.begin, SUMMARY.end)?.inside;
}

/** The description and what people wrote around it, without the gates, the cost and the like. */
export function withoutReport(body: string): string | undefined {
  const around = between(body, BEGIN, END);
  return around && sections(around.before.trim(), descriptionIn(body), around.after.trim());
}
