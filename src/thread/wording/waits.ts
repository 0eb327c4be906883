import { failure } from "../../errors.ts";
import { duration, moment } from "../../figures.ts";
import { inlineCode } from "../../github/safe-text.ts";
import type { ToolCall } from "../../models/types.ts";
import type { MailOf } from "../../store/mail.ts";
import type { Progress } from "../../store/run-record.ts";
import { costLine } from "./endings.ts";
import { bullets, sections } from "./markdown.ts";

type Decision = Pick<MailOf<"reply">, "by" | "text" | "denied">;

/** A `label` completes "Waiting for …". */
export const waitWords = {
  resume: "`@kody resume`",
  cooldown: (until: number) => `a model to come back: all are cooling down until ${moment(until)}`,
  question: (question: string) => ({
    label: "an answer",
    comment: `❓ ${question}\n\nTo answer, reply with \`@kody <your answer>\`.`,
  }),
  approval: (what: string, shows: string) => ({
    label: `approval of ${what}`,
    comment: `⏸️ **Approve ${what}?** Reply \`@kody approve\` or \`@kody deny <reason>\`.\n\n${shows}`,
  }),
  signal: (name: string) => ({
    label: `the signal ${inlineCode(name)}`,
    comment: `⏸️ Kody waits for the signal ${inlineCode(name)}. Comment \`@kody signal ${name}\` to send it.`,
  }),
  decided: ({ by, denied }: Decision, what: string) => `\`${by}\` ${denied ? "denied" : "approved"} ${what}.`,
  denied: ({ by, text }: Decision, what: string) =>
    failure(
      "denied",
      `\`${by}\` denied ${what}${text ? `: ${text}` : "."}`,
      "Give a new command that says what should change.",
    ),
  expired: (label: string, ms: number) =>
    failure("limit", `Kody waited ${duration(ms)} for ${label}.`, "`@kody retry` waits again."),
  cutOff: (what: string, signal: string) =>
    failure(
      "step",
      `Kody was cut off during ${what}, so its outcome is unknown.`,
      `Check whether it took effect. If it did not, \`@kody retry\` runs it again. If it did, write \`@kody signal ${signal}\` and then \`@kody retry\`, and Kody goes on without it.`,
    ),

  superseded(later: string, command: string, label: string, patchLink: string | false) {
    const headline = `A later \`${later}\` changed the work that was shown, so \`${command}\` no longer waits for ${label}.`;
    return { headline, comment: `↪️ ${headline}${patchLink ? ` Its patch is kept at ${patchLink}.` : ""}` };
  },

  handedOver(code: string | undefined, replies: { text: string; calls: ToolCall[] }[], progress: Progress) {
    const lastWords = replies.findLast(({ text }) => text.trim())?.text.trim() ?? "";
    const lastCalls = replies.flatMap(({ calls }) => calls).slice(-5);
    const describe = ({ name, arguments: { path, command, pattern } }: ToolCall) =>
      inlineCode(`${name} ${String(path ?? command ?? pattern ?? "").slice(0, 120)}`.trim());
    return sections(
      "🤝 **It's yours.**",
      code ?? "This run has changed no code.",
      lastWords && `The agent last said:\n\n${lastWords.slice(0, 1500).replace(/^/gm, "> ")}`,
      lastCalls.length > 0 && `Its last calls:\n\n${bullets(lastCalls.map(describe))}`,
      "Push any commits of your own, then comment `@kody resume <note>`, and Kody goes on from them in the same conversation.",
      costLine(progress),
    );
  },
};
