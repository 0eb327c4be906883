import { controls } from "../../command/controls.ts";
import { isTarget } from "../../command/inputs.ts";
import type { Catalog } from "../../profile/catalog.ts";
import type { Profile } from "../../profile/types.ts";
import { bullets, sections } from "./markdown.ts";

const cell = (text: string) => text.replace(/\s+/g, " ").replaceAll("|", "\\|");

function usageOf({ name, inputs }: Profile): string {
  const parts = inputs
    .filter((input) => !isTarget(input.name))
    .sort((a, b) => Number(a.bindsCommentRest ?? false) - Number(b.bindsCommentRest ?? false))
    .map(({ name, flag, type, values = [], required, bindsCommentRest }) => {
      const forms = {
        bool: flag,
        enum: values.join("|"),
        int: `${flag} <number>`,
        string: bindsCommentRest ? `<${name}>` : `${flag} <${name}>`,
      };
      return required ? forms[type] : `[${forms[type]}]`;
    });
  return [name, ...parts].join(" ");
}

/** The commands that these profiles give, as a Markdown table. */
export function commandTable(profiles: Iterable<Profile>): string {
  const rows = [...profiles].map((profile) => {
    const on = profile.targets.map((target) => (target === "pr" ? "PR" : target)).join(", ");
    return `| \`${cell(usageOf(profile))}\` | ${profile.schedule ? "schedule" : on} | ${cell(profile.describe)} |`;
  });
  return ["| Command | On | What it does |", "|---|---|---|", ...rows.sort()].join("\n");
}

export function controlTable(): string {
  const rows = controls.map(({ usage, describe }) => `| \`${cell(usage)}\` | ${describe} |`);
  return ["| Word | What it does |", "|---|---|", ...rows].join("\n");
}

export function helpText({ profiles, broken, config, configError }: Catalog): string {
  const aliases = Object.entries(config.aliases).map(([alias, name]) => `\`${alias}\` for \`${name}\``);
  return sections(
    "Write `@kody` and a command. Any command takes `--model <provider/model>` and `--budget <dollars>`, and `--in 2h` or `--at 17:00` puts it off. Work on an issue takes `--base <branch>`.",
    commandTable(profiles.values()),
    "These act at once:",
    controlTable(),
    `Anything else answers Kody's question, or joins the run under way, or goes to \`${config.defaultImplementation}\` on an issue and \`${config.defaultPrImplementation}\` on a pull request.`,
    aliases.length > 0 && `This repository also has ${aliases.join(", ")}.`,
    configError && `⚠️ ${configError.message}`,
    broken.size > 0 &&
      `⚠️ These commands cannot be loaded; use one to see why:\n${bullets([...broken.keys()].map((name) => `\`${name}\``))}`,
  );
}
