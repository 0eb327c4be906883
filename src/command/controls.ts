/** Words that act at once instead of being queued. No profile may take their names. */
export const controls = [
  { name: "status", aliases: [], usage: "status", describe: "Say where the task stands." },
  {
    name: "cancel",
    aliases: ["stop"],
    usage: "cancel",
    describe: "Stop the run, and what is queued or put off. Work is kept.",
  },
  {
    name: "retry",
    aliases: [],
    usage: "retry [--fresh] [--from <step>] [--from-turn <n>]",
    describe: "Go on from a failure or a limit, or start again with `--fresh`.",
  },
  { name: "unwatch", aliases: [], usage: "unwatch", describe: "End the watch on the pull request, and nothing else." },
  { name: "takeover", aliases: [], usage: "takeover", describe: "Push the work so far and hand it to you." },
  {
    name: "resume",
    aliases: [],
    usage: "resume [<note>]",
    describe: "Go on after a takeover, on top of your commits.",
  },
  { name: "approve", aliases: [], usage: "approve", describe: "Accept the plan or the change that is waiting." },
  { name: "deny", aliases: [], usage: "deny [<reason>]", describe: "Reject the plan or the change that is waiting." },
  { name: "signal", aliases: [], usage: "signal <name>", describe: "Wake a run that waits for this signal." },
  {
    name: "remember",
    aliases: [],
    usage: "remember <fact>",
    describe: "Keep a fact for every run in this repository.",
  },
  { name: "forget", aliases: [], usage: "forget <number, text or all>", describe: "Drop a remembered fact." },
  { name: "memory", aliases: [], usage: "memory", describe: "List the remembered facts." },
  { name: "help", aliases: [], usage: "help", describe: "List the commands." },
] as const;

export type ControlName = (typeof controls)[number]["name"];

export function controlNamed(word: string): ControlName | undefined {
  return controls.find(({ name, aliases }) => name === word || aliases.some((alias) => alias === word))?.name;
}
