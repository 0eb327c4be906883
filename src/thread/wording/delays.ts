import { failure } from "../../errors.ts";
import { moment } from "../../figures.ts";
import { inlineCode } from "../../github/safe-text.ts";
import type { DelayedCommand } from "../../services/events.ts";
import { bullets, sections, shortSha } from "./markdown.ts";

const describe = ({ due }: DelayedCommand) =>
  `${inlineCode(due.name)}${due.seen ? ` of ${shortSha(due.seen.head)}` : ""} at ${moment(due.at)}`;

const listed = (commands: DelayedCommand[]) =>
  bullets(commands.map((command) => `${describe(command)}, asked by ${inlineCode(command.sender.login)}`));

export const delayWords = {
  putOff: (command: DelayedCommand) =>
    `🕒 Kody will run ${describe(command)}.${command.due.seen ? " A push before then blocks the merge." : ""} \`@kody cancel\` drops it.`,
  list: (commands: DelayedCommand[]) => commands.length > 0 && sections("**Put off:**", listed(commands)),
  dropped: (commands: DelayedCommand[]) => sections("🛑 **Dropped:**", listed(commands)),
  mayNoLonger: (by: string, name: string) =>
    `⚠️ **${inlineCode(name)} was due, and was not started.** ${inlineCode(by)} may no longer give commands here. Someone who may can repeat it.`,
  meansOtherwise: (name: string) =>
    failure(
      "config",
      `${inlineCode(name)} was due, but this repository's commands have changed since, so nothing was started.`,
      "`@kody help` lists them as they are now.",
    ),
  baseChanged: (base: string) =>
    failure(
      "input",
      `The pull request's base has become ${inlineCode(base)} since this command, so nothing was merged.`,
      "Look at it as it is now, then repeat the command.",
    ),
  inThePast: (dueAt: number) =>
    failure("input", `${moment(dueAt)} has passed.`, "Give a later time. One with no zone is read as UTC."),
  tooFar: (days: number) => failure("input", `A command can be put off for ${days} days at most.`),
  tooMany: (most: number) =>
    failure(
      "input",
      `${most} commands are put off here already, which is the most.`,
      "`@kody status` lists them, and `@kody cancel` drops them.",
    ),
};
