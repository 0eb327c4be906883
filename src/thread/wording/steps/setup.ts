import { failure } from "../../../errors.ts";
import { defuse, fenced, inlineCode } from "../../../github/safe-text.ts";
import { collapsed, sections, shortSha } from "../markdown.ts";
import { describeFailures, describeGates, type GateReport } from "../pull-request.ts";

interface Proof {
  config: string;
  gates: GateReport["gates"];
}

function results({ gates }: Proof): string {
  const report = { gates, redOnBase: [] };
  return sections(gates.length > 0 && describeGates(report), describeFailures(report));
}

export const setupWords = {
  suggestion: ({ command, said }: { command: string; said: string }) =>
    sections(
      `⚠️ **Kody may not be able to check this work.** On the default branch, ${inlineCode(command)} did not run in its sandbox:`,
      fenced(said || "(no output)"),
      "The run goes on. To stop before more is spent, comment `@kody cancel`. `@kody setup` then works out the environment and opens a pull request with the config.",
    ),
  notProven: "Kody found no environment that works in a fresh sandbox.",
  lastTry: (proof: Proof & { problem?: string | undefined }) =>
    sections(
      proof.gates.length > 0 ? results(proof) : fenced(proof.problem?.slice(0, 3000) ?? ""),
      collapsed("The last config that was tried", fenced(proof.config.slice(0, 10_000), "json")),
      "Comment `@kody setup <what you know>` to try again. If the install needs a host, allow it under `network.hosts` first.",
    ),
  worksAlready: "The environment works as it is, so there is no pull request.",
  unchanged: (proof: Proof): string => sections(`✅ ${setupWords.worksAlready}`, results(proof)),
  opened: (url: string) => `Opened ${url}. Kody uses that environment once it is merged.`,
  branchTaken: (branch: string) =>
    failure("branch-moved", `Someone else made the branch \`${branch}\` meanwhile.`, "Comment `@kody setup` again."),
  pullBody: (proof: Proof & { summary: string; commit: string; by: string; hasSecrets: boolean }) =>
    sections(
      "## Summary",
      defuse(proof.summary.slice(0, 20_000)),
      "## Proof",
      `Kody installed ${shortSha(proof.commit)} from nothing with this config, in a fresh sandbox with no secrets, and ran its gates.`,
      results(proof),
      proof.gates.some(({ passed }) => !passed) &&
        "A gate that fails here still runs, and names what fails. Kody compares later changes with those failures one by one.",
      `> [!IMPORTANT]\n> A model wrote these commands. Once merged, \`setup\` reaches the public network${proof.hasSecrets ? " and gets this repository's secrets" : ""}, so read it first.`,
      `<sub>Asked by \`${proof.by}\`</sub>`,
    ),
};
