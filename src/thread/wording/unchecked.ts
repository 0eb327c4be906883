import { z } from "zod";
import { count } from "../../figures.ts";
import { inlineCode } from "../../github/safe-text.ts";
import { bullets, collapsed } from "./markdown.ts";

const LISTED = 30;
const SHOWN_OPEN = 5;

/** Something that the repository checks, and Kody did not. `text` comes from its files, and may hold code spans. */
export const notCheckedSchema = z.object({ text: z.string(), source: z.string() });
export type NotChecked = z.infer<typeof notCheckedSchema>;

/** Only its code spans stay Markdown. */
function asText(text: string): string {
  const parts = text.replace(/\s+/g, " ").slice(0, 300).split("`");
  return parts.map((part, index) => (index % 2 ? inlineCode(part) : part.replace(/[\\<[*_#&~|$]/g, "\\$&"))).join("");
}

export const uncheckedWords = {
  nothing: "Nothing was checked: no gate ran on this change.",
  advice: "Name the project's checks under `gates` in kody.config.json, or set `gates` to `[]` if it has none.",
  noneApply: "No gate applies to this change, so nothing was checked.",
  cannotRun: (gate: string, why: string) => `\`${gate}\` cannot run in Kody's sandbox, where it says \`${why}\``,
  waitsFor: (gate: string, step: string) => `\`${gate}\` needs \`${step}\`, which cannot run in Kody's sandbox`,
  stoppedBy: (gate: string, step: string) => `\`${gate}\` did not run, since \`${step}\` failed`,

  list(items: NotChecked[] = []): string | undefined {
    if (items.length === 0) return undefined;
    const lines = items
      .slice(0, LISTED)
      .map(({ text, source }) => asText(text) + (source && ` (${inlineCode(source)})`));
    const list = bullets([...lines, items.length > LISTED && `and ${items.length - LISTED} more`]);
    return items.length > SHOWN_OPEN
      ? collapsed(`<b>Not checked:</b> ${count(items.length, "part")} of this repository's checks`, list)
      : `**Not checked:**\n\n${list}`;
  },
};
